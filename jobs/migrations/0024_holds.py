import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0023_files_and_planners"),
    ]

    operations = [
        migrations.CreateModel(
            name="Hold",
            fields=[
                (
                    "run",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        serialize=False,
                        to="jobs.run",
                    ),
                ),
            ],
            options={
                "verbose_name": "held run",
            },
        ),
        migrations.AddField(
            model_name="pause",
            name="restored_at",
            field=models.DateTimeField(
                blank=True, help_text="When the database was found to be a copy.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="alert",
            name="kind",
            field=models.TextField(
                choices=[
                    ("restored", "Restored copy"),
                    ("node_dead", "Node dead"),
                    ("takeover", "Database takeover"),
                    ("failures_in_a_row", "Failing repeatedly"),
                    ("failed", "Failed"),
                    ("lost", "Lost"),
                    ("missed", "Missed"),
                    ("running_for", "Running too long"),
                    ("no_success_for", "No recent success"),
                    ("recovered", "Recovered"),
                ]
            ),
        ),
        migrations.AlterField(
            model_name="alertrule",
            name="when",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.TextField(
                    choices=[
                        ("restored", "Restored copy"),
                        ("node_dead", "Node dead"),
                        ("takeover", "Database takeover"),
                        ("failures_in_a_row", "Failing repeatedly"),
                        ("failed", "Failed"),
                        ("lost", "Lost"),
                        ("missed", "Missed"),
                        ("running_for", "Running too long"),
                        ("no_success_for", "No recent success"),
                        ("recovered", "Recovered"),
                    ]
                ),
                blank=True,
                default=list,
                size=None,
            ),
        ),
    ]
