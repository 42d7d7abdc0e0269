"""One claimed run, from its start to its result."""

import asyncio
import json
import logging
from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from cluster.runner.claimer import Claimed
from jobs.actions.base import Attempt, Failure, WorkerDied, Workers
from jobs.actions.output import storable
from jobs.engine.finishing import Result
from jobs.models import State
from jobs.schedules import spell_duration
from jobs.spec import Work

log = logging.getLogger(__name__)

LONGEST_LINE = 1000

read_work = lru_cache(maxsize=8192)(Work.model_validate_json)


@lru_cache(maxsize=1024)
def in_zone(instant: float, zone: str) -> str:
    return datetime.fromtimestamp(instant, ZoneInfo(zone)).isoformat()


class Execution:
    __slots__ = ("_stopped", "_task", "attempt", "claimed", "lane", "shown", "stops_if_isolated")

    def __init__(self, claimed: Claimed, lane: str) -> None:
        self.claimed, self.lane = claimed, lane
        self.attempt: Attempt | None = None
        self.stops_if_isolated = False
        self.shown = -1  # How much of the output has been written to the history.
        self._task: asyncio.Task[object] | None = None
        self._stopped: tuple[State, str] | None = None

    @property
    def output_size(self) -> int:
        return self.attempt.output.size if self.attempt else 0

    def stop(self, state: State, reason: str) -> None:
        """Only the first call counts: a second cancellation would cut the clearing up short."""
        if not self._stopped:
            self._stopped = (state, reason)
            if self._task:
                self._task.cancel()

    async def perform(self, workers: Workers) -> tuple[State, str]:
        if self._stopped:
            return self._stopped
        self._task = asyncio.current_task()
        try:
            await self._perform(workers)
        except asyncio.CancelledError:
            return self._stopped or (State.LOST, "its node stopped")
        except Failure as failure:
            return State.FAILED, str(failure)
        except WorkerDied:
            return State.LOST, "its worker died"
        except Exception as error:
            log.exception("run %s could not be carried out", self.claimed.id)
            return State.FAILED, f"{type(error).__name__}: {error}"
        return State.SUCCEEDED, ""

    async def _perform(self, workers: Workers) -> None:
        run_id, slot, number, scheduled_for, zone, own_params, text = self.claimed
        work = read_work(text)
        params = work.params | json.loads(own_params) if own_params else work.params
        self.stops_if_isolated = work.stop_if_isolated
        self.attempt = Attempt(
            run_id, slot, number, work.key, in_zone(scheduled_for, zone), params, workers
        )
        timer = None
        if limit := work.time_limit:
            timer = asyncio.get_running_loop().call_later(limit.total_seconds(), self._expire, work)
        try:
            await work.action.perform(self.attempt)
        finally:
            if timer:
                timer.cancel()

    def _expire(self, work: Work) -> None:
        assert work.time_limit
        self.stop(State.TIMED_OUT, f"it ran for longer than {spell_duration(work.time_limit)}")

    def result(self, owner: int, state: State, reason: str, at: datetime) -> Result:
        result = Result(
            self.claimed.id, owner, state, at, reason and storable(reason[:LONGEST_LINE])
        )
        if attempt := self.attempt:
            result.command = storable(attempt.command[:LONGEST_LINE])
            result.code, result.output = attempt.code, attempt.output.text()
        return result
