"""Who may do what, and who did."""

from django.conf import settings
from django.db import models
from django.db.models.functions import Now

from jobs.models.job import Job


class Role(models.IntegerChoices):
    """Each includes the ones before it."""

    VIEWER = 1
    OPERATOR = 2
    EDITOR = 3
    ADMIN = 4


class Grant(models.Model):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="grants")
    role = models.PositiveSmallIntegerField(choices=Role)
    group = models.TextField(blank=True, help_text="A job group, or empty for all of them.")

    def __str__(self) -> str:
        return f"{Role(self.role).label} of {self.group or 'every group'}"


class AuditEntry(models.Model):
    at = models.DateTimeField(db_default=Now())
    actor = models.TextField()
    interface = models.TextField()
    verb = models.TextField()
    subject = models.TextField()
    job = models.ForeignKey(Job, models.PROTECT, null=True, blank=True, related_name="audit")
    before = models.JSONField(null=True, blank=True)
    after = models.JSONField(null=True, blank=True)

    class Meta:
        ordering = ("-id",)
        verbose_name_plural = "audit entries"

    def __str__(self) -> str:
        return f"{self.actor} {self.verb} {self.subject}"
