"""The history: a row for each attempt at a slot.

waiting ──▶ running ──▶ succeeded, failed, timed_out, cancelled, lost
   │                                                               │
   └──▶ skipped, missed, expired, cancelled          running ◀─────┘ its node came back

A workflow's steps and items are runs too, its children. A child has no `scheduled_for`, so whatever
goes by that time passes it over: the lists, overlap, failures in a row and the retention.
"""

from datetime import datetime
from typing import cast

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Case, F, Q, When
from django.db.models.functions import Now

from jobs.actions.base import Lane
from jobs.models.job import Job, Routing, Trigger
from jobs.models.task import Task
from jobs.specs.job import JobSpec
from jobs.specs.work import RetryPolicy


class State(models.TextChoices):
    WAITING = "waiting"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    TIMED_OUT = "timed_out", "Timed out"
    CANCELLED = "cancelled"
    LOST = "lost"
    SKIPPED = "skipped"
    MISSED = "missed"
    EXPIRED = "expired"


LIVE = (State.WAITING, State.RUNNING)
FAILURES = (State.FAILED, State.TIMED_OUT, State.LOST)


class Cause(models.TextChoices):
    """Why this attempt exists. Only `clock` is ever skipped for overlap, or misfires."""

    CLOCK = "clock", "Schedule"
    CATCH_UP = "catch_up", "Catch-up"
    DELAY = "delay", "Fixed delay"
    FOLLOWER = "follower", "After another job"
    WEBHOOK = "webhook"
    MANUAL = "manual", "On request"
    BACKFILL = "backfill"
    TASK = "task", "Future task"
    RETRY = "retry"
    RECOVERY = "recovery"
    STEP = "step", "Step of a workflow"


# These go one after another even if the job allows overlap.
IN_ORDER = (Cause.CATCH_UP, Cause.BACKFILL)
# A pause keeps runs with these causes waiting. It removes or skips scheduled slots, and lets a
# manual run start.
HELD_BY_PAUSE = (
    Cause.FOLLOWER,
    Cause.WEBHOOK,
    Cause.BACKFILL,
    Cause.TASK,
    Cause.RETRY,
    Cause.RECOVERY,
)

IS_READY = Q(state=State.WAITING, held=False)
IS_RUNNING = Q(state=State.RUNNING)
# A follower has its leader's time, so one of a backfill or of a late retry is for an old slot too.
FAILED_BACKFILL = Q(cause__in=(Cause.BACKFILL, Cause.FOLLOWER), state__in=FAILURES)
IS_A_CHILD = Q(parent__isnull=False)
# For a search from a job's latest run backwards, where an index has its children first.
HAS_A_TIME = Q(scheduled_for__isnull=False)


class Runs(models.Manager["Run"]):
    def get_queryset(self) -> models.QuerySet["Run"]:
        return super().get_queryset().defer("work", "inputs", "outputs")  # They can be large.


