"""Who may do what, and who did."""

from hashlib import sha256

from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now

from jobs.models.job import Job


class Role(models.IntegerChoices):
    """Each includes the ones before it."""

    VIEWER = 1
    OPERATOR = 2
    EDITOR = 3
    ADMIN = 4


PLANNER = "planner"  # A token's role only: a viewer who may also make dry runs.


class Grant(models.Model):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="grants")
    role = models.PositiveSmallIntegerField(choices=Role)
    group = models.TextField(blank=True, help_text="A job group, or empty for all of them.")

    def __str__(self) -> str:
        return f"{Role(self.role).label} of {self.group or 'every group'}"


class Token(models.Model):
    """An API token, which a program sends in place of a password."""

    name = models.TextField()
    digest = models.TextField(unique=True, help_text="The token itself is not kept.")
    ending = models.TextField(help_text="Its last characters, to tell it from others.")
    role = models.PositiveSmallIntegerField(choices=Role)
    # Not a `Role`, as no other role includes it, and an earlier release then sees a viewer.
    plans = models.BooleanField(default=False, db_default=False, help_text="It is a planner.")
    groups = ArrayField(models.TextField(), default=list, blank=True, help_text="Empty: all.")
    created_at = models.DateTimeField(db_default=Now())
    created_by = models.TextField()
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="tokens",
        help_text="It ends with this user's access. One from the command line has none.",
    )
    expires_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, blank=True)
    last_used_at = models.DateTimeField(null=True, blank=True, help_text="To the minute.")

    def __str__(self) -> str:
        return f"the token {self.name}"

    @property
    def role_name(self) -> str:
        return PLANNER if self.plans else Role(self.role).name.lower()

    @property
    def user_name(self) -> str | None:
        return self.user.username if self.user else None

    @staticmethod
    def digest_of(token: str) -> str:
        """A plain hash. A token is too random to guess, so a slow or salted one adds nothing."""
        return sha256(token.encode()).hexdigest()


IS_USABLE = Q(revoked_at=None) & (Q(expires_at=None) | Q(expires_at__gt=Now()))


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
        indexes = (models.Index(fields=("at",), name="audit_by_time"),)

    def __str__(self) -> str:
        return f"{self.actor} {self.verb} {self.subject}"
