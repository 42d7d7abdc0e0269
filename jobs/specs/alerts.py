"""A valid channel and a valid rule, defined once for the browser, the admin, the API and files."""

from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, SecretStr, field_validator, model_validator

from jobs.exceptions import Problem
from jobs.models import AlertRule, Channel
from jobs.models.alert import Kind
from jobs.models.stored import fault_in, read_stored
from jobs.schedules.durations import SecondOrMore
from jobs.specs.names import Name, check_name, split_job
from jobs.specs.strict import Strict, refuse

Occasion = Literal["failed", "recovered", "lost", "missed", "node_dead", "takeover"]
Occasions = Annotated[
    list[Occasion], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]
OF_JOBS = [Kind.FAILED, Kind.RECOVERED, Kind.LOST, Kind.MISSED]
OF_THE_CLUSTER = [Kind.NODE_DEAD, Kind.TAKEOVER]
THRESHOLDS = ("failures_in_a_row", "running_for", "no_success_for")


class ChannelSpec(Strict):
    model_config = ConfigDict(hide_input_in_errors=True)

    name: Name
    url: SecretStr | None = Field(
        None, exclude=True, description="An Apprise URL. Never shown; left out, it is unchanged."
    )
    secret: Name | None = Field(None, description="Or the name of a secret that holds the URL.")
    at_most_every: SecondOrMore = Field(
        timedelta(minutes=1), description="What happens in between goes into one message."
    )
    ping_every: SecondOrMore | None = Field(
        None, description="Makes it an outside monitor: its http(s) URL is fetched this often."
    )

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if self.url and self.secret:
            refuse(Problem(("secret",), "give an address or a secret, not both"))
        return self

    @classmethod
    def of(cls, channel: Channel) -> Self:
        return cls(
            name=channel.name,
            secret=channel.shared_secret,
            at_most_every=channel.at_most_every,
            ping_every=channel.ping_every,
        )


class RuleSpec(Strict):
    name: Name
    channel: Name = Field(description="Where its alerts go.")
    job: str | None = Field(None, description="Only this job, as group/name.")
    group: Name | None = Field(None, description="Only this group. With neither: everything.")
    when: Occasions = Field([], description="With no limit either: all that apply.")
    failures_in_a_row: int | None = Field(
        None, ge=1, le=1_000_000, description="Once, when this many slots have failed in a row."
    )
    running_for: SecondOrMore | None = Field(None, description="A run has gone on for this long.")
    no_success_for: SecondOrMore | None = Field(
        None, description="A job has not succeeded for this long."
    )

    @field_validator("job")
    @classmethod
    def _in_full(cls, job: str | None) -> str | None:
        return None if job is None else "/".join(map(check_name, split_job(job)))

    @model_validator(mode="after")
    def _has_one_scope(self) -> Self:
        if self.job and self.group:
            refuse(Problem(("group",), "give job or group, not both"))
        if (self.job or self.group) and set(self.when) & set(OF_THE_CLUSTER):
            refuse(Problem(("when",), "node_dead and takeover need a rule with no job or group"))
        return self

    @property
    def occasions(self) -> list[str]:
        usual = OF_JOBS if self.job or self.group else OF_JOBS + OF_THE_CLUSTER
        if self.when or any(getattr(self, limit) for limit in THRESHOLDS):
            unknown = [kind for kind in self.when if kind not in usual]  # Only if it is stored.
            return [kind.value for kind in usual if kind in self.when] + unknown
        return [kind.value for kind in usual]

    @property
    def definition(self) -> dict[str, Any]:
        return self.written() | ({"when": self.occasions} if self.occasions else {})

    @classmethod
    def of(cls, rule: AlertRule) -> "RuleSpec":
        """Unchecked, so that a rule with a fault can still be listed, exported and replaced."""
        return cls.model_construct(**_fields_of(rule))

    @classmethod
    def fault_of(cls, rule: AlertRule) -> str:
        return fault_in(
            lambda: read_stored(cls.model_validate, _fields_of(rule), f"the alert {rule}")
        )


def _fields_of(rule: AlertRule) -> dict[str, Any]:
    return {
        "name": rule.name,
        "channel": rule.channel.name,
        "job": str(rule.job) if rule.job else None,
        "group": rule.group or None,
        **{key: getattr(rule, key) for key in ("when", *THRESHOLDS)},
    }
