"""One claimed run, from its start to its result."""

import asyncio
import logging
import signal
import time
import traceback
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache

from pydantic_core import from_json

from cluster.runner.store import Claim, Claimed, PartialOutput
from jobs.actions.attempt import (
    HURRIED_KILL_AFTER,
    AppTask,
    Attempt,
    Failure,
    NoWorkerFree,
    Unreachable,
    WorkerDied,
    Workers,
)
from jobs.actions.base import Action, Lane
from jobs.actions.output import Output
from jobs.actions.outputs import Outputs
from jobs.actions.process_family import Family
from jobs.alerts.message_text import plain
from jobs.engine.results import Result
from jobs.exceptions import Refusal
from jobs.models import State
from jobs.models.secret import OUTPUTS_KEY, decrypt
from jobs.models.values import Values
from jobs.schedules import spell_duration
from jobs.schedules.instants import zone_named
from jobs.specs.connection import ConnectionSpec
from jobs.specs.credentials import hidden
from jobs.specs.work import ClaimedWork

log = logging.getLogger(__name__)
LOGS_SUCCESSES = log.isEnabledFor(logging.DEBUG)
# A timer costs a tenth of a quick run, so one with a longer timeout gets it only if it lasts.
TIMER_AFTER = 0.5
# Python 3.11 is slow to find an enum's member, and these are needed for every run.
RUNNING, SUCCEEDED, WORKFLOW = State.RUNNING, State.SUCCEEDED, Lane.WORKFLOW

read_work = lru_cache(maxsize=8192)(ClaimedWork.model_validate_json)
read_connection = lru_cache(maxsize=256)(ConnectionSpec.model_validate_json)


@lru_cache(maxsize=1024)
def in_zone(instant: float, zone: str) -> str:
    return datetime.fromtimestamp(instant, zone_named(zone)).isoformat()


Prepared = tuple[Action, Attempt, State]  # The last is its state if the action succeeds.


