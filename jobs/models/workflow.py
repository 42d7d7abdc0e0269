"""What is kept beside a run that has steps, and between the runs of a job."""

from functools import cached_property

from django.db import models
from django.dispatch import Signal

from jobs.models.job import Job
from jobs.models.run import Run
from jobs.models.stored import HasSpec, read_stored
from jobs.specs.job import JobSpec

# Sent with `nodes`, `labels` and `app`. The cluster answers with the live nodes that fit.
eligible_nodes_wanted = Signal()


class Workflow(HasSpec, models.Model):
    """It exists from when its run is opened. `jobs/engine/workflows/` tells the protocol."""

    run = models.OneToOneField(Run, models.DO_NOTHING, db_constraint=False, primary_key=True)
    definition = models.JSONField(help_text="Its job's, as it was at the start.")
    digest = models.TextField(help_text="Of the definition.")
    needs_outputs = models.BooleanField(help_text="As its job's was at the start.")
    progress = models.JSONField(help_text="Of each step, by name.")
    items = models.JSONField(default=dict, editable=False, help_text="By step, as packed values.")
    stops_as = models.TextField(blank=True, help_text="The state that it ends in, once stopped.")
    stops_all = models.BooleanField(default=False, help_text="Even steps with when: always.")
    is_pruned = models.BooleanField(default=False, help_text="Its run is gone; the rest follows.")
    span = models.TextField(  # noqa: DJ001
        null=True, blank=True, help_text="Its own, as a traceparent, if tracing was on."
    )

    class Meta:
        indexes = (
            models.Index(
                fields=("run",), condition=models.Q(is_pruned=True), name="workflow_pruned"
            ),
        )

    def __str__(self) -> str:
        return f"The workflow of run {self.pk}"

    @cached_property
    def spec(self) -> JobSpec:
        return read_stored(JobSpec.model_validate, self.definition, f"the steps of run {self.pk}")


class Watermark(models.Model):
    """What `last.NAME` or `run.last_success` gives a job's next run. No retention removes it."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="watermarks", db_index=False)
    name = models.TextField(help_text="As a placeholder has it.")
    value = models.TextField(editable=False, help_text="Packed, under `value`. Empty: reset.")
    as_of = models.DateTimeField(help_text="No run that was scheduled before this changes it.")
    origin = models.TextField(help_text="The run that gave it, or who reset it.")

    class Meta:
        ordering = ("job_id", "name")
        constraints = (models.UniqueConstraint(fields=("job", "name"), name="watermark_name"),)

    def __str__(self) -> str:
        return f"{self.name} of {self.job}"
