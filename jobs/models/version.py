"""What a job was after each save. `jobs/operations/numbering.py` writes these."""

from datetime import timedelta
from functools import cached_property

from django.db import models
from django.db.models import Exists, F, OuterRef
from django.db.models.functions import Now

from jobs.models.job import Job
from jobs.models.stored import HasSpec, read_stored
from jobs.specs.job import JobSpec

VERSIONS_KEPT = 100  # Of each job, however old.


class JobVersion(HasSpec, models.Model):
    # No constraint: jobs are never removed, and checking one for each row would slow `apply`.
    job = models.ForeignKey(
        Job, models.DO_NOTHING, db_constraint=False, db_index=False, related_name="versions"
    )
    number = models.PositiveIntegerField()
    definition = models.JSONField(null=True, help_text="None for the job's deletion.")
    at = models.DateTimeField()
    actor = models.TextField(blank=True, help_text="Empty if it is not known.")
    interface = models.TextField(blank=True)
    restores = models.PositiveIntegerField(null=True, help_text="The version rolled back to.")

    class Meta:
        ordering = ("job_id", "-number")
        constraints = (models.UniqueConstraint(fields=("job", "number"), name="version_number"),)

    def __str__(self) -> str:
        return f"version {self.number} of {self.job}"

    @cached_property
    def spec(self) -> JobSpec:
        return read_stored(JobSpec.model_validate, self.definition, "its definition")


def expired_versions(age: timedelta) -> models.QuerySet[JobVersion]:
    """Those past a job's latest `VERSIONS_KEPT` that were replaced more than `age` ago."""
    later = JobVersion.objects.filter(job=OuterRef("job"), number__gt=OuterRef("number"))
    return JobVersion.objects.filter(
        Exists(later.filter(at__lt=Now() - age)),
        job__version__gt=VERSIONS_KEPT,  # Redundant, but it spares reading most jobs' versions.
        number__lte=F("job__version") - VERSIONS_KEPT,
    )