class Run(Routing):
    slot = models.UUIDField(help_text="The same for every attempt: the Idempotency-Key.")
    attempt = models.PositiveSmallIntegerField(default=1)
    # No constraints: a run outlives its trigger, and jobs are never removed.
    job = models.ForeignKey(
        Job, models.DO_NOTHING, db_constraint=False, db_index=False, related_name="runs"
    )
    trigger = models.ForeignKey(
        Trigger, models.DO_NOTHING, db_constraint=False, db_index=False, null=True, blank=True
    )
    task = models.ForeignKey(
        Task, models.DO_NOTHING, db_constraint=False, db_index=False, null=True, blank=True
    )
    parent = models.ForeignKey(
        "self",
        models.DO_NOTHING,
        db_constraint=False,
        db_index=False,
        null=True,
        blank=True,
        related_name="children",
    )
    step = models.TextField(  # noqa: DJ001
        null=True, blank=True, help_text="A child's step, or the one that a retry starts from."
    )
    position = models.IntegerField(null=True, blank=True, help_text="Of its item, from 0.")
    item = models.TextField(null=True, blank=True, help_text="As JSON, and masked.")  # noqa: DJ001
    cause = models.TextField(choices=Cause)
    origin = models.TextField(blank=True, help_text="Who asked for it, or the run it follows.")
    recoveries = models.PositiveSmallIntegerField(default=0)
    params = models.JSONField(null=True, blank=True, help_text="These go on top of the job's.")
    traceparent = models.TextField(  # noqa: DJ001
        null=True, blank=True, help_text="The span that it continues: a request's or a workflow's."
    )

    state = models.TextField(choices=State, default=State.WAITING)
    reason = models.TextField(blank=True)
    held = models.BooleanField(default=False, help_text="It waits for its job to be resumed.")
    parked = models.BooleanField(
        default=False, db_default=False, help_text="It is far back in its job's line."
    )
    stop_request = models.TextField(blank=True, help_text="Why its node is asked to stop it.")

    # Typed as never None, since all that reads it has left the children out.
    scheduled_for = cast(
        "models.DateTimeField[datetime, datetime]", models.DateTimeField(null=True, blank=True)
    )
    timezone = models.TextField(default="UTC")
    count = models.PositiveBigIntegerField(default=1, help_text="The slots this row stands for.")
    last_slot = models.DateTimeField(null=True, blank=True, help_text="The end of a stretch.")
    due_at = models.DateTimeField(help_text="It does not start before this.")
    misfire_at = models.DateTimeField(null=True, blank=True, help_text="Nor after this.")
    ticket = models.SmallIntegerField(default=0, help_text="Picks the node that is preferred.")
    pinned_to = models.TextField(blank=True, help_text="It must run on the node of this name.")

    owner = models.BigIntegerField(null=True, blank=True, help_text="That start of the node.")
    node = models.TextField(blank=True)
    reservation = models.BigIntegerField(
        null=True, blank=True, help_text="Its claim. It has started once a mark of that lists it."
    )
    version = models.IntegerField(
        null=True, blank=True, help_text="Of its job, as it started. A child's is its parent's."
    )
    awaits_until = models.DateTimeField(
        null=True, blank=True, help_text="It has no owner, and waits for a reported result."
    )
    started_at = models.DateTimeField(null=True, blank=True)
    finished_at = models.DateTimeField(null=True, blank=True)
    command = models.TextField(blank=True, help_text="The request, command or function.")
    code = models.SmallIntegerField(null=True, blank=True, help_text="HTTP status or exit code.")
    output = models.TextField(blank=True)

    work = models.TextField(null=True, editable=False, help_text="A child's own.")  # noqa: DJ001
    # Both are packed `Values`, and may be encrypted.
    inputs = models.TextField(null=True, editable=False)  # noqa: DJ001
    outputs = models.TextField(null=True, editable=False)  # noqa: DJ001

    objects = Runs()

    class Meta:
        # A claim writes to every index that holds running rows: think twice before adding one.
        constraints = (
            models.UniqueConstraint(fields=("slot", "attempt"), name="run_once"),
            # Row locks can't stop two nodes from taking two runs of one job; this does. It holds
            # every running row, so it also serves the reaper and each node's list of its runs.
            models.UniqueConstraint(
                F("job"),
                Case(
                    When(exclusive=True, then=0),
                    default=F("id"),
                    output_field=models.BigIntegerField(),
                ),
                condition=IS_RUNNING,
                name="run_no_overlap",
            ),
            models.CheckConstraint(
                condition=Q(state=State.WAITING, owner=None, started_at=None, finished_at=None)
                | Q(
                    IS_RUNNING,
                    Q(owner__isnull=False) | Q(awaits_until__isnull=False),
                    started_at__isnull=False,
                    finished_at=None,
                )
                | Q(state__in=State.values[2:], finished_at__isnull=False),
                name="run_state_is_possible",
            ),
        )
        indexes = (
            # The claim and the agenda. No queue's runs lie among another's.
            models.Index(
                fields=("lane", "pool", "-priority", "due_at"),
                condition=IS_READY & Q(parked=False),
                name="run_claimable",
            ),
            # Whether a burst is due, what is overdue, and which jobs run next.
            models.Index(fields=("lane", "due_at", "job"), condition=IS_READY, name="run_agenda"),
            # Finding a job's oldest waiting run, and removing its planned runs on an edit.
            models.Index(
                fields=("job", "scheduled_for"), condition=Q(state=State.WAITING), name="run_queue"
            ),
            # A job's history.
            models.Index(fields=("job", "scheduled_for"), name="run_by_job"),
            # The whole history.
            models.Index(fields=("scheduled_for", "id"), name="run_by_time"),
            # The history filtered by a rare state.
            models.Index(
                fields=("state", "scheduled_for"),
                condition=Q(state__in=State.values[3:]),
                name="run_by_trouble",
            ),
            # The overview looks for these by when they failed, since their slots may be years old.
            models.Index(
                fields=("job", "finished_at"), condition=FAILED_BACKFILL, name="run_failed_backfill"
            ),
            # A workflow's children.
            models.Index(
                fields=("parent", "step", "position"), condition=IS_A_CHILD, name="run_by_parent"
            ),
        )

    def __str__(self) -> str:
        return f"Run {self.pk}"

    @property
    def subject(self) -> str:
        """What it is a run of, for people."""
        if self.parent_id:
            return f"the step {self.step} of {self.job}" if self.step else f"an item of {self.job}"
        return f"the task {self.task.title}" if self.task and self.job.carrier else str(self.job)

    @property
    def is_workflow(self) -> bool:
        return self.lane == Lane.WORKFLOW

    @property
    def spec(self) -> JobSpec:
        """The definition that it runs by. A run of a task with its own action needs that task."""
        return self.task.spec if self.task else self.job.spec

    @property
    def retry_policy(self) -> RetryPolicy:
        own = self.task.definition if self.task else {}
        return RetryPolicy.stored_in(self.job.definition | own)


class StartMark(models.Model):
    """Says that a node is about to begin these runs. See `jobs/engine/reservations.py`."""

    reservation = models.BigIntegerField(db_index=True)
    owner = models.BigIntegerField()
    runs = ArrayField(models.BigIntegerField())
    at = models.DateTimeField(db_default=Now(), db_index=True)

    def __str__(self) -> str:
        return f"{len(self.runs)} runs of the reservation {self.reservation}"
