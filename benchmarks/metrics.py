"""How long a scrape of /metrics takes, and how many series it has. `large` runs it."""

import statistics
import time

from django.test import Client, override_settings

from benchmarks.pages import REPEATS
from benchmarks.seed import ACTOR
from jobs.operations.tokens import TokenSpec, create_token

SCRAPES = [("", 0), ("", 1000), ("?group=team-0", 1000), ("", 10_000)]  # With the limit on jobs.


def measure() -> bool:
    _, token = create_token(ACTOR, TokenSpec(name="metrics", role="viewer"))
    client, medians = Client(headers={"Authorization": f"Bearer {token}"}), {}
    print(f"{'':<40}{'series':>8}{'median ms':>11}")
    for query, limit in SCRAPES:
        times = []
        for _ in range(REPEATS):
            with override_settings(METRICS_JOBS=limit):
                started, reply = time.perf_counter(), client.get(f"/metrics{query}")
            times.append((time.perf_counter() - started) * 1000)
            assert reply.status_code == 200
        series = sum(not line.startswith("#") for line in reply.text.splitlines())
        medians[query, limit] = median = statistics.median(times)
        print(f"{f'/metrics{query}, {limit:,} jobs':<40}{series:8,}{median:11.0f}", flush=True)
    return medians["", 1000] <= 500
