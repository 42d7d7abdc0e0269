"""How fast tasks are created, and whether a million waiting ones slow anything else.

    python -m benchmarks.tasks api|queue|steady|pages [--lock FILE]

A durable PostgreSQL, two nodes, and the web server or RabbitMQ share this machine with the
sender. `steady` is the race's, and takes `--waiting 0` for the figure to compare it with.
"""

import argparse
import fcntl
import json
import statistics
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.cookiejar import CookieJar
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener

import psycopg

from benchmarks import race
from benchmarks.contenders import Tickwell, iso
from benchmarks.rig import DIRECT, Rig, free_port, wait_for
from tests.rig.broker import Broker, RabbitMQ

API_RATE, QUEUE_RATE, PAGE_MS = 5000, 2000, 200
LIST, ROUNDS = 1000, 3
PASSWORD = "only for this benchmark"
# Copies of one real task, due over the coming month, in a hundred groups.
COPIES = """
INSERT INTO jobs_task (slot, job_id, "group", key, holds_key, name, definition, work, lane, at,
    planned, outcome, reason, created_by)
SELECT gen_random_uuid(), job_id, 'team-' || n % 100, 'order-' || n, true, name, definition, work,
    lane, now() + interval '1 hour' + n * interval '2.5 s', false, '', '', created_by
FROM jobs_task, generate_series(1, {count}) n;
VACUUM ANALYZE; CHECKPOINT;
"""


@contextmanager
def timing(options: argparse.Namespace) -> Iterator[None]:
    """Holds --lock, so that other work on the machine can wait while figures are taken."""
    with open(options.lock, "a") as lock:  # noqa: PTH123
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def task(rig: Rig, number: int) -> dict:
    call = {"method": "POST", "url": f"{rig.sink}/orders/{number}/expire", "json": {"n": number}}
    return {"at": iso(time.time() + 3600 + number), "key": f"order-{number}", "http": call}


class Web:
    def __init__(self, scheduler: Tickwell):
        port, env = free_port(), scheduler.env | {"TICKWELL_ADMIN_PASSWORD": PASSWORD}
        self.process = scheduler.rig.spawn(scheduler.program, "web", "--port", str(port), env=env)
        self.url = f"http://127.0.0.1:{port}"
        self.token = scheduler.call("token", "benchmark", "--role", "editor").strip()
        wait_for(lambda: self.call("tasks"), 60, "the web server answers")

    def call(self, path: str, body: bytes | None = None) -> bytes:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        return DIRECT.open(Request(f"{self.url}/api/v1/{path}", body, headers), timeout=60).read()

    def fill(self, rig: Rig, count: int) -> None:
        self.call("tasks", json.dumps(task(rig, 0)).encode())
        rig.sql(COPIES.format(count=count - 1))


def start_nodes(scheduler: Tickwell) -> None:
    for name in ("a", "b"):
        scheduler.start_node(name)
    wait_for(lambda: scheduler.rig.sql("SELECT 1 FROM cluster_node OFFSET 1"), 60, "the nodes join")


def check_count(rig: Rig, count: int) -> None:
    found = rig.sql("SELECT count(*), count(*) FILTER (WHERE outcome = '') FROM jobs_task").strip()
    if found != f"{count}|{count}":
        sys.exit(f"{count} tasks were sent; stored and waiting: {found}")


def report_rate(name: str, rates: list[float], target: int) -> bool:
    rate = statistics.median(rates)
    print(f"{name}: {rate:,.0f} tasks a second ({', '.join(f'{r:,.0f}' for r in rates)})")
    return rate >= target


