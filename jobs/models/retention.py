"""How much history is kept. It is stored, so that it can't depend on which node leads."""

from datetime import timedelta
from functools import cached_property
from typing import Self

from django.db import models
from django.db.models import Q
from pydantic import Field, field_validator, model_validator

from jobs.exceptions import Problem
from jobs.models.stored import HasSpec, read_stored
from jobs.schedules import Duration, spell_duration
from jobs.specs.strict import Strict, refuse

MOST_RUNS_KEPT = 1_000_000  # The pruner counts this far back through a job in one statement.


class RetentionSpec(Strict):
    max_age: Duration = Field(timedelta(days=30), description="Older runs are removed.")
    max_runs: int = Field(10_000, ge=1, le=MOST_RUNS_KEPT, description="The most runs of each job.")
    failures_max_age: Duration = Field(
        timedelta(days=90), description="Failed, lost, missed and retried runs stay this long."
    )
    max_failures: int = Field(
        10_000,
        ge=0,
        le=MOST_RUNS_KEPT,
        description="The most such runs of a job past the other limits.",
    )
    keep_latest: int = Field(
        20, ge=1, le=MOST_RUNS_KEPT, description="This many runs of each job stay, however old."
    )

    @field_validator("max_age", "failures_max_age")
    @classmethod
    def _is_sensible(cls, age: timedelta) -> timedelta:
        # The minimum catches `6m`, which is six minutes: whoever meant months would lose the
        # history.
        if not timedelta(hours=1) <= age <= timedelta(days=36_500):
            raise ValueError("must be from 1h to 36500d")
        return age

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.failures_max_age < self.max_age:
            message = f"must be at least max_age, which is {spell_duration(self.max_age)}"
            refuse(Problem(("failures_max_age",), message))
        if self.max_runs < self.keep_latest:
            message = f"must be at least keep_latest, which is {self.keep_latest}"
            refuse(Problem(("max_runs",), message))
        return self

    def sentence(self) -> str:
        return (
            f"Runs are kept for {spell_duration(self.max_age)}, up to {self.max_runs:,} a job, and "
            f"failures for {spell_duration(self.failures_max_age)}. Each job's latest "
            f"{self.keep_latest:,} always stay."
        )


class Retention(HasSpec, models.Model):
    """One row, or none while the defaults hold."""

    definition = models.JSONField(default=dict, blank=True)

    class Meta:
        verbose_name_plural = "retention"
        constraints = (models.CheckConstraint(condition=Q(id=1), name="retention_is_one_row"),)

    def __str__(self) -> str:
        return self.fault or self.spec.sentence()

    @cached_property
    def spec(self) -> RetentionSpec:
        return read_stored(RetentionSpec.model_validate, self.definition, "the retention")

    @classmethod
    def stored(cls) -> "Retention":
        return cls.objects.first() or cls()

    @classmethod
    def current(cls) -> RetentionSpec:
        return cls.stored().spec
