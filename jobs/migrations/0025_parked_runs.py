"""Built beside the old index and without a lock, so that nodes go on claiming meanwhile."""

from django.contrib.postgres.operations import AddIndexConcurrently, RemoveIndexConcurrently
from django.db import migrations, models


class Migration(migrations.Migration):
    atomic = False

    dependencies = [("jobs", "0024_holds")]

    operations = [
        # Each step can be repeated, since an interrupted migration starts again from the first.
        migrations.RunSQL(
            "ALTER TABLE jobs_run ADD COLUMN IF NOT EXISTS parked boolean NOT NULL DEFAULT false",
            "ALTER TABLE jobs_run DROP COLUMN parked",
            state_operations=[
                migrations.AddField(
                    "run",
                    "parked",
                    models.BooleanField(
                        default=False,
                        db_default=False,
                        help_text="It is far back in its job's line.",
                    ),
                )
            ],
        ),
        migrations.RunSQL(
            "DROP INDEX CONCURRENTLY IF EXISTS run_claimable", migrations.RunSQL.noop
        ),
        AddIndexConcurrently(
            model_name="run",
            index=models.Index(
                condition=models.Q(("held", False), ("state", "waiting"), ("parked", False)),
                fields=["lane", "pool", "-priority", "due_at"],
                name="run_claimable",
            ),
        ),
        RemoveIndexConcurrently("run", "run_by_queue"),
    ]
