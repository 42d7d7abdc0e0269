"""Something to do once, later. It gets a run only when its time is near, so a million are cheap."""

from functools import cached_property

from django.db import models
from django.db.models import Q
from django.db.models.functions import Coalesce, Now

from jobs.models.job import Job
from jobs.models.stored import HasSpec, read_stored, secrets_named_in
from jobs.specs.job import JobSpec

# A later task has its key, but did not cancel it.
GAVE_UP_KEY = Q(holds_key=False) & ~Q(outcome="cancelled")
BAD_OUTCOMES = ("failed", "timed_out", "lost", "expired")


class Task(HasSpec, models.Model):
    slot = models.UUIDField(help_text="Of its runs, and so their Idempotency-Key.")
    job = models.ForeignKey(
        Job,
        models.DO_NOTHING,
        db_constraint=False,
        db_index=False,
        related_name="tasks",
        help_text="The job to run; for a task with an action of its own, its group's carrier.",
    )
    group = models.TextField()
    key = models.TextField()
    holds_key = models.BooleanField(default=True, help_text="No later task has its key.")
    name = models.TextField(blank=True)
    definition = models.JSONField(help_text="What it lays over its job's definition.")
    work = models.JSONField(help_text="The part of that which a node reads.")
    params = models.JSONField(null=True, blank=True)
    lane = models.TextField(blank=True, help_text="Of its own action.")
    at = models.DateTimeField()
    expires_at = models.DateTimeField(null=True, blank=True)
    planned = models.BooleanField(default=False, help_text="It has a run, or will never have one.")
    outcome = models.TextField(blank=True, help_text="The state of its last attempt, once known.")
    reason = models.TextField(blank=True)
    ended_at = models.DateTimeField(null=True, blank=True, help_text="When its run gave that.")
    # Plain ids, because either task may be pruned before the other.
    replaces = models.BigIntegerField(null=True, blank=True, help_text="The task it cancelled.")
    replaced_by = models.BigIntegerField(null=True, blank=True)
    created_at = models.DateTimeField(db_default=Now())
    created_by = models.TextField()
    traceparent = models.TextField(  # noqa: DJ001
        null=True, blank=True, help_text="The span of the request that made it."
    )

    repeated = False  # Not stored: the request that gave it had been made before.

    class Meta:
        constraints = (
            models.UniqueConstraint(
                fields=("key", "group"), condition=Q(holds_key=True), name="task_key"
            ),
        )
        indexes = (
            # The planner.
            models.Index(fields=("at",), condition=Q(planned=False), name="task_due"),
            # The list of tasks, by outcome; pruning.
            models.Index(fields=("outcome", "at", "id"), name="task_by_outcome"),
            # The same list for one group, which may have few among a million.
            models.Index(fields=("group", "outcome", "at", "id"), name="task_by_group"),
            # A late repeat of a task that has run.
            models.Index(fields=("key", "at"), condition=GAVE_UP_KEY, name="task_former_key"),
            # The overview. A node of version 0.1.0 does not write `ended_at`.
            models.Index(
                "outcome",
                "group",
                Coalesce("ended_at", "at"),
                condition=Q(outcome__in=BAD_OUTCOMES),
                name="task_ended_badly",
            ),
        )

    def __str__(self) -> str:
        return f"{self.group}/{self.key}"

    @property
    def label(self) -> str:
        """Its name, or else its key unless that was generated, which would tell people nothing."""
        return self.name or (f"#{self.pk}" if self.key == str(self.slot) else self.key)

    @property
    def ended_as(self) -> str:
        """Its outcome for people, who would not call a task that was replaced cancelled."""
        return "replaced" if self.replaced_by and self.outcome == "cancelled" else self.outcome

    @property
    def title(self) -> str:
        return f"{self.group}/{self.label}"

    @cached_property
    def spec(self) -> JobSpec:
        subject = f"the task {self.title}" if self.job.carrier else f"the job {self.job}"
        return read_stored(JobSpec.model_validate, self.job.definition | self.definition, subject)

    @property
    def secrets(self) -> frozenset[str]:
        whole = self.job.definition | self.definition
        return secrets_named_in(whole) if self.fault else self.spec.secrets
