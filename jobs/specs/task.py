"""A valid future task, defined once for the API, the browser and messages."""

import json
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Self
from uuid import UUID

from pydantic import AfterValidator, Field, model_validator

from jobs.actions.placeholders import LAST_SUCCESS
from jobs.exceptions import Problem
from jobs.schedules import Duration
from jobs.schedules.triggers.base import Instant
from jobs.specs.codes import FailureCodes
from jobs.specs.names import CARRIER, DEFAULT_GROUP, Name, split_job
from jobs.specs.strict import Strict, keys_of, refuse
from jobs.specs.values import Json, Params, as_jsonb_keeps, unstorable
from jobs.specs.work import (
    ACTION_KINDS,
    RETRY_ON,
    Actions,
    Names,
    Priority,
    Retries,
    RetryPolicy,
    Timeout,
)
from jobs.tracing import received

ShortText = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")]
ROUTING = ("pool", "priority", "labels")


def _is_a_traceparent(text: str) -> str:
    if not (traceparent := received(text)):
        raise ValueError(
            "must be a W3C traceparent: 00-, 32 hex digits, -, 16 more, and -01 or -00"
        )
    return traceparent


Traceparent = Annotated[str, AfterValidator(_is_a_traceparent)]


class TaskSpec(Actions):
    at: Instant = Field(description="When to run it. A time with no offset is in UTC.")
    expires_at: Instant | None = Field(None, description="It does not start after this.")
    job: ShortText | None = Field(
        None, description="An existing job to run, in place of an action."
    )
    params: Params = Field(
        default_factory=dict, description="Values that go on top of the job's own params."
    )
    key: ShortText | None = Field(None, description="It replaces a waiting task with this key.")
    group: Name | None = Field(None, description="Default: its job's group, its app's, or default.")
    name: ShortText | None = Field(None, description="A label for people.")
    retries: Retries | None = Field(None, description="More attempts after a failure.")
    retry_delay: Duration | None = Field(None, description="The wait before the first retry.")
    retry_on: FailureCodes | None = Field(None, description=RETRY_ON)
    recover: bool | None = Field(None, description="Start it again if its node dies.")
    timeout: Timeout | None = Field(None, description="It is stopped after this.")
    await_result: bool | None = Field(None, description="The reply only starts the work.")
    pool: Name | None = Field(None, description="It waits for a place or a turn in this pool.")
    priority: Priority | None = Field(None, description="Higher goes first. Default: 5.")
    labels: Names | None = Field(None, description="Run only on a node that has all of these.")
    traceparent: Traceparent | None = Field(
        None, description="The span that its runs continue. Default: the request's header."
    )

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if self.expires_at and self.expires_at < self.at:
            refuse(Problem(("expires_at",), "is before the time to run it"))
        if problems := [*self._job_problems()] if self.job else self._own_action_problems():
            refuse(*problems)
        return self

    def _job_problems(self) -> list[Problem]:
        own = [key for key in (*ACTION_KINDS, "await_result") if getattr(self, key) is not None]
        problems = [Problem((key,), "is its job's to say: leave it out, or job") for key in own]
        if split_job(self.job or "")[1] == CARRIER:
            problems.append(Problem(("job",), "is not a job"))
        if self.group not in (None, self.its_group):
            problems.append(Problem(("group",), f"is not the group of {self.job}"))
        return problems

    def _own_action_problems(self) -> list[Problem]:
        problems = [*self.action_problems(bool(self.await_result), "or job")]
        return problems or [*unstorable(self.definition), *self._missing_values()]

    def _missing_values(self) -> Iterator[Problem]:
        for place, reference in self.references():
            source, path = reference
            if source == "params" and path[0] not in self.params:
                yield Problem(place, f"params has no {path[0]!r}")
            elif source != "params" and (not reference.is_trusted or path == (LAST_SUCCESS,)):
                yield Problem(place, f"only a job has {reference}")

    @property
    def job_key(self) -> str | None:
        """The job as `group/name`. A bare name is in the task's group."""
        if self.job and "/" not in self.job:
            return f"{self.group or DEFAULT_GROUP}/{self.job}"
        return self.job

    @property
    def its_group(self) -> str:
        return split_job(self.job_key)[0] if self.job_key else self.group or DEFAULT_GROUP

    @cached_property
    def definition(self) -> dict[str, Any]:
        """The task's own action and settings, which override its job's."""
        settings = {*ACTION_KINDS, *keys_of(RetryPolicy), "timeout", "await_result", *ROUTING}
        own = self.model_dump(mode="json", by_alias=True, exclude_defaults=True, include=settings)
        if self.exact_arguments:  # These are only to be shown, and to know a repeat by.
            for key in own["python"].keys() & {"args", "kwargs"}:
                own["python"][key] = as_jsonb_keeps(own["python"][key])
        return own

    @property
    def app(self) -> str | None:
        return self.python.app if self.python else None

    @cached_property
    def exact_arguments(self) -> str | None:
        """Literal ones for an app reach it exactly, with their order, their floats and any NUL."""
        if not ((python := self.python) and python.app and python.literal):
            return None
        try:
            return json.dumps([python.args, python.kwargs], allow_nan=False, separators=(",", ":"))
        except ValueError:
            refuse(Problem(("python",), "an argument is not a finite number"))


class Move(Strict):
    at: Instant = Field(description="The new time. One with no offset is in UTC.")
    expires_at: Instant | None = Field(None, description="Default: as it is. null removes it.")


class TaskKey(Strict):
    key: ShortText
    group: Name | None = Field(None, description="Default: default.")
    app: Name | None = Field(None, description="In place of group: the app whose group it is.")


class KeyedMove(Move):
    move: ShortText = Field(description="The task's key.")
    group: Name | None = Field(None, description="Default: default.")
    app: Name | None = Field(None, description="In place of group: the app whose group it is.")


class Report(Strict):
    success: bool
    outputs: dict[str, Json] | None = Field(None, description="Values for later steps and runs.")
    message: str | None = Field(None, description="Kept as output. Its first line is the reason.")
    attempt: int | None = Field(None, ge=1, description="Refuse it if another attempt is open.")


class KeyedReport(Report):
    run: UUID = Field(description="The run's key, which the call had as Idempotency-Key.")
