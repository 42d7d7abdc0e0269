import django.db.models.deletion
from django.db import migrations, models

import jobs.models.stored


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0020_traces"),
    ]

    operations = [
        migrations.CreateModel(
            name="JobVersion",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                (
                    "definition",
                    models.JSONField(help_text="None for the job's deletion.", null=True),
                ),
                ("at", models.DateTimeField()),
                ("actor", models.TextField(blank=True, help_text="Empty if it is not known.")),
                ("interface", models.TextField(blank=True)),
                (
                    "restores",
                    models.PositiveIntegerField(help_text="The version rolled back to.", null=True),
                ),
                (
                    "job",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="versions",
                        to="jobs.job",
                    ),
                ),
            ],
            options={
                "ordering": ("job_id", "-number"),
                "constraints": [
                    models.UniqueConstraint(fields=("job", "number"), name="version_number")
                ],
            },
            bases=(jobs.models.stored.HasSpec, models.Model),
        ),
    ]
