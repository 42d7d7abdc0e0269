"""One claimed run, from its start to its result."""

import asyncio
import logging
import traceback
from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import cache, lru_cache
from zoneinfo import ZoneInfo

from pydantic_core import from_json

from cluster.runner.store import Claimed, PartialOutput
from jobs.actions.attempt import Attempt, Failure, NoWorkerFree, WorkerDied, Workers
from jobs.actions.output import Output
from jobs.alerts.message_text import plain
from jobs.engine.finishing import Result
from jobs.exceptions import Refusal
from jobs.models import State
from jobs.models.secret import decrypt
from jobs.schedules import spell_duration
from jobs.specs.credentials import hidden
from jobs.specs.job import Work

log = logging.getLogger(__name__)
LOGS_SUCCESSES = log.isEnabledFor(logging.DEBUG)

read_work = lru_cache(maxsize=8192)(Work.model_validate_json)
read_zone = cache(ZoneInfo)  # On its own it keeps only eight, and reads the others from disk.


@lru_cache(maxsize=1024)
def in_zone(instant: float, zone: str) -> str:
    return datetime.fromtimestamp(instant, read_zone(zone)).isoformat()


class Execution:
    def __init__(self, claimed: Claimed, lane: str, secrets: Mapping[str, str | None]) -> None:
        self.claimed, self.lane, self._secrets = claimed, lane, secrets
        self.attempt: Attempt | None = None
        self.started_at: datetime | None = None
        self.stops_if_isolated = False
        self.shown = -1  # How much of the output has been written to the history.
        self._time_left = timedelta()
        self.task: asyncio.Task[None] | None = None  # The loop holds it only weakly.
        self._stopped: tuple[State, str] | None = None

    @property
    def output_size(self) -> int:
        return self.attempt.output.size if self.attempt else 0

    def stop(self, state: State, reason: str) -> None:
        """Only the first call counts: a second cancellation would cut the clearing up short."""
        if not self._stopped:
            self._stopped = (state, reason)
            if self.task and self.attempt:  # Otherwise it has yet to begin, and won't.
                self.task.cancel()

    async def perform(self, workers: Workers) -> tuple[State, str]:
        """`running` means that the call was accepted, and its result is to be reported."""
        if self._stopped:
            return self._stopped
        try:
            return await self._perform(workers), ""
        except asyncio.CancelledError:
            return self._stopped or (State.LOST, "its node stopped")
        except (Failure, Refusal) as failure:
            return State.FAILED, str(failure)
        except NoWorkerFree:
            raise
        except WorkerDied:
            return State.LOST, "its worker died"
        except Exception as error:
            # Without the error's own words, which may quote a secret.
            trace = "".join(traceback.format_tb(error.__traceback__))
            log.error("run %s raised %s. Traceback:\n%s", self.claimed.id, type(error), trace)
            return State.FAILED, f"{type(error).__name__}: {error}"

    async def _perform(self, workers: Workers) -> State:
        run_id, slot, number, scheduled_for, zone, _, own_params, text = self.claimed
        work = read_work(text)
        params = work.params | from_json(own_params) if own_params else work.params
        self.stops_if_isolated = work.stop_if_isolated
        secrets = {name: self._reveal(name) for name in work.secrets} if self._secrets else {}
        when, output = in_zone(scheduled_for, zone), Output(secrets.values())
        self.attempt = Attempt(
            run_id, slot, number, work.key, when, params, secrets, workers, output
        )
        loop, timer = asyncio.get_running_loop(), None
        if limit := work.time_limit:
            timer = loop.call_later(limit.total_seconds(), self._expire, work)
        try:
            await work.action.perform(self.attempt)
        finally:
            if timer:
                timer.cancel()
        if not (work.await_result and timer):
            return State.SUCCEEDED
        self._time_left = timedelta(seconds=timer.when() - loop.time())
        return State.RUNNING

    def _reveal(self, name: str) -> str:
        if (sealed := self._secrets.get(name)) is None:
            raise Failure(f"there is no secret {name!r}")
        return decrypt(name, sealed)

    def _expire(self, work: Work) -> None:
        assert work.time_limit
        self.stop(State.TIMED_OUT, f"it ran for longer than {spell_duration(work.time_limit)}")

    def result(self, owner: int, state: State, reason: str, at: datetime) -> Result:
        result = Result(self.claimed.id, owner, state, at, "", self.started_at)
        output = self.attempt.output if self.attempt else Output()
        result.reason, result.output = reason and hidden(output.masked(reason)), output.text()
        if self.attempt:
            result.command, result.code = output.masked(self.attempt.command), self.attempt.code
        if state == State.RUNNING:
            result.finished_at += self._time_left
        elif LOGS_SUCCESSES or state is not State.SUCCEEDED:
            self._log(result)
        return result

    def _log(self, result: Result) -> None:
        job = self.attempt.job if self.attempt else "a job"
        facts = {"run": result.id, "state": result.state.value}
        if self.attempt:
            facts |= {"job": job, "attempt": self.attempt.attempt}
        level = logging.DEBUG if result.state is State.SUCCEEDED else logging.WARNING
        reason = f": {plain(result.reason)}" if result.reason else ""
        log.log(level, "run %s of %s %s%s", result.id, job, result.state, reason, extra=facts)

    def partial_output(self) -> PartialOutput:
        output = self.attempt.output if self.attempt else Output()
        command = output.masked(self.attempt.command) if self.attempt else ""
        return PartialOutput(self.claimed.id, command, output.text(is_complete=False))
