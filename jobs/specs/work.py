"""What a job, a step and a task share: an action, and how its runs are stopped and retried."""

from collections.abc import Iterator
from datetime import timedelta
from functools import cached_property
from typing import Annotated, Any, ClassVar, get_args

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from jobs.actions.base import Action
from jobs.actions.http import HttpAction
from jobs.actions.message import MessageAction
from jobs.actions.placeholders import Reference, mistakes_in, references_in
from jobs.actions.python import PythonAction
from jobs.actions.remote_method import RemoteMethodAction
from jobs.actions.shell import ShellAction
from jobs.exceptions import Place, Problem
from jobs.schedules import Duration
from jobs.specs.codes import FailureCodes, includes
from jobs.specs.names import DEFAULT_GROUP, Name
from jobs.specs.strict import Strict
from jobs.specs.values import Params


def _leaves_time_to_run(timeout: timedelta) -> timedelta:
    if not timeout:
        raise ValueError("must be longer than 0; leave it out for the default")
    return timeout


Timeout = Annotated[Duration, AfterValidator(_leaves_time_to_run)]
Retries = Annotated[int, Field(ge=0, le=1000)]
Priority = Annotated[int, Field(ge=-32_000, le=32_000)]
RETRY_ON = "What to retry: statuses such as 429 or 5xx, exit codes, timed_out, unreachable, lost."
RESULT_TIMEOUT = timedelta(hours=1)
Names = Annotated[list[Name], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)]


class Actions(Strict):
    """A field for each kind of action, of which one is given."""

    noun: ClassVar[str] = "job"

    http: HttpAction | None = None
    shell: ShellAction | None = None
    python: PythonAction | None = None
    remote_method: RemoteMethodAction | None = None
    message: MessageAction | None = None

    @cached_property
    def kind(self) -> str:
        return next(kind for kind in ACTION_KINDS if getattr(self, kind))

    @cached_property
    def action(self) -> Action:
        action: Action = getattr(self, self.kind)
        return action

    @property
    def actions(self) -> list[tuple[Place, Action]]:
        """Each with its place in the definition. Only a job with steps has several."""
        return [((self.kind,), self.action)]

    @property
    def secrets(self) -> frozenset[str]:
        return frozenset().union(*(action.secrets for _, action in self.actions))

    @property
    def connections(self) -> set[str]:
        return {name for _, action in self.actions if (name := action.connection_name)}

    @property
    def apps(self) -> set[str]:
        return {name for _, action in self.actions if (name := action.app_name)}

    @property
    def runs_code(self) -> bool:
        return any(action.runs_code for _, action in self.actions)

    @property
    def is_admins(self) -> bool:
        """Only an admin may save it."""
        return self.runs_code or bool(self.secrets)

    def references(self) -> Iterator[tuple[Place, Reference]]:
        for place, action in self.actions:
            for inside, text in action.placeholders:
                yield from (((*place, *inside), each) for each in references_in(text))

    def action_problems(self, awaits_result: bool, otherwise: str = "") -> Iterator[Problem]:
        given = [kind for kind in ACTION_KINDS if getattr(self, kind)]
        if not given:
            yield Problem(
                (), f"needs an action: one of {', '.join(ACTION_KINDS)} {otherwise}".strip()
            )
        elif len(given) > 1:
            yield Problem(
                (given[1],), f"a {self.noun} has one action, and this one has {given[0]} too"
            )
        else:
            for place, template in self.action.placeholders:
                yield from (Problem((self.kind, *place), text) for text in mistakes_in(template))
            if awaits_result and self.action.runs_code:
                yield Problem(("await_result",), f"is for calls and messages, not for {self.kind}")


ACTION_KINDS: dict[str, type[Action]] = {
    name: get_args(field.annotation)[0] for name, field in Actions.model_fields.items()
}


class Named(Strict):
    name: Name
    group: Name = Field(DEFAULT_GROUP, description="Jobs in a group can be paused together.")

    @cached_property
    def key(self) -> str:
        return f"{self.group}/{self.name}"


class Work(Actions, Named):
    """The part of a job that a node needs in order to run it."""

    params: Params = Field({}, description="Values for ${{ params.name }} placeholders.")
    timeout: Timeout | None = Field(
        None, description="The run is stopped after this. Default: 5m for calls, else none."
    )
    kill_after: Duration = Field(
        timedelta(seconds=10), description="How long a stopped process has before it is killed."
    )
    await_result: bool = Field(
        False, description="The reply only starts the work, and a reported result ends the run."
    )
    stop_if_isolated: bool = Field(
        False, description="Stop the run if its node loses the database, so it never overlaps."
    )

    @cached_property
    def time_limit(self) -> timedelta | None:
        return self.timeout or (
            RESULT_TIMEOUT if self.await_result else self.action.default_timeout
        )


class ClaimedWork(Work):
    """With what Tickwell adds for the node. A job that uses none of this is stored without it."""

    params: Params = Field(default_factory=dict)  # To copy a default takes longer.
    step: str | None = None
    reads: tuple[str, ...] = ()  # As `Job.reads`.
    needs_outputs: bool = False
    # For a step, these two are its job's `is_confidential` and `is_admins`.
    seals_outputs: bool = False
    job_is_admins: bool = False


class RetryPolicy(Strict):
    """Whether a run that did not succeed gets another attempt."""

    recover: bool = Field(False, description="Start the run again if its node dies.")
    retries: Retries = Field(0, description="More attempts after a failure.")
    retry_delay: Duration = Field(
        timedelta(seconds=10), description="The wait before the first retry. It doubles each time."
    )
    retry_on: FailureCodes = Field([], description=f"{RETRY_ON} Default: any failure.")

    def retries_after(self, state: str, code: int | None, was_unreachable: bool) -> bool:
        if not self.retry_on or state in self.retry_on:
            return True
        is_unreachable = was_unreachable and "unreachable" in self.retry_on
        return is_unreachable or (state == "failed" and includes(self.retry_on, code))

    @classmethod
    def stored_in(cls, definition: dict[str, Any]) -> "RetryPolicy":
        """A run must be able to end even if the rest of its definition can't be read."""
        try:
            return cls.model_validate(
                {k: v for k, v in definition.items() if k in cls.model_fields}
            )
        except ValidationError:
            return cls()
