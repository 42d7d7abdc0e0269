"""The two messages that services send to Trendyol's scheduler-service."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from hashlib import blake2b
from typing import Annotated, Any, Literal
from uuid import UUID

from django.conf import settings
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from jobs.actions.http import Method
from jobs.actions.placeholders import OPENING
from jobs.actions.remote_method import AGENT, TASK_ID
from jobs.exceptions import Invalid, Problem, suggestion
from jobs.schedules.instants import parse_instant
from jobs.specs.task import KeyedReport, TaskSpec

GROUP = "trendyol"
CORRELATION = "x-correlationId"
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# What the sender calls a task's fields, for the causes of refusals.
SENDERS_NAMES = {"at": "startDate", "expires_at": "expireDate", "headers": CORRELATION}


def _date(value: object) -> datetime:
    if type(value) in (int, float) or (isinstance(value, str) and value.isdecimal()):
        try:
            value = EPOCH + timedelta(milliseconds=float(str(value)))
        except OverflowError:
            raise ValueError("is too far off to be milliseconds since 1970") from None
    return parse_instant(value, "UTC")


Date = Annotated[datetime, BeforeValidator(_date)]


class TrendyolMessage(BaseModel):
    """Unknown fields are ignored, as scheduler-service ignores them."""

    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True)


class FutureJob(TrendyolMessage):
    future_job_scheduling_type: Literal["SINGLE", "MULTIPLE"]
    start_date: Date
    expire_date: Date | None = None
    name: str = Field(min_length=1)
    application: str
    path: str
    method: Method
    payload: str | None = None
    url: str | None = None

    def instruction(self, headers: Mapping[str, Any]) -> TaskSpec:
        params: dict[str, str] = {}

        def literal(name: str, text: str) -> str:
            """Text that only looks like a placeholder goes in a param, where none is filled in."""
            if OPENING not in text:
                return text
            params[name] = text
            return f"{OPENING} params.{name} }}}}"

        given = headers.get(CORRELATION)
        sent = {CORRELATION: literal("id", str(given)) if given else TASK_ID, "x-agentname": AGENT}
        call = {"method": self.method, "url": self._address(), "headers": sent}
        if self.payload is not None:
            call["body"], sent["Content-Type"] = (
                literal("payload", self.payload),
                "application/json",
            )
        task = {"at": self.start_date, "expires_at": self.expire_date, "name": self.name[:200]}
        try:
            return TaskSpec.parse(
                task | {"group": GROUP, "key": self._key(), "http": call, "params": params}
            )
        except Invalid as invalid:
            raise Invalid(map(_in_senders_words, invalid.problems)) from None

    def _address(self) -> str:
        known = settings.AMQP.applications
        if not (base := self.url or known.get(self.application)):
            message = f"TICKWELL_TRENDYOL_APPLICATIONS has no URL for {self.application!r}"
            raise Invalid(
                [Problem(("application",), message + suggestion(self.application, known))]
            )
        # Always a slash between them, or a path could go on to name another host.
        path = self.path and f"/{self.path.removeprefix('/')}"
        return f"{base.rstrip('/')}{path}".replace(OPENING, "$%7B%7B")

    def _key(self) -> str | None:
        if self.future_job_scheduling_type == "MULTIPLE":
            return None
        # A SINGLE job replaces one that agrees in all of these, so they make its key.
        identity = (self.name, self.application, self.path, self.method, self.payload)
        return f"single-{blake2b(ascii(identity).encode(), digest_size=16).hexdigest()}"


def _in_senders_words(problem: Problem) -> Problem:
    place = problem.place[1:2] if problem.place[:1] == ("http",) else problem.place
    message = problem.message.replace("the time to run it", "startDate")
    return Problem(tuple(SENDERS_NAMES.get(str(part), part) for part in place), message)


class JobResult(TrendyolMessage):
    task_id: UUID
    success: bool
    message: str | None = None

    def instruction(self, headers: Mapping[str, Any]) -> KeyedReport:
        return KeyedReport(run=self.task_id, success=self.success, message=self.message)


FORMATS: dict[str, type[FutureJob | JobResult]] = {
    "trendyol.scheduler.future.job": FutureJob,
    "trendyol.scheduledJob.result": JobResult,
}
