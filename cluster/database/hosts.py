"""Finds the writable one of several hosts.

libpq tries them one after another, and waits at least 2 s for each that is silent. Here the
handshakes overlap: each host gets a short head start over the next, and the first to accept wins.
A read-only host is refused, because the connection asks for target_session_attrs=read-write.
"""

import math
import selectors
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import psycopg
from psycopg.abc import ConnDict
from psycopg.conninfo import conninfo_attempts, make_conninfo, timeout_from_conninfo
from psycopg.pq import PGconn, PollingStatus, abc

ASK_AGAIN_SECONDS = 0.25  # A standby may be promoted while a silent host is being waited for.
HEAD_START_SECONDS = 0.2  # So that of two hosts that both work, the first is used.
# Longer for the host in use, so that a slow handshake does not send the process back to a former
# main that still looks writable.
IN_USE_HEAD_START_SECONDS = 1
EVENTS = {
    PollingStatus.READING: selectors.EVENT_READ,
    PollingStatus.WRITING: selectors.EVENT_WRITE,
}


@dataclass
class Choice:
    """The host that this process uses. When one connection moves to another, all follow.

    A former main can't commit, but it still answers a read, or a write that matches no row. A
    result sent there for a run that was claimed on the new main would seem to be recorded, and the
    run would start again.
    """

    in_use: ConnDict | None = None
    silent: ConnDict | None = None  # It timed out. Tried last, as it may still accept connections.

    def writable_first(self, params: ConnDict) -> list[ConnDict]:
        hosts = conninfo_attempts(params)
        hosts.sort(key=lambda host: (host == self.silent, host != self.in_use))
        head_start = IN_USE_HEAD_START_SECONDS if hosts[0] == self.in_use else HEAD_START_SECONDS
        seconds = timeout_from_conninfo(params) + head_start * (len(hosts) - 1)
        self.in_use = writable = first_to_accept(hosts, seconds, head_start)
        if writable == self.silent:
            self.silent = None
        return sorted(hosts, key=lambda host: host != writable)


choice = Choice()


@dataclass
class Candidate:
    """A host, and the handshake with it that is under way or will start at `due_at`."""

    host: ConnDict
    due_at: float
    handshake: abc.PGconn | None = None
    awaits: int = selectors.EVENT_WRITE
    refusal: str = ""

    def start_handshake(self) -> None:
        self.handshake = PGconn.connect_start(make_conninfo("", **self.host).encode())
        self.awaits, self.due_at = selectors.EVENT_WRITE, math.inf
        if self.handshake.status == psycopg.pq.ConnStatus.BAD:
            self._note_refusal(self.handshake)

    def accepts(self) -> bool:
        """Takes the handshake one step further."""
        assert self.handshake
        status = PollingStatus(self.handshake.connect_poll())
        if status == PollingStatus.FAILED:
            self._note_refusal(self.handshake)
        self.awaits = EVENTS.get(status, 0)
        return status == PollingStatus.OK

    def hang_up(self) -> None:
        if self.handshake:
            self.handshake.finish()
        self.handshake = None

    def __str__(self) -> str:
        place = f"{self.host.get('host')}, port {self.host.get('port') or 5432}"
        return self.refusal or f"{place}, did not answer"

    def _note_refusal(self, handshake: abc.PGconn) -> None:
        self.refusal = handshake.get_error_message()
        self.due_at = time.monotonic() + ASK_AGAIN_SECONDS
        self.hang_up()


def first_to_accept(hosts: Sequence[ConnDict], seconds: float, head_start: float = 0) -> ConnDict:
    """Each host has `head_start` seconds over the next, or less if it refuses sooner."""
    began = time.monotonic()
    candidates = [Candidate(host, began + place * head_start) for place, host in enumerate(hosts)]
    with ExitStack() as cleanup:
        for candidate in candidates:
            cleanup.callback(candidate.hang_up)
        while time.monotonic() < began + seconds:
            if all(each.refusal and not each.handshake for each in candidates):
                break
            _start_due_handshakes(candidates)
            until = min(began + seconds, *(candidate.due_at for candidate in candidates))
            for candidate in _ready(candidates, until):
                if candidate.accepts():
                    return candidate.host
        raise psycopg.OperationalError("; ".join(map(str, candidates)))


def _start_due_handshakes(candidates: list[Candidate]) -> None:
    for candidate in candidates:
        is_next = not candidate.refusal and not any(other.handshake for other in candidates)
        if is_next or time.monotonic() >= candidate.due_at:
            candidate.start_handshake()


def _ready(candidates: list[Candidate], until: float) -> list[Candidate]:
    """A new selector each time, because libpq may change sockets during a handshake."""
    with selectors.PollSelector() as selector:
        for candidate in candidates:
            if candidate.handshake:
                selector.register(candidate.handshake.socket, candidate.awaits, candidate)
        wait = until - time.monotonic() if selector.get_map() else 0
        return [key.data for key, _ in selector.select(wait)]
