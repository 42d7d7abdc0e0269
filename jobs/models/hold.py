from django.db import models

from jobs.models.run import Run


class Hold(models.Model):
    """A waiting run that may have run already, after the backup that the database came from.

    `Run.held` keeps it from starting, and this row keeps a resume from undoing that. It is a table
    of its own so that runs and claims pay nothing for it. It counts only while its run waits.
    """

    run = models.OneToOneField(Run, models.DO_NOTHING, db_constraint=False, primary_key=True)

    class Meta:
        verbose_name = "held run"

    def __str__(self) -> str:
        return f"run {self.pk}"
