"""Built without a lock, so that nodes go on claiming meanwhile."""

from django.contrib.postgres.operations import AddIndexConcurrently
from django.db import migrations, models


class Migration(migrations.Migration):
    atomic = False

    dependencies = [("jobs", "0014_webhooks")]

    operations = [
        # A build that was interrupted leaves an index that can't be used.
        migrations.RunSQL(
            "DROP INDEX CONCURRENTLY IF EXISTS run_failed_backfill", migrations.RunSQL.noop
        ),
        AddIndexConcurrently(
            model_name="run",
            index=models.Index(
                condition=models.Q(
                    ("cause__in", ("backfill", "follower")),
                    ("state__in", ("failed", "timed_out", "lost")),
                ),
                fields=["job", "finished_at"],
                name="run_failed_backfill",
            ),
        ),
    ]
