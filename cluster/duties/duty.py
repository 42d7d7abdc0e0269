"""When a duty is next done, and how it reports its health."""

import time
from collections.abc import Callable, Iterator

from cluster.node.health import LoopHealth

RETRY_WITHIN = 1  # Seconds. A duty counts as failing until it has succeeded again.
REST_FACTOR = 1  # A long duty rests this many times as long as its last step took.
# Most runs are due on a whole second, so it begins no step from just before one to just after.
BEFORE_A_SECOND, AFTER_A_SECOND = 0.15, 0.05


class Duty:
    """`step` does the work, and gives the seconds until it is worth doing again."""

    def __init__(self, health: LoopHealth, step: Callable[[], float]) -> None:
        self._health, self._step = health, step
        self.due_at = 0.0

    def run_if_due(self, is_ours: bool) -> None:
        """One that is failing is tried even after the lead has gone, to find out when it works."""
        if (is_ours or self._health.failing) and time.monotonic() >= self.due_at:
            self.due_at = self._try() + time.monotonic()

    def _try(self) -> float:
        with self._health:
            return self._step()
        return RETRY_WITHIN


class LongDuty(Duty):
    """A round of many steps, with other duties in between. A busy database slows it down."""

    def __init__(
        self, health: LoopHealth, steps: Callable[[], Iterator[object]], rest: Callable[[], float]
    ) -> None:
        super().__init__(health, rest)
        self._new_round, self._round = steps, steps()
        self._steps_done = self._failed_after = 0

    def _try(self) -> float:
        began = self._health.begin()
        try:
            next(self._round)
        except StopIteration:
            self._start_over(None)
            return _clear_of_whole_seconds(self._step())
        except Exception as error:
            self._start_over(error)
            return RETRY_WITHIN
        self._steps_done += 1
        # The early steps of a round may work every time that a later one fails.
        if self._steps_done > self._failed_after:
            self._health.report(None)
        else:
            self._health.suspend()
        return _clear_of_whole_seconds((time.monotonic() - began) * REST_FACTOR)

    def _start_over(self, error: Exception | None) -> None:
        self._health.report(error)
        self._failed_after = self._steps_done if error else 0
        self._round, self._steps_done = self._new_round(), 0


def _clear_of_whole_seconds(rest: float) -> float:
    into_it = (time.time() + rest + BEFORE_A_SECOND) % 1
    return rest + max(0, BEFORE_A_SECOND + AFTER_A_SECOND - into_it)


def every(seconds: float, work: Callable[[], object]) -> Callable[[], float]:
    def step() -> float:
        work()
        return seconds

    return step
