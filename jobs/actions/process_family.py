"""A run's processes, wherever they have moved to: finding, signalling, weighing and ending them.

Its first process leads a session. The family is that session, every session whose processes carry
the run's TICKWELL_RUN_ID, and every session that was started from one of those. The node adopts
orphans, so even a daemon is found below it.
"""

import asyncio
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from jobs.actions.attempt import Attempt

POLL_SECONDS = 0.02
GATHER_SECONDS = 0.005
KILLED_WITHIN = 5  # Seconds. One that is stuck in the kernel may never end.


@dataclass
class Session:
    started_from: int
    run_id: str | None = None
    members: list[psutil.Process] = field(default_factory=list)
    groups: list[int] = field(default_factory=list)


class Lister:
    """Listing the node's processes is slow, so one list serves all who ask at about one time."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "lister")
        self._next: asyncio.Future[dict[int, Session]] | None = None

    async def sessions(self) -> dict[int, Session]:
        """Each comes after the one that it was started from."""
        if not (listing := self._next):
            loop = asyncio.get_running_loop()
            listing = self._next = loop.create_future()
            # Begun at once, it would serve only this run, and those that end with it would need
            # a second list.
            loop.call_later(GATHER_SECONDS, self._thread.submit, self._list, listing)
        return await asyncio.shield(listing)

    def _list(self, listing: asyncio.Future[dict[int, Session]]) -> None:
        self._next = None
        sessions: dict[int, Session] = {}
        try:
            for process in psutil.Process(os.getppid()).children(recursive=True):
                with suppress(psutil.Error, OSError):
                    _add(process, sessions)
        finally:
            sessions.pop(os.getsid(0), None)  # The node's own.
            listing.get_loop().call_soon_threadsafe(listing.set_result, sessions)


def _add(process: psutil.Process, sessions: dict[int, Session]) -> None:
    number, group = os.getsid(process.pid), os.getpgid(process.pid)
    if not (session := sessions.get(number)):
        session = sessions[number] = Session(os.getsid(process.ppid()))
    session.members.append(process)
    if group not in session.groups:
        session.groups.append(group)
    session.run_id = session.run_id or process.environ().get("TICKWELL_RUN_ID")


lister = Lister()


class Family:
    def __init__(self, leader: int, attempt: Attempt) -> None:
        self._attempt = attempt
        self._known = {leader}  # A session's link to the rest is lost when its parent ends.

    async def _sessions(self) -> list[Session]:
        found = []
        for number, session in (await lister.sessions()).items():
            is_ours = not self._known.isdisjoint((number, session.started_from))
            if is_ours or session.run_id == str(self._attempt.id):
                self._known.add(number)
                found.append(session)
        return found

    async def signal(self, number: int) -> list[psutil.Process]:
        """A group at a time and parents first, so that no shell outlives its command and goes on.

        Gives the processes that could be signalled.
        """
        signalled = []
        for session in await self._sessions():
            for group in session.groups:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(group, number)
            signalled += session.members
        return signalled

    async def freeze(self) -> None:
        """Again until none is new: one may leave its group between the listing and the signal."""
        frozen: set[psutil.Process] = set()
        while new := set(await self.signal(signal.SIGSTOP)) - frozen:
            frozen |= new

    async def memory(self, limit: int) -> int:
        """In bytes. Above the limit it is exact: pages that they share count once."""
        members = [process for session in await self._sessions() for process in session.members]
        return await asyncio.to_thread(_memory_of, members, limit)

    async def end(self) -> None:
        """Returns when none is left, even if it is cancelled meanwhile."""
        ending = asyncio.ensure_future(self._end())
        try:
            await asyncio.shield(ending)
        finally:
            await ending

    async def _end(self) -> None:
        living, signalled_at = await self.signal(signal.SIGTERM), time.monotonic()
        # `kill_after` is read each time, since a node that must hurry shortens it.
        while living and time.monotonic() < signalled_at + self._attempt.kill_after:
            await asyncio.sleep(POLL_SECONDS)
            while living and not _is_alive(living[-1]):
                living.pop()
            if not living:  # A trap may have started more.
                living = [*filter(_is_alive, await self.signal(0))]
        deadline = time.monotonic() + KILLED_WITHIN
        while living and time.monotonic() < deadline:
            living = [*filter(_is_alive, await self.signal(signal.SIGKILL))]
            await asyncio.sleep(POLL_SECONDS if living else 0)


def _is_alive(process: psutil.Process) -> bool:
    """Not one that has become another user, through sudo for example, and is out of reach."""
    with suppress(psutil.Error, OSError):
        os.kill(process.pid, 0)
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def _memory_of(processes: list[psutil.Process], limit: int) -> int:
    resident = shared_out = 0
    for process in processes:
        with suppress(psutil.Error):
            resident += process.memory_info().rss
    for process in processes if resident > limit else ():
        with suppress(psutil.Error):
            memory = process.memory_full_info()
            shared_out += getattr(memory, "pss", memory.uss)  # Only Linux has the first.
    return shared_out if resident > limit else resident
