"""Who is told what, and what is on its way to them.

rule ──a run ends, or the leader looks──▶ Alert ──gathered──▶ Message ──sent──▶ channel
"""

from uuid import uuid4

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now

from jobs.models.job import Job
from jobs.models.secret import OWN_SECRET, Secret
from jobs.schedules import spell_duration
from jobs.schedules.words import counted


class Kind(models.TextChoices):
    """Worst first, which is their order in a message."""

    RESTORED = "restored", "Restored copy"
    NODE_DEAD = "node_dead", "Node dead"
    TAKEOVER = "takeover", "Database takeover"
    FAILURES_IN_A_ROW = "failures_in_a_row", "Failing repeatedly"
    FAILED = "failed", "Failed"
    LOST = "lost", "Lost"
    MISSED = "missed", "Missed"
    RUNNING_FOR = "running_for", "Running too long"
    NO_SUCCESS_FOR = "no_success_for", "No recent success"
    RECOVERED = "recovered", "Recovered"


def kind_in_words(kind: str) -> str:
    """A later version may have stored a kind that this one does not know."""
    return Kind(kind).label.lower() if kind in Kind.values else kind


class Channel(models.Model):
    name = models.TextField(unique=True)
    secret = models.ForeignKey(Secret, models.SET_NULL, null=True, blank=True, related_name="+")
    at_most_every = models.DurationField()
    ping_every = models.DurationField(null=True, blank=True)

    quiet_until = models.DateTimeField(db_default=Now(), help_text="No message or ping before.")
    worked_at = models.DateTimeField(null=True, blank=True)
    error = models.TextField(blank=True, help_text="Why the last try failed.")

    class Meta:
        ordering = ("name",)

    def __str__(self) -> str:
        return self.name

    @property
    def trouble(self) -> str:
        return self.error if self.secret_id else "it has no address"

    @property
    def shared_secret(self) -> str | None:
        """The name of the secret that holds its address, unless that is the channel's own."""
        name = self.secret.name if self.secret else OWN_SECRET
        return None if name.startswith(OWN_SECRET) else name


class AlertRule(models.Model):
    name = models.TextField(unique=True)
    channel = models.ForeignKey(Channel, models.PROTECT, related_name="rules")
    job = models.ForeignKey(Job, models.PROTECT, null=True, blank=True, related_name="alert_rules")
    group = models.TextField(blank=True)
    when = ArrayField(models.TextField(choices=Kind), default=list, blank=True)
    failures_in_a_row = models.PositiveIntegerField(null=True, blank=True)
    running_for = models.DurationField(null=True, blank=True)
    no_success_for = models.DurationField(null=True, blank=True)

    since = models.DateTimeField(db_default=Now())
    told = ArrayField(models.TextField(), default=list, help_text="What it found at the last look.")
    marks = ArrayField(models.BigIntegerField(), default=list, help_text="Newest run at each look.")

    class Meta:
        ordering = ("name",)

    def __str__(self) -> str:
        return self.name

    def sentence(self) -> str:
        words = [*map(kind_in_words, self.when)]
        if self.failures_in_a_row:
            words.append(f"{counted(self.failures_in_a_row, 'failure')} in a row")
        if self.running_for:
            words.append(f"running for {spell_duration(self.running_for)}")
        if self.no_success_for:
            words.append(f"no success for {spell_duration(self.no_success_for)}")
        return ", ".join(words)

    @property
    def scope(self) -> str:
        """The group whose editors may change it. If empty, that needs a role for every group."""
        return self.job.group if self.job else self.group


class Alert(models.Model):
    """An event that is not in a message yet.

    Repeats share a row, so a broken channel can't fill the table.
    """

    channel = models.ForeignKey(Channel, models.CASCADE, db_index=False, db_constraint=False)
    kind = models.TextField(choices=Kind)
    subject = models.TextField()
    text = models.TextField()
    run_id = models.BigIntegerField(null=True, blank=True)
    times = models.PositiveBigIntegerField(default=1)
    at = models.DateTimeField()

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=("channel", "kind", "subject"), name="alert_once"),
        )

    def __str__(self) -> str:
        return f"{self.subject} {self.text}"


class Message(models.Model):
    channel = models.ForeignKey(Channel, models.CASCADE, related_name="messages")
    key = models.UUIDField(default=uuid4, help_text="The same at every try.")
    title = models.TextField()
    body = models.TextField()
    tone = models.TextField(help_text="Apprise's type: info, success, warning or failure.")
    alerts = models.JSONField(null=True, blank=True, help_text="The worst, as a webhook gets them.")
    is_test = models.BooleanField(default=False)
    created_at = models.DateTimeField(db_default=Now())

    tries = models.PositiveIntegerField(default=0)
    next_try = models.DateTimeField(null=True, blank=True, db_default=Now())
    sender = models.BigIntegerField(null=True, blank=True, help_text="The node that is trying.")
    in_doubt = models.BooleanField(default=False, help_text="A try ended with no known outcome.")
    sent_at = models.DateTimeField(null=True, blank=True)
    error = models.TextField(blank=True)

    class Meta:
        ordering = ("-id",)
        indexes = (
            # The notifier's poll.
            models.Index(
                fields=("channel",), condition=Q(next_try__isnull=False), name="message_unsent"
            ),
        )

    def __str__(self) -> str:
        return self.title

    @property
    def state(self) -> str:
        if self.next_try:
            return "sending" if self.sender else "retrying" if self.tries else "waiting"
        return "sent" if self.sent_at else "given up"
