"""Running a child process: starting it off the event loop, its output, its memory and its end."""

import asyncio
import mmap
import os
import pwd
import re
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple, Protocol

from jobs.actions.attempt import Attempt, Failure
from jobs.actions.outputs import VARIABLE, outputs_file, read_outputs
from jobs.actions.process_family import Family
from jobs.actions.process_settings import ProcessAction, bytes_in

PIPE_BYTES = 1 << 20  # The most that a pipe can hold, so one read empties it.
LINGER_SECONDS = 0.1  # Lets `> >(tee log)` finish writing after its shell has exited.
WEIGH_SECONDS = 0.2
MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024

# Threads start on demand, one for each child that is being started or waited for.
waiters = ThreadPoolExecutor(max_workers=4096, thread_name_prefix="child")
# Whoever hands over work waits while its thread starts, and in a burst that would hold up the loop.
launcher = ThreadPoolExecutor(max_workers=1, thread_name_prefix="launcher")


class Command(NamedTuple):
    argv: Sequence[str]
    env: dict[str, str]
    cwd: str | None
    stdin: str
    pass_fds: Sequence[int] = ()


class Writable(Protocol):
    def write(self, data: bytes, /) -> None: ...


class Tap:
    """Copies a pipe to `output`. It does not wait for the end: a stray child may hold it open."""

    _buffer = memoryview(
        mmap.mmap(-1, PIPE_BYTES, mmap.MAP_PRIVATE)
    )  # Too slow to make for each read.

    def __init__(self, pipe: int, output: Writable) -> None:
        self.output, self._pipe, self._loop = output, pipe, asyncio.get_running_loop()
        os.set_blocking(pipe, False)
        self.resume()

    def drain(self) -> None:
        try:
            size = os.readv(self._pipe, [self._buffer])
        except BlockingIOError:
            return
        if size:
            self.output.write(bytes(self._buffer[:size]))
        else:
            self.pause()

    def pause(self) -> None:
        self._loop.remove_reader(self._pipe)

    def resume(self) -> None:
        self._loop.add_reader(self._pipe, self.drain)

    def close(self) -> None:
        self.drain()
        self.pause()


async def run_child(command: Command, settings: ProcessAction, attempt: Attempt) -> None:
    with outputs_file() as path:
        starting = asyncio.ensure_future(_start(command, settings.user, path))
        try:
            child = await asyncio.shield(starting)
        except asyncio.CancelledError:  # The process is on its way, and must be stopped.
            await _see_through(await starting, None, attempt, is_stopped=True)
            raise
        try:
            await _see_through(child, settings.memory, attempt, is_stopped=False)
            _check_exit(attempt.code)
        except BaseException:
            with suppress(Failure):  # A step that clears up may need them.
                attempt.outputs = read_outputs(path) if path else None
            raise
        attempt.outputs = read_outputs(path) if path else None


def _check_exit(code: int | None) -> None:
    if code and code < 0:
        raise Failure(f"killed by signal {-code} ({signal.strsignal(-code)})")
    if code:
        raise Failure(f"exit code {code}")


async def _start(
    command: Command, user: str | None, outputs: Path | None
) -> "subprocess.Popen[bytes]":
    spawning = await asyncio.wrap_future(
        launcher.submit(waiters.submit, _spawn, command, user, outputs)
    )
    return await asyncio.wrap_future(spawning)


async def _see_through(
    child: "subprocess.Popen[bytes]", memory: str | None, attempt: Attempt, is_stopped: bool
) -> None:
    attempt.process, family = child.pid, Family(child.pid, attempt)
    exited = asyncio.get_running_loop().run_in_executor(waiters, _wait, child)
    assert child.stdout
    with child.stdout, closing(Tap(child.stdout.fileno(), attempt.output)):
        try:
            if is_stopped:
                return
            if memory:
                await _keep_within(memory, family, exited, attempt)
            await asyncio.shield(exited)
            attempt.code = child.returncode
            if _group_exists(child.pid):
                await asyncio.sleep(LINGER_SECONDS)
        finally:
            if attempt.code is None or _group_exists(child.pid):
                await family.end()


async def _keep_within(
    memory: str, family: Family, exited: "asyncio.Future[int]", attempt: Attempt
) -> None:
    limit, is_over = bytes_in(memory), False
    while not (is_over or exited.done()):
        # At the same moments for every run, so that they share one list of the processes.
        await asyncio.wait([exited], timeout=WEIGH_SECONDS - time.monotonic() % WEIGH_SECONDS)
        is_over = not exited.done() and await family.memory(limit) > limit
    # A peak between two looks counts too. The kernel starts a child's from this process's own.
    own = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * MAXRSS_BYTES
    if is_over or exited.result() > max(limit, own):
        attempt.kill_after = 0  # It may be growing fast.
        raise Failure(f"it used more than its {memory} of memory")


def _wait(child: "subprocess.Popen[bytes]") -> int:
    """Gives the most memory that it, or any one process that it waited for, ever held."""
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss * MAXRSS_BYTES


def _spawn(command: Command, user: str | None, outputs: Path | None) -> "subprocess.Popen[bytes]":
    argv, env, cwd, stdin, pass_fds = command
    env = env | {VARIABLE: str(outputs)} if outputs else env
    identity: dict[str, Any] = {}
    if user:
        account = _account(user)
        env = {"HOME": account.pw_dir, "USER": account.pw_name, "LOGNAME": account.pw_name} | env
        cwd = cwd and re.sub(r"^~(?=/|$)", lambda _: account.pw_dir, cwd)
        if account.pw_uid != os.geteuid():
            groups = os.getgrouplist(account.pw_name, account.pw_gid)
            identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": groups}
    with ExitStack() as ours, ExitStack() as theirs:
        reading, writing = os.pipe()
        output = ours.enter_context(open(reading, "rb", buffering=0))  # noqa: PTH123
        theirs.callback(os.close, writing)
        source = theirs.enter_context(TemporaryFile()) if stdin else None
        if source:
            source.write(stdin.encode())
            source.seek(0)
        if identity:  # Or `> /dev/stderr`, which opens the pipe again, would be refused.
            os.fchown(writing, identity["user"], -1)
        if identity and outputs:
            os.chown(outputs, identity["user"], -1)
        try:
            child = subprocess.Popen(
                argv,
                stdin=source or subprocess.DEVNULL,
                stdout=writing,
                stderr=writing,
                env=env,
                cwd=cwd and os.path.expanduser(cwd),  # noqa: PTH111
                start_new_session=True,
                pass_fds=pass_fds,
                **identity,
            )
        except OSError as error:
            raise Failure(f"{error.strerror}: {error.filename or argv[0]}") from error
        ours.pop_all()
    child.stdout = output
    return child


def _account(user: str) -> pwd.struct_passwd:
    try:
        account = pwd.getpwuid(int(user)) if user.isdecimal() else pwd.getpwnam(user)
    except KeyError:
        raise Failure(f"this node's machine has no user {user}") from None
    if os.geteuid() not in (0, account.pw_uid):
        raise Failure(f"only a node that runs as root can run a job as {user}")
    return account


def _group_exists(leader: int) -> bool:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, 0)
        return True
    return False
