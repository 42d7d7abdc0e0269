"""What a node's processes tell each other. It has no lock, so none can die holding one."""

import ctypes
import os
import time
from contextlib import suppress
from enum import IntEnum, StrEnum
from multiprocessing.sharedctypes import RawValue
from typing import Self

from cluster.node.health import Loop, LoopHealth, LoopStatus


class Phase(IntEnum):
    """A node only moves forwards through these. `supervisor.py` tells how it stops."""

    WORKING = 0
    FINISHING = 1  # Take nothing new, and let the runs end.
    ABORTING = 2  # Stop the runs too.
    LEAVING = 3  # The runs have ended: record the stop.


class Part(StrEnum):
    """The processes of which a node has one each."""

    CONTROL = "control"
    HOUSEKEEPING = "housekeeping"
    CONSUMER = "consumer"
    SENTINEL = "sentinel"
    DISPATCHER = "dispatcher"


class Pipe:
    """Writing never blocks: when the reader is that far behind, the message is dropped."""

    def __init__(self) -> None:
        self._reading, self._writing = os.pipe()
        os.set_blocking(self._reading, False)
        os.set_blocking(self._writing, False)

    def fileno(self) -> int:
        return self._reading

    def send(self, message: str = "") -> None:
        with suppress(BlockingIOError):
            os.write(self._writing, f"{message}\n".encode())

    def receive(self) -> list[str]:
        with suppress(BlockingIOError):
            return os.read(self._reading, 65536).decode().splitlines()
        return []


class SharedState(ctypes.Structure):
    """Each field has one writer. Times are on the monotonic clock, which all processes share."""

    phase: int
    node_id: int  # 0 until the node has joined.
    lease_ends: float
    beating_since: float  # Heartbeats have got through with no lapse of the lease since then.
    is_outdated: bool  # This version can't work with the database's schema.
    has_grace: bool  # Its stop has a time limit.
    hears_hints: bool
    leads: bool
    has_left: bool  # Control has recorded the stop, or has tried to.
    _fields_ = (
        ("phase", ctypes.c_int),
        ("node_id", ctypes.c_int64),
        ("lease_ends", ctypes.c_double),
        ("beating_since", ctypes.c_double),
        ("is_outdated", ctypes.c_bool),
        ("has_grace", ctypes.c_bool),
        ("hears_hints", ctypes.c_bool),
        ("leads", ctypes.c_bool),
        ("has_left", ctypes.c_bool),
        ("_pulses", ctypes.c_uint64 * len(Part)),
        ("_loops", LoopStatus * len(Loop)),
    )

    wake_pipe: Pipe  # Anything sent has the dispatcher look for work now.
    restarts: Pipe  # From the supervisor, which has no database, for the cluster's history.
    loops: dict[Loop, LoopStatus]

    @classmethod
    def create(cls) -> Self:
        shared: Self = RawValue(cls)
        shared.wake_pipe, shared.restarts = Pipe(), Pipe()
        shared.loops = dict(zip(Loop, shared._loops, strict=True))
        return shared

    @property
    def lease_left(self) -> float:
        """Seconds for which no one can have declared this node dead."""
        return self.lease_ends - time.monotonic()

    @property
    def is_stopping(self) -> bool:
        return self.phase != Phase.WORKING

    @property
    def may_claim(self) -> bool:
        return not self.is_stopping and self.lease_left > 0 and not self.is_outdated

    def advance_to(self, phase: Phase) -> None:
        if phase > self.phase:
            self.phase = phase
            self.wake_pipe.send()

    def health(self, loop: Loop) -> LoopHealth:
        return LoopHealth(loop, self.loops[loop])

    def pulse(self, part: Part) -> None:
        """Show the supervisor that this process is still responsive."""
        self._pulses[list(Part).index(part)] += 1

    def pulses_of(self, part: Part) -> int:
        return int(self._pulses[list(Part).index(part)])
