"""A service's address with its credentials, which jobs use by name."""

from functools import cached_property

from django.db import models

from jobs.models.stored import HasSpec, read_stored, secrets_named_in
from jobs.specs.connection import ConnectionSpec


class Connection(HasSpec, models.Model):
    name = models.TextField(unique=True)
    definition = models.JSONField(help_text="As a job file has it. Only admins may see it.")

    class Meta:
        ordering = ("name",)

    def __str__(self) -> str:
        return self.name

    @cached_property
    def spec(self) -> ConnectionSpec:
        return read_stored(ConnectionSpec.model_validate, self.definition, f"the connection {self}")

    @property
    def secrets(self) -> frozenset[str]:
        return secrets_named_in(self.definition) if self.fault else self.spec.secrets
