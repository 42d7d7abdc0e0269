"""Who runs the jobs, who leads, and what happened to them."""

import logging
from collections.abc import Sequence
from datetime import datetime
from typing import TypedDict

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Case, Exists, OuterRef, Q, Value, When
from django.db.models.functions import Now
from django.dispatch import receiver

import cluster.consumer.models  # noqa: F401
from jobs.models.job import Pause, pause_changed

log = logging.getLogger(__name__)


class NodeRole(models.TextChoices):
    ALL = "all", "Scheduler and worker"
    SCHEDULER = "scheduler"
    WORKER = "worker"


IS_ALIVE = Q(ended_at=None, expires_at__gt=Now())
MAY_CLAIM = IS_ALIVE & Q(draining=False, stopping=False) & ~Q(role=NodeRole.SCHEDULER)
# One that reports trouble keeps trying to claim, but no run waits for it.
TAKES_RUNS = MAY_CLAIM & Q(trouble="")


class LoopFailure(TypedDict):
    """One of a node's loops that has stopped making progress."""

    loop: str
    seconds: int  # Since it last worked.
    error_type: str  # Safe to show to anyone. The cause may name a host or a job.
    cause: str


def describe_failures(failures: Sequence[LoopFailure]) -> str:
    return "; ".join(
        "it has not been able to {loop} for {seconds} s: {cause}".format(**failure)
        for failure in failures
    )


class NodeQuerySet(models.QuerySet["Node"]):
    def with_status(self) -> "NodeQuerySet":
        """Adds `state` and `leader`. Both are derived: no node may be left to record a death."""
        return self.annotate(
            state=Case(
                When(IS_ALIVE & (Q(draining=True) | Q(stopping=True)), then=Value("draining")),
                When(IS_ALIVE, then=Value("alive")),
                When(stopped=True, then=Value("stopped")),
                default=Value("dead"),
            ),
            leader=Q(IS_ALIVE, Exists(Leadership.objects.filter(holder=OuterRef("pk")))),
        )

    def current(self) -> "NodeQuerySet":
        """Without the earlier starts of a node that has been started again."""
        restarted = Exists(Node.objects.filter(name=OuterRef("name"), pk__gt=OuterRef("pk")))
        return self.filter(IS_ALIVE | ~restarted).order_by("name", "pk")


class Node(models.Model):
    """One start of a node. The next start is a new row, whatever its name."""

    name = models.TextField()
    host = models.TextField()
    pid = models.PositiveIntegerField()
    lock = models.TextField(blank=True, default="", db_default="", help_text="Its lock file.")
    version = models.TextField()
    role = models.TextField(choices=NodeRole, default=NodeRole.ALL)
    backup = models.BooleanField(default=False, help_text="It leads only while no main one can.")
    labels = ArrayField(models.TextField(), default=list, blank=True)
    capacity = models.JSONField(
        default=dict, db_column="slots", help_text="How many runs it holds at once, by lane."
    )
    apps = ArrayField(models.TextField(), default=list, db_default=[], blank=True)
    app_faults = models.JSONField(default=dict, db_default={}, blank=True, help_text="By app.")

    started_at = models.DateTimeField(db_default=Now())
    last_heartbeat = models.DateTimeField(db_default=Now())
    expires_at = models.DateTimeField(help_text="It is dead from then, unless it beats again.")
    steady_since = models.DateTimeField(db_default=Now(), help_text="No gap in its beats since.")
    draining = models.BooleanField(default=False, help_text="Someone told it to take no runs.")
    stopping = models.BooleanField(default=False, help_text="It was signalled to stop.")
    stopping_since = models.DateTimeField(null=True, blank=True)
    trouble = models.TextField(blank=True, db_default="", help_text="Why it beats but can't work.")
    failing_loops = models.JSONField(default=list, db_default=[], blank=True)
    ended_at = models.DateTimeField(null=True, blank=True, help_text="Stopped or declared dead.")
    stopped = models.BooleanField(default=False)

    cpu_percent = models.FloatField(default=0, help_text="Of its machine.")
    memory_percent = models.FloatField(default=0, help_text="Of its machine.")
    clock_offset = models.FloatField(default=0, help_text="Seconds ahead of the database's clock.")

    objects = NodeQuerySet.as_manager()

    state: str
    leader: bool

    class Meta:
        indexes = (
            # Each heartbeat reads its peers. No index has a column that a heartbeat changes.
            models.Index(fields=("id",), condition=Q(ended_at=None), name="node_present"),
            models.Index(fields=("name", "id"), name="node_by_name"),
        )

    def __str__(self) -> str:
        return self.name

    @property
    def fault(self) -> str:
        """All that it last reported to be wrong with it."""
        failures = describe_failures(self.failing_loops)
        return failures if self.trouble in failures else self.trouble