class Execution:
    def __init__(self, claimed: Claimed, lane: str, claim: Claim) -> None:
        self.claimed, self.lane, self._secrets = claimed, lane, claim.secrets
        self._connections = claim.connections
        self.attempt: Attempt | None = None  # Once it has begun.
        self._prepared: Prepared | None = None
        self.started_at: datetime | None = None
        self.stops_if_isolated = False
        self.shown = -1  # How much of the output has been written to the history.
        # When a run that must not overlap this one is due. Until an agenda says, it may be now.
        self.rival_at = 0.0
        self._suspension: asyncio.Task[None] | None = None
        self.is_suspended = self._was_unreachable = self._seals_outputs = False
        self._timer: asyncio.TimerHandle | None = None
        self._seconds_left, self._deadline = 0.0, 0.0  # The second only while its time runs.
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

    def abort(self, reason: str) -> None:
        """End it as lost, with no time to clear up, even if it is being stopped already."""
        self.stop(State.LOST, reason)
        if self.attempt:
            self.attempt.kill_after = min(self.attempt.kill_after, HURRIED_KILL_AFTER)

    def suspend(self) -> None:
        """Freeze its processes, if it has any. The time does not count towards its timeout."""
        if self._stopped:
            self.abort("")
        elif self.attempt and self.attempt.process and not self.is_suspended:
            log.warning("suspending run %s of %s: no database answers", *self._names())
            self.is_suspended = True
            self._stop_clock()
            self._signal_in_order(signal.SIGSTOP)

    def resume(self) -> None:
        log.info("resuming run %s of %s", *self._names())
        self.is_suspended = False
        self._start_clock()
        self.set_timer()
        self._signal_in_order(signal.SIGCONT)

    def _names(self) -> tuple[int, str]:
        return self.claimed.id, self.attempt.job if self.attempt else "a job"

    def _signal_in_order(self, number: signal.Signals) -> None:
        async def send(previous: asyncio.Task[None] | None) -> None:
            if previous:
                await previous
            if self.attempt and self.attempt.process:
                family = Family(self.attempt.process, self.attempt)
                await (family.freeze() if number == signal.SIGSTOP else family.signal(number))

        self._suspension = asyncio.create_task(send(self._suspension))

    def prepare(self, workers: Workers) -> None:
        """Do ahead of its instant what has no effect. A fault is met again as it begins."""
        if not (self.started_at or self.claimed.inputs):
            with suppress(Exception):
                action, attempt, _ = prepared = self._new_attempt(workers)
                action.prepare(attempt)
                self._prepared = prepared

    async def perform(self, workers: Workers) -> tuple[State, str]:
        """`running` means that the call was accepted, and its result is to be reported.

        A workflow's run is `running` at once. Recording that is what starts its steps.
        """
        if self._stopped:
            return self._stopped
        if self.lane == WORKFLOW:
            return RUNNING, ""
        try:
            action, self.attempt, success = self._prepared or self._new_attempt(workers)
            if self.claimed.inputs:
                self._take_inputs(self.attempt)
            self._start_clock()
            await action.perform(self.attempt)
        except asyncio.CancelledError:
            return self._stopped or (State.LOST, "its node stopped")
        except (Failure, Refusal) as failure:
            self._was_unreachable = isinstance(failure, Unreachable)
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
        finally:
            self._stop_clock()
            if self.is_suspended:  # If it ended just then, its worker must not stay frozen.
                self.is_suspended = False
                self._signal_in_order(signal.SIGCONT)
        return success, ""

    def _new_attempt(self, workers: Workers) -> Prepared:
        run_id, slot, number, scheduled_for, zone, _, own_params, text, *_ = self.claimed
        work, task = read_work(text), self.claimed.task
        action = work.action
        params = work.params | from_json(own_params) if own_params else work.params
        self.stops_if_isolated = work.stop_if_isolated
        connection = self._connection(name) if (name := action.connection_name) else None
        users = (work, connection) if self._secrets else ()
        secrets = {name: self._reveal(name) for user in users if user for name in user.secrets}
        when, output = in_zone(scheduled_for, zone), Output(secrets.values())
        attempt = Attempt(run_id, slot, number, work.key, when, params, secrets, workers, output)
        attempt.step, attempt.needs_outputs = work.step, work.needs_outputs
        attempt.connection, attempt.task = connection, AppTask(*from_json(task)) if task else None
        attempt.continues = self.claimed.traceparent
        attempt.kill_after = work.kill_after.total_seconds()
        self._seals_outputs = bool(secrets or connection or work.seals_outputs)
        self._seconds_left = limit.total_seconds() if (limit := work.time_limit) else 0
        return action, attempt, RUNNING if work.await_result else SUCCEEDED

    def _take_inputs(self, attempt: Attempt) -> None:
        inputs = Values.unpacked(self.claimed.inputs, self._outputs_key)
        attempt.inputs, attempt.output = (
            inputs.values,
            Output([*attempt.secrets.values(), *inputs.secrets]),
        )
        self._seals_outputs |= inputs.is_sealed

    def _outputs_key(self) -> str:
        return self._reveal(OUTPUTS_KEY)

    def _connection(self, name: str) -> ConnectionSpec:
        if name not in self._connections:
            raise Failure(f"there is no connection {name!r}")
        return read_connection(self._connections[name])

    def _reveal(self, name: str) -> str:
        if (sealed := self._secrets.get(name)) is None:
            raise Failure(f"there is no secret {name!r}")
        return decrypt(name, sealed)

    def _start_clock(self) -> None:
        if self._seconds_left:
            self._deadline = time.monotonic() + self._seconds_left
            if self._seconds_left < 2 * TIMER_AFTER:
                self.set_timer()

    def set_timer(self) -> None:
        """Must be called within `TIMER_AFTER` of its beginning, if it has not ended by then."""
        if self._deadline and not self._timer:
            left = self._deadline - time.monotonic()
            self._timer = asyncio.get_running_loop().call_later(left, self._expire)

    def _stop_clock(self) -> None:
        if self._deadline:
            self._seconds_left, self._deadline = self._deadline - time.monotonic(), 0
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _expire(self) -> None:
        limit = read_work(self.claimed.work).time_limit or timedelta()
        self.stop(State.TIMED_OUT, f"it ran for longer than {spell_duration(limit)}")

    def result(self, owner: int, state: State, reason: str, at: datetime) -> Result:
        attempt = self.attempt
        output = attempt.output if attempt else Output()
        reason = reason and hidden(output.masked(reason))
        result = Result(self.claimed.id, owner, state, at, reason, self.started_at)
        result.output, result.was_unreachable = output.text(), self._was_unreachable
        if attempt:
            result.command, result.code = output.masked(attempt.command), attempt.code
            result.retry_after = attempt.retry_after
            if attempt.outputs and state is not RUNNING:
                result.outputs = self._packed(attempt.outputs, output)
        if state is RUNNING:
            result.opens_workflow = self.lane == WORKFLOW
            result.finished_at += timedelta(seconds=self._seconds_left)
        elif LOGS_SUCCESSES or state is not SUCCEEDED:
            self._log(result)
        return result

    def _packed(self, outputs: Outputs, output: Output) -> str:
        work = read_work(self.claimed.work)
        is_admins = work.job_is_admins or work.is_admins
        given = Values.given(
            outputs, output.secrets, seals=self._seals_outputs, is_admins=is_admins
        )
        return given.packed(self._outputs_key)

    def _log(self, result: Result) -> None:
        _, job = self._names()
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
