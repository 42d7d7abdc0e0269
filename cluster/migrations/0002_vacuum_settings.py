"""Room in each page for rows that are rewritten all day, so that no index has to follow them."""

from django.db import migrations

TABLES: dict[str, dict[str, object]] = {
    # Truncating takes a lock, which would hold up every heartbeat.
    "cluster_node": {"fillfactor": 50, "vacuum_truncate": "off"},
    "cluster_tally": {
        "fillfactor": 80,
        "autovacuum_vacuum_scale_factor": 0.02,
        "vacuum_truncate": "off",
    },
}


def _tune(table: str, settings: dict[str, object]) -> migrations.RunSQL:
    values = ", ".join(f"{name} = {value}" for name, value in settings.items())
    return migrations.RunSQL(
        f"ALTER TABLE {table} SET ({values})", f"ALTER TABLE {table} RESET ({', '.join(settings)})"
    )


class Migration(migrations.Migration):
    dependencies = [
        ("cluster", "0001_initial"),
    ]

    operations = [_tune(table, settings) for table, settings in TABLES.items()]
