"""Adds the table by which a logical copy is known. See cluster/restores/origin.py."""

from typing import Any

from django.db import migrations, models

from cluster.restores import origin

# A dump from before this table has no such rows. But a restore writes all the rows of a table in one
# transaction, where the original had many. If no node has written since, it is a copy not yet used.
IS_UNUSED_COPY = """
SELECT (SELECT count(DISTINCT xmin::text) = 1 FROM django_migrations WHERE app = 'auth')
    AND (SELECT count(DISTINCT xmin::text) <= 1 FROM cluster_node)
    AND (SELECT count(DISTINCT xmin::text) <= 1 FROM cluster_event WHERE kind = ANY(%s))
    AND (SELECT count(DISTINCT xmin::text) <= 1 FROM (
        SELECT xmin FROM jobs_run WHERE state = 'succeeded' ORDER BY id DESC LIMIT 1000) latest)
"""


def add_origin(_: object, editor: Any) -> None:
    with editor.connection.cursor() as cursor:
        if origin.TABLE in editor.connection.introspection.table_names(cursor):
            return  # `tickwell restore` has made it.
        cursor.execute(origin.CREATE_AS_COPY)
        cursor.execute(IS_UNUSED_COPY, [["joined", "took_lead", "stopped"]])
        if not cursor.fetchone()[0]:
            origin.make_original()


def remove_origin(_: object, editor: Any) -> None:
    editor.execute(f"DROP TABLE {origin.TABLE}")


class Migration(migrations.Migration):
    dependencies = [
        ("cluster", "0009_stopping_since"),
        ("jobs", "0001_initial"),
        ("auth", "0001_initial"),
    ]

    operations = [
        migrations.AlterField(
            model_name="event",
            name="kind",
            field=models.TextField(
                choices=[
                    ("joined", "Joined"),
                    ("stopped", "Stopped"),
                    ("died", "Died"),
                    ("rejoined", "Rejoined"),
                    ("took_lead", "Took the lead"),
                    ("lost_lead", "Lost the lead"),
                    ("drained", "Drained"),
                    ("undrained", "Undrained"),
                    ("runs_lost", "Runs lost"),
                    ("restarted", "Process restarted"),
                    ("takeover", "Database taken over"),
                    ("restored", "Database restored"),
                    ("outage", "Without the database"),
                    ("paused", "Cluster paused"),
                    ("resumed", "Cluster resumed"),
                ]
            ),
        ),
        migrations.RunPython(add_origin, remove_origin),
    ]
