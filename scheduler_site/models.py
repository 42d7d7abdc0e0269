from django.conf import settings
from django.db import models
from django.db.models.functions import Now


class KeyFingerprint(models.Model):
    """One row, by which a process can tell that its secret key is the cluster's."""

    id = models.PositiveSmallIntegerField(primary_key=True, default=1)
    digest = models.CharField(max_length=64)

    class Meta:
        constraints = [models.CheckConstraint(condition=models.Q(id=1), name="one_fingerprint")]

    def __str__(self) -> str:
        return self.digest[:12]


class SignInTry(models.Model):
    """A password that was wrong, or is being checked. Every web server counts the same rows."""

    username = models.TextField()
    source = models.TextField(help_text="An address, or a browser that has signed in before.")
    at = models.DateTimeField(db_default=Now(), db_index=True)

    def __str__(self) -> str:
        return f"{self.username} from {self.source}"


class Identity(models.Model):
    """Who a user is at the OpenID provider. A name or an email address never decides that."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="identity")
    issuer = models.TextField()
    subject = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=("issuer", "subject"), name="identity_once")]

    def __str__(self) -> str:
        return f"{self.subject} at {self.issuer}"


class Reply(models.Model):
    """The reply to a form that was sent, for when it is sent again. See web/repeats.py."""

    id = models.CharField(primary_key=True, max_length=64, help_text="A hash of the request.")
    sealed = models.BinaryField(help_text="Only the same request gives the key to it.")
    at = models.DateTimeField(db_default=Now(), db_index=True)

    def __str__(self) -> str:
        return self.id[:12]
