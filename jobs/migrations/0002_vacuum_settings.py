"""Vacuum by the number of dead rows, and not by their share of a table.

The claim reads small indexes on a large table. By default it would step over dead entries until a
fifth of the whole history was dead.
"""

from django.db import migrations

OFTEN: dict[str, object] = {
    "autovacuum_vacuum_scale_factor": 0,
    "autovacuum_vacuum_threshold": 20_000,
    "vacuum_index_cleanup": "on",  # Or it skips the indexes while under 2% of the pages are dirty.
    "vacuum_truncate": "off",  # That takes a lock which stops every claim.
}
TABLES: dict[str, dict[str, object]] = {
    # A claim and a result each change indexed columns, so room left in a page would buy nothing.
    "jobs_run": OFTEN
    | {
        "autovacuum_vacuum_cost_limit": 1000,
        "autovacuum_vacuum_insert_scale_factor": 0.02,
        "autovacuum_analyze_scale_factor": 0.02,
    },
    "jobs_task": OFTEN,
    "jobs_trigger": OFTEN | {"autovacuum_vacuum_threshold": 2000, "fillfactor": 80},
    "jobs_job": {"vacuum_truncate": "off"},
    # With room in its page, a change to a count touches no index.
    "jobs_alert": {"fillfactor": 70, "vacuum_truncate": "off"},
}


def _tune(table: str, settings: dict[str, object]) -> migrations.RunSQL:
    values = ", ".join(f"{name} = {value}" for name, value in settings.items())
    return migrations.RunSQL(
        f"ALTER TABLE {table} SET ({values})", f"ALTER TABLE {table} RESET ({', '.join(settings)})"
    )


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0001_initial"),
    ]

    operations = [_tune(table, settings) for table, settings in TABLES.items()]
