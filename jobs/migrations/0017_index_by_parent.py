"""Built without a lock, so that nodes go on claiming meanwhile."""

from django.contrib.postgres.operations import AddIndexConcurrently
from django.db import migrations, models


class Migration(migrations.Migration):
    atomic = False

    dependencies = [("jobs", "0016_workflows")]

    operations = [
        # A build that was interrupted leaves an index that can't be used.
        migrations.RunSQL(
            "DROP INDEX CONCURRENTLY IF EXISTS run_by_parent", migrations.RunSQL.noop
        ),
        AddIndexConcurrently(
            model_name="run",
            index=models.Index(
                condition=models.Q(("parent__isnull", False)),
                fields=["parent", "step", "position"],
                name="run_by_parent",
            ),
        ),
    ]
