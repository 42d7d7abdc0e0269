"""The latest calls of each job's webhook, and what became of them."""

from django.db import models
from django.db.models import Q
from django.db.models.functions import Now

from jobs.models.job import Job


class Delivery(models.Model):
    """Those with no valid credential share one row for each reason, so they crowd out nothing."""

    class Outcome(models.TextChoices):
        ACCEPTED = "accepted"
        REPEATED = "repeated"
        IGNORED = "ignored"
        REFUSED = "refused"

    # No constraint: its check would lock the job after the trigger, and deadlock with an edit.
    job = models.ForeignKey(Job, models.DO_NOTHING, db_constraint=False, related_name="deliveries")
    at = models.DateTimeField(db_default=Now())
    outcome = models.TextField(choices=Outcome)
    reason = models.TextField(blank=True)
    verified = models.BooleanField(help_text="It had a valid credential.")
    key = models.TextField(blank=True, help_text="The id that its sender gave it.")
    sender = models.TextField(help_text="The address that it came from.")
    run = models.BigIntegerField(null=True, blank=True)
    count = models.PositiveBigIntegerField(default=1, help_text="The calls this row stands for.")
    first_at = models.DateTimeField(db_default=Now(), help_text="The first of those.")

    class Meta:
        verbose_name_plural = "deliveries"
        ordering = ("-at", "-id")
        constraints = (
            models.UniqueConstraint(
                fields=("job", "reason"), condition=Q(verified=False), name="delivery_unverified"
            ),
        )

    def __str__(self) -> str:
        return f"Delivery {self.pk}"
