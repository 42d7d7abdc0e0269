from datetime import datetime

from django.db import models


class OutboxTask(models.Model):
    """A task that Tickwell may not have yet, or that it has refused."""

    key: "models.CharField[str, str]" = models.CharField(primary_key=True, max_length=32)
    app: "models.CharField[str, str]" = models.CharField(max_length=200)
    # Text, because PostgreSQL's JSON can't hold all that Python's can, and an insert that failed
    # would break the caller's transaction.
    body: "models.TextField[str, str]" = models.TextField()
    refusal: "models.TextField[str, str]" = models.TextField(default="", blank=True)

    def __str__(self) -> str:
        return self.key


class Receipt(models.Model):
    """Committed with the writes of an `atomic` task, so that no later attempt repeats them."""

    key: "models.CharField[str, str]" = models.CharField(primary_key=True, max_length=200)
    value: "models.TextField[str, str]" = models.TextField()  # What it returned, as JSON.
    created_at: "models.DateTimeField[datetime, datetime]" = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return self.key
