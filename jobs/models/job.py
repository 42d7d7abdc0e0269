"""What runs and when. Only `jobs.operations` and `jobs.engine` write these."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from typing import get_args

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Exists, OuterRef, Q, Value
from django.db.models.fields.json import KT
from django.db.models.functions import Concat, Lower, Now
from django.dispatch import Signal

from jobs.actions.base import Lane
from jobs.exceptions import Unreadable
from jobs.models.calendar import Calendar, Calendars
from jobs.models.stored import HasSpec, fault_in, read_stored, secrets_named_in
from jobs.schedules import (
    ClockTrigger,
    Timetable,
    TriggerSpec,
    parse_duration,
    parse_trigger,
)
from jobs.schedules.timetable import jitter_offset
from jobs.specs.job import JobSpec, Overlap

EXISTS = Q(deleted_at=None, carrier=False)
# Of triggers: a one-off whose time has passed, and that was given no run to start.
NEVER_RAN = Q(definition__has_key="at", active=True, next_at=None, planned=0)
AWAITS_PAUSE_ROW = Q(active=False, pause_has_row=False, error="")


def _choices(words: Iterable[str]) -> list[tuple[str, str]]:
    """Choices for a field. Without them, the admin's filter reads every row to find the values."""
    return [(str(word), word.capitalize()) for word in words]


class Routing(models.Model):
    """What decides who may start a run. A run has its job's copy, so a claim needs no join."""

    lane = models.TextField(choices=_choices(Lane))
    exclusive = models.BooleanField(default=True)
    pool = models.TextField(blank=True)
    priority = models.SmallIntegerField(default=5)
    nodes = ArrayField(models.TextField(), default=list, blank=True)
    labels = ArrayField(models.TextField(), default=list, blank=True)

    class Meta:
        abstract = True


class ExistingJobs(models.Manager["Job"]):
    """Leaves out deleted jobs, and the hidden carriers under which tasks run."""

    def get_queryset(self) -> models.QuerySet["Job"]:
        return super().get_queryset().filter(EXISTS)


class Job(HasSpec, Routing):
    group = models.TextField()
    name = models.TextField()
    definition = models.JSONField(help_text="As a job file has it. The rest follows from this.")
    work = models.TextField(help_text="The part of the definition that a node reads.")
    words = models.GeneratedField(
        expression=Lower(
            Concat(
                "group",
                Value("/"),
                "name",
                Value(" "),
                KT("definition__description"),
                output_field=models.TextField(),
            )
        ),
        output_field=models.TextField(),
        db_persist=True,
        help_text="What a search reads.",
    )
    # What the job calls or runs, for a search. Who may not see its credentials searches the second.
    summary = models.TextField(null=True, editable=False)  # noqa: DJ001
    masked_summary = models.TextField(null=True, editable=False)  # noqa: DJ001
    reads = ArrayField(
        models.TextField(),
        null=True,
        editable=False,
        help_text="The values of other runs that it refers to, such as last.cursor.",
    )
    needs_outputs = models.BooleanField(
        default=False, db_default=False, help_text="It or a follower refers to its outputs."
    )
    overlap = models.TextField(default="queue", choices=_choices(get_args(Overlap)))
    paused = models.BooleanField(default=False)
    paused_by = models.TextField(blank=True, default="", db_default="")
    held = models.BooleanField(default=False, help_text="Paused, or its group or the cluster is.")
    failures = models.PositiveIntegerField(default=0, help_text="Slots that failed in a row.")
    failing_since = models.DateTimeField(null=True, blank=True, help_text="The first of those.")
    file = models.TextField(  # noqa: DJ001
        null=True,
        editable=False,
        help_text="The job file that it was last applied from. Empty: one with no name.",
    )
    version = models.PositiveIntegerField(default=0)
    updated_at = models.DateTimeField(db_default=Now())
    carrier = models.BooleanField(
        default=False, db_default=False, help_text="It only stands for a group's own tasks."
    )
    # A deleted job stays to name its history, which a new job of the same name continues.
    deleted_at = models.DateTimeField(null=True, blank=True)

    objects = ExistingJobs()
    with_deleted = models.Manager["Job"]()

    class Meta:
        ordering = ("group", "name")
        constraints = (models.UniqueConstraint(fields=("group", "name"), name="job_name"),)
        indexes = (
            # Counting the jobs, and naming their groups.
            models.Index(fields=("group",), condition=EXISTS, name="job_in_group"),
            # The count in every page's title.
            models.Index(fields=("id",), condition=Q(failures__gt=0), name="job_failing"),
            # Each edit, which works out whose outputs are read.
            models.Index(fields=("id",), condition=Q(reads__isnull=False), name="job_reading"),
            models.Index(fields=("id",), condition=Q(needs_outputs=True), name="job_read"),
        )

    def __str__(self) -> str:
        return f"{self.group}/{self.name}"

    @property
    def is_paused(self) -> bool:
        """As `is_paused()`. For many jobs, prefetch their triggers."""
        return self.held or {trigger.paused for trigger in self.triggers.all()} == {True}

    @property
    def file_warning(self) -> str:
        """For whoever has changed it in another way than by its file."""
        if self.file is None:
            return ""
        file = self.file or "its job file"
        return f"the next apply will undo whatever in {self} differs from {file}"

    @cached_property
    def spec(self) -> JobSpec:
        return read_stored(JobSpec.model_validate, self.definition, f"the job {self}")

    @property
    def secrets(self) -> frozenset[str]:
        return secrets_named_in(self.definition) if self.fault else self.spec.secrets


