"""What the cluster knows of its broker, and of the messages that it has taken."""

from datetime import timedelta

from django.db import models
from django.db.models import Q
from django.db.models.functions import Now

RECEIPTS_KEPT = timedelta(days=7)


class BrokerLink(models.Model):
    """A node's connection to the broker, as the node last reported it."""

    node = models.OneToOneField("cluster.Node", models.CASCADE, related_name="broker_link")
    address = models.TextField(help_text="Without the credentials.")
    error = models.TextField(blank=True)
    since = models.DateTimeField(db_default=Now())

    def __str__(self) -> str:
        return self.address


class Inbox(models.Model):
    """A queue, and how far it has been read. receipts.py explains the batch numbers."""

    queue = models.TextField(unique=True)
    batch = models.BigIntegerField(default=0, help_text="The last that was committed.")
    acknowledged = models.BigIntegerField(default=0, help_text="The last known to have been.")
    reader = models.TextField(blank=True, help_text="The node's name.")
    seen_at = models.DateTimeField(db_default=Now(), help_text="Its reader's last sign of life.")
    waiting = models.BigIntegerField(default=0)
    dead = models.BigIntegerField(default=0, help_text="Messages in its dead-letter queue.")

    class Meta:
        ordering = ("queue",)
        verbose_name_plural = "inboxes"

    def __str__(self) -> str:
        return self.queue


class Receipt(models.Model):
    """Proof that a message has been dealt with. It outlives the task, which may be pruned."""

    inbox = models.ForeignKey(Inbox, models.DO_NOTHING, db_constraint=False, db_index=False)
    batch = models.BigIntegerField()
    digest = models.UUIDField(db_index=True)
    has_id = models.BooleanField()
    refused = models.BooleanField(default=False)
    in_doubt = models.BooleanField(default=False, help_text="The broker may deliver it again.")
    at = models.DateTimeField(db_index=True)

    class Meta:
        indexes = (
            # For `ReceiptLog.clear_doubts`.
            models.Index(fields=("inbox",), condition=Q(in_doubt=True), name="receipt_in_doubt"),
        )

    def __str__(self) -> str:
        return str(self.digest)


class DeadLetter(models.Model):
    """Why a message was refused. The message itself is whole in the dead-letter queue."""

    at = models.DateTimeField(db_default=Now(), db_index=True)
    queue = models.TextField()
    exchange = models.TextField(blank=True)
    message_id = models.TextField(blank=True)
    cause = models.TextField()
    body = models.TextField(blank=True, help_text="Its start.")

    class Meta:
        ordering = ("-id",)

    def __str__(self) -> str:
        return self.cause
