"""Child processes: their environment, their output, and ending them with all they started."""

import asyncio
import os
import signal
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cache
from tempfile import TemporaryFile

import psutil

from jobs.actions.attempt import Attempt, Failure
from jobs.actions.output import Output
from jobs.actions.placeholders import as_text, fill

INHERITED = ("PATH", "HOME", "USER", "LANG", "TZ")
PIPE_BYTES = 1 << 20  # The most that a pipe can hold, so one read empties it.
TERM_SECONDS = 0.5  # Between SIGTERM and SIGKILL: a cancel must be done within a second.
LINGER_SECONDS = 0.1  # Lets `> >(tee log)` finish writing after its shell has exited.

# Threads start on demand, one for each child being waited for.
waiters = ThreadPoolExecutor(max_workers=4096, thread_name_prefix="child")


@cache
def _inherited() -> dict[str, str]:
    return {name: os.environ[name] for name in INHERITED if name in os.environ}


def environment(attempt: Attempt, own: dict[str, str]) -> dict[str, str]:
    return {
        **_inherited(),
        "PYTHONUNBUFFERED": "1",  # Writing to a pipe, Python would hold its prints until it exits.
        **{f"TICKWELL_PARAM_{name.upper()}": as_text(v) for name, v in attempt.params.items()},
        **{name: fill(template, attempt) for name, template in own.items()},
        "TICKWELL_RUN_ID": str(attempt.id),
        "TICKWELL_JOB": attempt.job,
        "TICKWELL_SCHEDULED_FOR": attempt.scheduled_for,
        "TICKWELL_ATTEMPT": str(attempt.attempt),
        "TICKWELL_IDEMPOTENCY_KEY": attempt.key,
    }


class Tap:
    """Copies a pipe to `output`. It does not wait for the end: a stray child may hold it open."""

    def __init__(self, pipe: int, output: Output) -> None:
        self.output, self._pipe, self._loop = output, pipe, asyncio.get_running_loop()
        os.set_blocking(pipe, False)
        self._loop.add_reader(pipe, self.drain)

    def drain(self) -> None:
        with suppress(BlockingIOError):
            if data := os.read(self._pipe, PIPE_BYTES):
                self.output.write(data)
            else:
                self._loop.remove_reader(self._pipe)

    def close(self) -> None:
        self.drain()
        self._loop.remove_reader(self._pipe)


async def run_child(
    argv: Sequence[str], attempt: Attempt, env: dict[str, str], cwd: str | None, stdin: str = ""
) -> None:
    child = _spawn(argv, env, cwd, stdin)
    attempt.process = child.pid
    exited = asyncio.get_running_loop().run_in_executor(waiters, child.wait)
    assert child.stdout
    with child.stdout, closing(Tap(child.stdout.fileno(), attempt.output)):
        try:
            attempt.code = await asyncio.shield(exited)
            if _group_exists(child.pid):
                await asyncio.sleep(LINGER_SECONDS)
        finally:
            if attempt.code is None or _group_exists(child.pid):
                await end_family(child.pid, attempt)
    if attempt.code < 0:
        raise Failure(f"killed by signal {-attempt.code} ({signal.strsignal(-attempt.code)})")
    if attempt.code:
        raise Failure(f"exit code {attempt.code}")


async def end_family(leader: int, attempt: Attempt) -> None:
    """End a session leader and everything it started, wherever that has moved to."""
    ending = asyncio.get_running_loop().run_in_executor(waiters, _end_processes, leader, attempt.id)
    await asyncio.shield(ending)


async def signal_family(leader: int, attempt: Attempt, number: int) -> None:
    """For SIGSTOP and SIGCONT, to a session leader and everything it started."""
    loop = asyncio.get_running_loop()
    await loop.run_in_executor(waiters, _signal_all, set(), leader, attempt.id, number)


def _spawn(
    argv: Sequence[str], env: dict[str, str], cwd: str | None, stdin: str
) -> "subprocess.Popen[bytes]":
    with TemporaryFile() if stdin else open(os.devnull, "r+b") as source:  # noqa: PTH123
        source.write(stdin.encode())
        source.seek(0)
        try:
            return subprocess.Popen(
                argv,
                stdin=source,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=env,
                cwd=cwd and os.path.expanduser(cwd),  # noqa: PTH111
                start_new_session=True,
            )
        except OSError as error:
            raise Failure(f"{error.strerror}: {error.filename}") from error


def _group_exists(leader: int) -> bool:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, 0)
        return True
    return False


def _end_processes(leader: int, run_id: int) -> None:
    processes = _signal(_processes_of(leader, run_id), signal.SIGTERM)
    deadline = time.monotonic() + TERM_SECONDS
    while (processes := set(filter(_is_alive, processes))) and time.monotonic() < deadline:
        time.sleep(0.01)
    _signal_all(processes, leader, run_id, signal.SIGKILL)


def _signal_all(known: set[psutil.Process], leader: int, run_id: int, number: int) -> None:
    # List them again until none is new: one may fork between the listing and the signal.
    signalled: set[psutil.Process] = set()
    while new := (known | _processes_of(leader, run_id)) - signalled:
        signalled |= _signal(new, number)
        if number == signal.SIGCONT:  # Those that they start from now on were never stopped.
            return


def _processes_of(leader: int, run_id: int) -> set[psutil.Process]:
    """The run's processes: those in its session or with its TICKWELL_RUN_ID, and their children.

    The node adopts orphans, so even a daemon that has left the session is found below it.
    """
    processes: set[psutil.Process] = set()
    for process in psutil.Process(os.getppid()).children(recursive=True):
        with suppress(psutil.Error, OSError):
            if process not in processes and (
                os.getsid(process.pid) == leader
                or process.environ().get("TICKWELL_RUN_ID") == str(run_id)
            ):
                processes |= {process, *process.children(recursive=True)}
    return processes


def _signal(processes: set[psutil.Process], number: int) -> set[psutil.Process]:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)
    return processes


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