class Trigger(HasSpec, models.Model):
    """A line of descent: an edit gives the row to the trigger's successor."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="triggers")
    position = models.PositiveSmallIntegerField()
    definition = models.JSONField()
    calendar = models.ForeignKey(Calendar, models.PROTECT, null=True, blank=True)
    follows = models.ForeignKey(
        Job, models.PROTECT, null=True, blank=True, related_name="followers"
    )
    paused = models.BooleanField(default=False)
    paused_by = models.TextField(blank=True, default="", db_default="")
    active = models.BooleanField(default=False, help_text="Neither it nor its job is paused.")
    pause_reason = models.TextField(blank=True, default="", db_default="")
    paused_from = models.DateTimeField(null=True, blank=True, help_text="The first slot it skips.")
    pause_has_row = models.BooleanField(default=False, db_default=False)
    anchor = models.DateTimeField(help_text="Where an interval's grid starts.")
    next_at = models.DateTimeField(null=True, blank=True, help_text="The first unplanned slot.")
    planned = models.PositiveBigIntegerField(default=0, help_text="Counts towards max_runs.")
    error = models.TextField(blank=True, help_text="Why its next slot can't be computed.")
    edited_at = models.DateTimeField(
        null=True, blank=True, help_text="Earlier slots came from another definition or calendar."
    )
    accounted_until = models.DateTimeField(
        null=True, blank=True, help_text="Nominal instants up to this were dealt with by then."
    )
    # Slots' ids are made from the anchor and the offset that it began with. Null: they still hold.
    first_anchor = models.DateTimeField(null=True, blank=True)
    first_offset = models.DurationField(null=True, blank=True)

    class Meta:
        ordering = ("job_id", "position")
        indexes = (
            # The planner, and the jobs that run next.
            models.Index(fields=("next_at", "job"), name="trigger_due"),
            # The overview's list of triggers that have an error.
            models.Index(fields=("id",), condition=~Q(error=""), name="trigger_broken"),
            # The overview's list of one-offs that were missed.
            models.Index(fields=("id",), condition=NEVER_RAN, name="trigger_never_ran"),
            # Counting the jobs whose triggers are all paused.
            models.Index(fields=("job",), condition=Q(paused=True), name="trigger_paused"),
            # The leader, which writes a pause's row once its first slot has passed.
            models.Index(
                fields=("paused_from",), condition=AWAITS_PAUSE_ROW, name="trigger_pause_row"
            ),
        )

    def __str__(self) -> str:
        return "A trigger that can't be read" if self.fault else self.spec.sentence()

    @cached_property
    def spec(self) -> TriggerSpec:
        return read_stored(parse_trigger, self.definition, "the trigger")

    @property
    def offset(self) -> timedelta:
        """Its jitter's delay. An edit needs it even if the rest of the definition can't be read."""
        with suppress(ValueError, ZeroDivisionError):
            if "jitter" in self.definition:
                return jitter_offset(parse_duration(str(self.definition["jitter"])), self.pk)
        return timedelta()

    def accounted_for(self, otherwise: datetime) -> datetime:
        """`accounted_until` as a time at which a slot is due, with the present jitter."""
        return self.accounted_until + self.offset if self.accounted_until else otherwise

    @property
    def runs_left(self) -> int | None:
        limit = self.spec.max_runs
        return None if limit is None else max(0, limit - self.planned)

    def timetable(self, calendars: Calendars, backwards: bool = False) -> Timetable | None:
        spec = self.spec
        if not isinstance(spec, ClockTrigger):
            return None
        if spec.calendar and spec.calendar not in calendars:
            raise Unreadable(f"the trigger's calendar {spec.calendar} is missing")
        calendar = calendars[spec.calendar] if spec.calendar else None
        return Timetable(spec, self.anchor, calendar, seed=self.pk, backwards=backwards)

    def fault_with(self, calendars: Calendars) -> str:
        """Why it or its calendar can't be read, if so."""
        return fault_in(lambda: self.timetable(calendars))

    def allows(self, instant: datetime) -> bool:
        """Whether an `after` or `delay` trigger may fire then. A timetable checks this itself."""
        starts, ends = self.spec.starts_at or instant, self.spec.ends_at or instant
        return self.active and self.runs_left != 0 and starts <= instant <= ends


def has_only_paused_triggers() -> Q:
    """A condition on jobs. Such a job counts as paused, though it holds no task or retry back."""
    others = Trigger.objects.filter(job=OuterRef("job"), paused=False)
    return Q(pk__in=Trigger.objects.filter(~Exists(others), paused=True).values("job"))


def is_paused() -> Q:
    """A condition on jobs: those that are shown and counted as paused."""
    return Q(held=True) | has_only_paused_triggers()


class Pause(models.Model):
    """Holds every job of a group, present or future; with no group, of the whole cluster."""

    group = models.TextField(unique=True, blank=True)
    since = models.DateTimeField(db_default=Now())
    by = models.TextField()
    restored_at = models.DateTimeField(
        null=True, blank=True, help_text="When the database was found to be a copy."
    )

    def __str__(self) -> str:
        return f"the group {self.group}" if self.group else "the cluster"


# Sent with `pause`, `paused` and `by`, in the transaction that makes or removes a Pause.
pause_changed = Signal()