class Leadership(models.Model):
    """One row, which says whose duty it is to plan. It lasts as long as its holder is alive."""

    holder = models.ForeignKey(Node, models.SET_NULL, null=True, blank=True, related_name="+")
    since = models.DateTimeField(db_default=Now())

    class Meta:
        db_table = "cluster_lease"
        verbose_name_plural = "leadership"
        constraints = (models.CheckConstraint(condition=Q(id=1), name="lease_is_one_row"),)

    def __str__(self) -> str:
        return f"Held by {self.holder or 'no one'}"


class DatabaseServer(models.Model):
    """One row, which says what server the cluster last found itself on."""

    timeline = models.PositiveBigIntegerField()
    address = models.TextField()
    started_at = models.DateTimeField()
    standbys = models.PositiveSmallIntegerField(default=0, db_default=0)
    most_standbys = models.PositiveSmallIntegerField(default=0, db_default=0)
    standby_lost_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        constraints = (models.CheckConstraint(condition=Q(id=1), name="database_is_one_row"),)

    def __str__(self) -> str:
        return self.address


class Event(models.Model):
    class Kind(models.TextChoices):
        JOINED = "joined"
        STOPPED = "stopped"
        DIED = "died"
        REJOINED = "rejoined"
        TOOK_LEAD = "took_lead", "Took the lead"
        LOST_LEAD = "lost_lead", "Lost the lead"
        DRAINED = "drained"
        UNDRAINED = "undrained"
        RUNS_LOST = "runs_lost", "Runs lost"
        RESTARTED = "restarted", "Process restarted"
        TAKEOVER = "takeover", "Database taken over"
        RESTORED = "restored", "Database restored"
        OUTAGE = "outage", "Without the database"
        PAUSED = "paused", "Cluster paused"
        RESUMED = "resumed", "Cluster resumed"

    at = models.DateTimeField(db_default=Now(), db_index=True)
    since = models.DateTimeField(
        null=True, blank=True, help_text="When its silence, outage or pause began."
    )
    kind = models.TextField(choices=Kind)
    node = models.TextField()
    message = models.TextField()

    class Meta:
        ordering = ("-at", "-id")

    def __str__(self) -> str:
        return f"{self.node} {self.message}"

    @classmethod
    def record(
        cls, kind: "Event.Kind", node: str, message: str, since: datetime | None = None
    ) -> None:
        log.info("%s", cls.objects.create(kind=kind, node=node, message=message, since=since))


@receiver(pause_changed)
def record_cluster_pause(pause: Pause, paused: bool, by: str, **_: object) -> None:
    if not pause.group:
        kind, since = (Event.Kind.PAUSED, None) if paused else (Event.Kind.RESUMED, pause.since)
        Event.record(kind, "The cluster", f"was {kind} by {by}", since)


class Acknowledgement(models.Model):
    """Someone has seen an item that needs attention. See `cluster/attention/`."""

    kind = models.TextField()
    subject = models.TextField(blank=True)
    through = models.DateTimeField(help_text="It does not cover what happened after this.")
    by = models.TextField()
    at = models.DateTimeField(db_default=Now())

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=("kind", "subject"), name="acknowledgement_once"),
        )

    def __str__(self) -> str:
        return f"{self.kind} {self.subject}".strip()


class Tally(models.Model):
    """How many runs ended in a stretch of time. Charts read these, so they outlive the runs."""

    span = models.PositiveIntegerField(help_text="The stretch's length in seconds.")
    start = models.DateTimeField()
    node = models.TextField(blank=True)
    state = models.TextField()
    band = models.SmallIntegerField(help_text="They started up to 2^(band/4) ms late; -1: never.")
    runs = models.PositiveBigIntegerField()

    class Meta:
        verbose_name_plural = "tallies"
        constraints = (
            models.UniqueConstraint(
                fields=("span", "start", "node", "state", "band"), name="tally_once"
            ),
        )

    def __str__(self) -> str:
        return f"{self.runs} {self.state} from {self.start}"


class TallyMark(models.Model):
    """One row, which says how far through the runs the tallies have got."""

    passed = models.BigIntegerField(default=0, help_text="The last run that was looked at.")
    newest = models.BigIntegerField(default=0, help_text="The last run that existed then.")
    unfinished = ArrayField(
        models.BigIntegerField(), default=list, help_text="Passed, and not counted yet."
    )

    class Meta:
        constraints = (models.CheckConstraint(condition=Q(id=1), name="tally_mark_is_one_row"),)

    def __str__(self) -> str:
        return f"At run {self.passed}"


class TraceMark(models.Model):
    """One row, which says which runs have been sent as spans. It exists once tracing is on."""

    passed = models.BigIntegerField(help_text="The last run that was looked at.")
    pending = ArrayField(models.BigIntegerField(), help_text="Passed, and not sent yet.")
    since = models.DateTimeField(help_text="A run that ended before this is not sent.")

    class Meta:
        constraints = (models.CheckConstraint(condition=Q(id=1), name="trace_mark_is_one_row"),)

    def __str__(self) -> str:
        return f"At run {self.passed}"
