"""Makes stored jobs searchable by their action, in short transactions that hold up no node."""

from contextlib import suppress
from typing import Any

from django.db import migrations, transaction

from jobs.engine.sql import update_each
from jobs.specs.credentials import hidden
from jobs.specs.work import ACTION_KINDS, Actions

BATCH = 500


def summarise_jobs(apps: Any, _: object) -> None:
    jobs = apps.get_model("jobs", "Job").objects.filter(summary=None, carrier=False)
    locked, last = jobs.only("definition").order_by("pk").select_for_update(no_key=True), 0
    while True:
        with transaction.atomic():
            if not (batch := list(locked.filter(pk__gt=last)[:BATCH])):
                return
            for job in batch:
                job.summary = job.masked_summary = None
                action = {
                    key: value for key, value in job.definition.items() if key in ACTION_KINDS
                }
                # One that can't be read is still found by its name.
                with suppress(ValueError, StopIteration):
                    text = Actions(**action).action.summary()
                    job.summary, job.masked_summary = text.casefold(), hidden(text).casefold()
            update_each(batch, "summary", "masked_summary")
            last = batch[-1].pk


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("jobs", "0010_job_summaries")]

    operations = [
        migrations.RunPython(summarise_jobs, migrations.RunPython.noop),
    ]
