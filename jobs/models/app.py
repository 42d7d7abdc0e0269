"""A project whose functions jobs and tasks call by its name, in warm workers."""

from functools import cached_property

from django.db import models
from django.dispatch import Signal

from jobs.actions.base import APP_LANES, Lane
from jobs.models.stored import HasSpec, read_stored, secrets_named_in
from jobs.specs.app import AppSpec
from jobs.specs.names import DEFAULT_GROUP

# As SQL. Naming the lanes lets an index of waiting runs be searched rather than read whole.
EVERY_LANE = f"'{{{','.join(Lane)}}}'::text[] || ARRAY(SELECT '{APP_LANES}' || name FROM jobs_app)"

# The cluster answers with each live node's name, the apps that it has, and their faults by name.
app_reports_wanted = Signal()


class App(HasSpec, models.Model):
    name = models.TextField(unique=True)
    definition = models.JSONField(help_text="As a job file has it. Only admins may see it.")
    reloads = models.PositiveIntegerField(default=0, help_text="Each replaces its workers.")
    swept_at = models.DateTimeField(null=True, blank=True, help_text="Its outbox, if it has one.")
    swept_by = models.BigIntegerField(null=True, blank=True, help_text="That start of a node.")

    class Meta:
        ordering = ("name",)

    def __str__(self) -> str:
        return self.name

    @cached_property
    def spec(self) -> AppSpec:
        return read_stored(AppSpec.model_validate, self.definition, f"the app {self}")

    @property
    def group(self) -> str:
        return str(self.definition.get("group", DEFAULT_GROUP))

    @property
    def workers(self) -> int:
        return 0 if self.fault else self.spec.workers

    @property
    def secrets(self) -> frozenset[str]:
        return secrets_named_in(self.definition) if self.fault else self.spec.secrets
