"""What Python jobs call in the tests."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo


def greet(name, punctuation="."):
    print(f"hello {name}")
    print("to stderr", file=sys.stderr)
    return f"done{punctuation}"


async def greet_later():
    return "awaited"


def divide():
    return 1 / 0


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def square_in_processes():
    with multiprocessing.get_context("fork").Pool(2) as pool:
        return pool.starmap(pow, [(2, 2), (3, 2)])


def environment():
    return " ".join(sorted(os.environ))


def slot_and_machines_offset(zone):
    winter = datetime(2027, 1, 1, tzinfo=ZoneInfo(zone))
    return f"{os.environ['TICKWELL_SCHEDULED_FOR']} {winter:%z}"


def spin_with_a_child(pid_file):
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    Path(pid_file).write_text(f"{os.getpid()} {child.pid}\n")
    while True:
        time.sleep(0.01)


def age_the_worker(runs_left):
    channel = sys.modules["jobs.actions.worker.session"]
    channel.MOST_RUNS = runs_left
    return os.getpid()


def sleep_for_long():
    print("up")
    time.sleep(600)


def tidy_at_sigterm():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        sleep_for_long()
    finally:
        print("tidied")


def generate():
    yield


async def generate_later():
    yield


def give(**values):
    return values


def give_text(size):
    return {"text": "x" * size}


def give_odd_values(kind):
    return {"value": {"date": datetime(2027, 1, 2).date(), "set": {1}, "nan": float("nan")}[kind]}


def current_span():
    from opentelemetry.trace import get_current_span

    span = get_current_span().get_span_context()
    return f"{os.environ['TRACEPARENT']} {span.span_id:016x}"


def loaded(package):
    return package in sys.modules