def api(options: argparse.Namespace, count: int = 30_000) -> bool:
    """Lists of 1,000 keyed tasks of one group, from one client and then from two."""
    with Rig() as rig:
        web = Web(scheduler := Tickwell(rig))
        start_nodes(scheduler)
        numbers = iter(range(2 * ROUNDS * count))
        rounds = [
            [
                json.dumps([task(rig, next(numbers)) for _ in range(LIST)]).encode()
                for _ in range(count // LIST)
            ]
            for _ in range(2 * ROUNDS)
        ]
        rates = []
        with timing(options):
            for turn, bodies in enumerate(rounds):
                began = time.monotonic()
                with ThreadPoolExecutor(1 + turn // ROUNDS) as clients:
                    list(clients.map(lambda body: web.call("tasks", body), bodies))
                rates.append(count / (time.monotonic() - began))
        check_count(rig, 2 * ROUNDS * count)
    return report_rate("one client", rates[:ROUNDS], API_RATE) & report_rate(
        "two", rates[ROUNDS:], API_RATE
    )


def queue(options: argparse.Namespace, count: int = 20_000) -> bool:
    """From the first persistent message's publishing to the last task's commit."""
    with Rig() as rig, RabbitMQ() as server:
        scheduler, broker, rates = Tickwell(rig), Broker(server), []
        scheduler.env |= broker.env
        start_nodes(scheduler)
        wait_for(lambda: rig.sql("SELECT 1 FROM cluster_inbox"), 60, "a node reads the queue")
        with timing(options), psycopg.connect(rig.database_url, autocommit=True) as database:
            for first in range(0, ROUNDS * count, count):
                began = time.monotonic()
                for number in range(first, first + count):
                    broker.write(
                        f"{broker.queue}.schedule", task(rig, number), message_id=str(number)
                    )
                    if (number + 1) % LIST == 0:
                        broker.channel.tx_commit()
                last = ("SELECT FROM jobs_task WHERE holds_key AND key = %s", [f"order-{number}"])
                wait_for(lambda last=last: database.execute(*last).rowcount, 50, "all are taken")
                rates.append(count / (time.monotonic() - began))
        check_count(rig, ROUNDS * count)
    return report_rate("queue", rates, QUEUE_RATE)


def steady(options: argparse.Namespace) -> bool:
    with ExitStack() as held:

        class WithWaitingTasks(Tickwell):
            def __init__(self, rig: Rig):
                super().__init__(rig)
                if options.waiting:
                    (web := Web(self)).fill(rig, options.waiting)
                    web.process.terminate()
                    check_count(rig, options.waiting)
                held.enter_context(timing(options))

        late = race.steady(WithWaitingTasks)
    print(f"steady with {options.waiting:,} tasks waiting: p99 {late * 1000:.1f} ms late")
    return late * 1000 <= options.limit


def pages(options: argparse.Namespace) -> bool:
    with Rig() as rig:
        (web := Web(Tickwell(rig))).fill(rig, options.waiting)
        browser = build_opener(ProxyHandler({}), HTTPCookieProcessor(cookies := CookieJar()))
        browser.open(login := f"{web.url}/accounts/login/")
        form = {"username": "admin", "password": PASSWORD}
        form["csrfmiddlewaretoken"] = next(one.value for one in cookies if "csrf" in one.name)
        browser.open(login, urlencode(form).encode())
        browser.addheaders = [("Authorization", f"Bearer {web.token}")]
        lists = ("", "?state=waiting&group=team-7", "?state=waiting&group=none", "?state=failed")
        paths = [f"{base}{query}" for base in ("tasks/", "api/v1/tasks") for query in lists]
        paths += ["tasks/?key=order-77", "api/v1/tasks?group=none", "admin/jobs/task/", "runs/", ""]
        medians = []
        with timing(options):
            for path in paths:
                times = []
                for _ in range(11):
                    began = time.monotonic()
                    if (reply := browser.open(f"{web.url}/{path}")).url != f"{web.url}/{path}":
                        sys.exit(f"/{path} led to {reply.url}")
                    reply.read()
                    times.append(1000 * (time.monotonic() - began))
                medians.append(statistics.median(times))
                print(f"{medians[-1]:6.0f} ms  /{path}")
    return max(medians) <= PAGE_MS


def main() -> None:
    benchmarks = {one.__name__: one for one in (api, queue, steady, pages)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--waiting", type=int, default=1_000_000)
    parser.add_argument("--limit", type=float, default=25, help="of steady's lateness, in ms")
    parser.add_argument("--lock", default="/dev/null", help="a file to lock while timing")
    options = parser.parse_args()
    sys.exit(not benchmarks[options.benchmark](options))


if __name__ == "__main__":
    main()
