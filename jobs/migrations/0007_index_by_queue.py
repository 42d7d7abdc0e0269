"""Built beside the old index and without a lock, so that nodes go on claiming meanwhile."""

from django.contrib.postgres.operations import AddIndexConcurrently, RemoveIndexConcurrently
from django.db import migrations, models


class Migration(migrations.Migration):
    atomic = False

    dependencies = [("jobs", "0006_pool_rates")]

    operations = [
        # A build that was interrupted leaves an index that can't be used.
        migrations.RunSQL("DROP INDEX CONCURRENTLY IF EXISTS run_by_queue", migrations.RunSQL.noop),
        AddIndexConcurrently(
            model_name="run",
            index=models.Index(
                condition=models.Q(("held", False), ("state", "waiting")),
                fields=["lane", "pool", "-priority", "due_at"],
                name="run_by_queue",
            ),
        ),
        RemoveIndexConcurrently("run", "run_next"),
    ]
