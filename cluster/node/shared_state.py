"""What a node's processes tell each other. It has no lock, so none can die holding one."""

import ctypes
import os
import time
from contextlib import suppress
from enum import IntEnum
from multiprocessing.sharedctypes import RawValue


class Phase(IntEnum):
    WORKING = 0
    FINISHING = 1  # Take nothing new, and exit when the runs have ended.
    ABORTING = 2  # Stop the runs too.


class _Shared(ctypes.Structure):
    _fields_ = (
        ("phase", ctypes.c_int),
        ("lease_ends", ctypes.c_double),
        ("is_unfit", ctypes.c_bool),
        ("hears_hints", ctypes.c_bool),
        # When each last got through a round of its work.
        ("claimed_at", ctypes.c_double),
        ("did_duties_at", ctypes.c_double),
        ("sentinel_pulse", ctypes.c_uint64),
        ("dispatcher_pulse", ctypes.c_uint64),
    )


class SharedState:
    def __init__(self) -> None:
        self.shared = RawValue(_Shared)
        self.bell, self._rope = os.pipe()
        os.set_blocking(self._rope, False)

    @property
    def phase(self) -> Phase:
        return Phase(self.shared.phase)

    def enter(self, phase: Phase) -> None:
        self.shared.phase = phase
        self.ring()

    @property
    def lease_left(self) -> float:
        """Seconds for which no one can have declared this node dead."""
        return float(self.shared.lease_ends - time.monotonic())

    @property
    def may_claim(self) -> bool:
        return self.phase == Phase.WORKING and self.lease_left > 0 and not self.shared.is_unfit

    def ring(self) -> None:
        """Have the dispatcher look for work now."""
        with suppress(BlockingIOError):
            os.write(self._rope, b".")
