"""How long whole reads of the API take, from `tickwell web` over loopback. `large` runs it."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from pathlib import Path

from jobs.models import Token
from jobs.operations.access import Actor
from jobs.operations.tokens import TokenSpec, create_token
from scheduler_site.web.listening import listen

LIMIT_MS = 50
REPEATS = 21
JOB = "team-0/job-0"  # A tenth of all runs are its own.
LAST_WEEK = f"{datetime.now(UTC) - timedelta(days=6):%Y-%m-%dT%H:%M}"
READS = [
    *("jobs", "jobs?group=team-7", "jobs?state=failing", "jobs?state=running", "jobs?q=number+77"),
    *("jobs?q=absent", f"jobs/{JOB}", f"jobs/{JOB}/status"),
    *("runs", f"runs?job={JOB}", f"runs?job={JOB}&state=lost", f"runs?until={LAST_WEEK}"),
    *(f"runs?state={state}" for state in ("failures", "succeeded", "running", "waiting")),
    *("runs?node=node-1", "runs?node=absent", "runs/1000", "runs/1000/output"),
    *("nodes", "events", "pauses", "calendars", "pools", "audit", f"audit?job={JOB}"),
    *("audit?actor=absent", "tokens", "users", "secrets"),
]
FOLLOWED = ["jobs", "runs", "audit"]  # These are also timed on their 50th page.
OF_ONE_GROUP = ["jobs", "runs", "runs?state=failures", "audit"]


@contextmanager
def web_server() -> Iterator[HTTPConnection]:
    with listen("127.0.0.1", 0) as listener:
        fd, tickwell = listener.fileno(), Path(sys.executable).with_name("tickwell")
        command = [tickwell, "web", "--workers", "1", "--fd", str(fd)]
        with subprocess.Popen(command, pass_fds=[fd]) as server:
            try:
                yield HTTPConnection(*listener.getsockname(), timeout=60)
            finally:
                server.terminate()


def measure() -> bool:
    Token.objects.all().delete()
    with web_server() as web:
        return _measure(web)


def _measure(web: HTTPConnection) -> bool:
    admin, viewer = (
        create_token(Actor.at_command_line(), TokenSpec(name=role, role=role, groups=groups))[1]
        for role, groups in (("admin", []), ("viewer", ["team-7"]))
    )

    def get(path: str, token: str) -> bytes:
        web.request("GET", f"/api/v1/{path}", headers={"Authorization": f"Bearer {token}"})
        reply = web.getresponse()
        assert reply.status == 200, f"{path} answered {reply.status}"
        return reply.read()

    reads = [(path, path, admin) for path in READS]
    reads += [(f"{path} (one group's viewer)", path, viewer) for path in OF_ONE_GROUP]
    for first in FOLLOWED:
        path = first
        for _ in range(49):
            path = f"{first}?cursor={json.loads(get(path, admin))['next'] or ''}"
        reads.append((f"{first} (page 50)", path, admin))
    medians = []
    print(f"{'ms':<44}{'median':>8}{'slowest':>8}")
    for label, path, token in reads:
        times = []
        for _ in range(REPEATS):
            started = time.perf_counter()
            get(path, token)
            times.append((time.perf_counter() - started) * 1000)
        medians.append(statistics.median(times))
        print(f"{label:<44}{medians[-1]:8.1f}{max(times):8.1f}", flush=True)
    return max(medians) <= LIMIT_MS
