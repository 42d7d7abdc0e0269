"""A throwaway PostgreSQL, an HTTP sink and the processes under test, all on loopback."""

import contextlib
import json
import math
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from cluster.database.programs import installed_versions
from tests.rig.processes import family_of, signal_each

HERE = Path(__file__).resolve().parent
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Hit(NamedTuple):
    """A request as the sink saw it."""

    at: float
    ended: float
    method: str
    path: str
    headers: dict[str, str]
    body: str


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition: Callable, seconds: float, what: str):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if result := condition():
                return result
        time.sleep(0.1)
    sys.exit(f"not within {seconds:g} s: {what}")


def sleep_until(moment: float) -> None:
    time.sleep(max(0, moment - time.time()))


def run(*command, **options) -> str:
    done = subprocess.run(
        command, text=True, capture_output=True, timeout=300, check=False, **options
    )
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{(done.stdout + done.stderr)[-2000:]}")
    return done.stdout


def kill_family(process: subprocess.Popen) -> None:
    if process.poll() is None:  # Once it has been collected, its id may be another process's.
        signal_each(family_of(process.pid), signal.SIGKILL)


def memory_mb(process: subprocess.Popen) -> float:
    """Proportional set size, so that pages shared by forked workers count once."""
    total = 0
    for member in family_of(process.pid):
        with contextlib.suppress(OSError, IndexError):
            rollup = Path(f"/proc/{member.pid}/smaps_rollup").read_text()
            total += int(rollup.split("Pss:")[1].split()[0])
    return total / 1024


class Rig:
    def __enter__(self) -> "Rig":
        signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
        self.folder = Path(tempfile.mkdtemp(prefix="race-"))
        self.folder.chmod(0o755)
        self.processes: list[subprocess.Popen] = []
        self.db_port, sink_port = free_port(), free_port()
        self.database_url = f"postgresql://postgres@127.0.0.1:{self.db_port}/postgres"
        self.sink = f"http://127.0.0.1:{sink_port}"
        self.data = self.folder / "pg"
        self.data.mkdir()
        if os.geteuid() == 0:
            shutil.chown(self.data, "postgres")
        self.postgres("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start_database()
        self.spawn(sys.executable, HERE / "sink.py", str(sink_port))
        wait_for(lambda: self.hits() == [], 10, "the sink listens")
        return self

    def __exit__(self, *_) -> None:
        for process in self.processes:
            kill_family(process)
        if (self.data / "postmaster.pid").exists():
            self.crash_database()
        shutil.rmtree(self.folder, ignore_errors=True)

    def postgres(self, program: str, *arguments: str) -> None:
        binary = max(installed_versions().items())[1] / program
        user = "postgres" if os.geteuid() == 0 else None
        run(binary, "-D", self.data, *arguments, user=user, cwd=self.data)

    def start_database(self) -> None:
        options = f"-p {self.db_port} -h 127.0.0.1 -k {self.data} -c shared_buffers=512MB"
        self.postgres("pg_ctl", "-w", "-o", options, "-l", str(self.data / "log"), "start")
        self.database_up_since = time.monotonic()

    def crash_database(self) -> None:
        self.database_up_since = math.inf
        self.postgres("pg_ctl", "-m", "immediate", "stop")

    def sql(self, text: str) -> str:
        return run("psql", "-qtA", self.database_url, input=text)

    def spawn(self, *command, log_name: str = "", **options) -> subprocess.Popen:
        log_name = log_name or f"process-{len(self.processes)}"
        with (self.folder / f"{log_name}.log").open("a") as log:
            process = subprocess.Popen(
                command, stdout=log, stderr=log, start_new_session=True, **options
            )
        self.processes.append(process)
        return process

    def hits(self) -> list[Hit]:
        found = []
        for at, ended, head, body in json.load(DIRECT.open(f"{self.sink}/dump", timeout=60)):
            request, *lines = head.split("\r\n")
            headers = {k.lower(): v.strip() for k, _, v in (line.partition(":") for line in lines)}
            found.append(Hit(at, ended, *request.split(" ")[:2], headers, body))
        return found
