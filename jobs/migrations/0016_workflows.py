import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models

import jobs.models.stored


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0015_index_failed_backfills"),
    ]

    operations = [
        migrations.CreateModel(
            name="Watermark",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField(help_text="As a placeholder has it.")),
                (
                    "value",
                    models.TextField(
                        editable=False, help_text="Packed, under `value`. Empty: reset."
                    ),
                ),
                (
                    "as_of",
                    models.DateTimeField(
                        help_text="No run that was scheduled before this changes it."
                    ),
                ),
                ("origin", models.TextField(help_text="The run that gave it, or who reset it.")),
            ],
            options={
                "ordering": ("job_id", "name"),
            },
        ),
        migrations.CreateModel(
            name="Workflow",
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
                ("definition", models.JSONField(help_text="Its job's, as it was at the start.")),
                ("digest", models.TextField(help_text="Of the definition.")),
                ("needs_outputs", models.BooleanField(help_text="As its job's was at the start.")),
                ("progress", models.JSONField(help_text="Of each step, by name.")),
                (
                    "items",
                    models.JSONField(
                        default=dict, editable=False, help_text="By step, as packed values."
                    ),
                ),
                (
                    "stops_as",
                    models.TextField(
                        blank=True, help_text="The state that it ends in, once stopped."
                    ),
                ),
                (
                    "stops_all",
                    models.BooleanField(default=False, help_text="Even steps with when: always."),
                ),
                (
                    "is_pruned",
                    models.BooleanField(
                        default=False, help_text="Its run is gone; the rest follows."
                    ),
                ),
            ],
            bases=(jobs.models.stored.HasSpec, models.Model),
        ),
        migrations.AddField(
            model_name="job",
            name="needs_outputs",
            field=models.BooleanField(
                db_default=False, default=False, help_text="It or a follower refers to its outputs."
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="reads",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.TextField(),
                editable=False,
                help_text="The values of other runs that it refers to, such as last.cursor.",
                null=True,
                size=None,
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="inputs",
            field=models.TextField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="item",
            field=models.TextField(blank=True, help_text="As JSON, and masked.", null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="outputs",
            field=models.TextField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="parent",
            field=models.ForeignKey(
                blank=True,
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="children",
                to="jobs.run",
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="position",
            field=models.IntegerField(blank=True, help_text="Of its item, from 0.", null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="step",
            field=models.TextField(
                blank=True,
                help_text="A child's step, or the one that a retry starts from.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="work",
            field=models.TextField(editable=False, help_text="A child's own.", null=True),
        ),
        migrations.AlterField(
            model_name="job",
            name="lane",
            field=models.TextField(
                choices=[
                    ("call", "Call"),
                    ("process", "Process"),
                    ("worker", "Worker"),
                    ("workflow", "Workflow"),
                ]
            ),
        ),
        migrations.AlterField(
            model_name="run",
            name="cause",
            field=models.TextField(
                choices=[
                    ("clock", "Schedule"),
                    ("catch_up", "Catch-up"),
                    ("delay", "Fixed delay"),
                    ("follower", "After another job"),
                    ("webhook", "Webhook"),
                    ("manual", "On request"),
                    ("backfill", "Backfill"),
                    ("task", "Future task"),
                    ("retry", "Retry"),
                    ("recovery", "Recovery"),
                    ("step", "Step of a workflow"),
                ]
            ),
        ),
        migrations.AlterField(
            model_name="run",
            name="lane",
            field=models.TextField(
                choices=[
                    ("call", "Call"),
                    ("process", "Process"),
                    ("worker", "Worker"),
                    ("workflow", "Workflow"),
                ]
            ),
        ),
        migrations.AlterField(
            model_name="run",
            name="scheduled_for",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("reads__isnull", False)), fields=["id"], name="job_reading"
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("needs_outputs", True)), fields=["id"], name="job_read"
            ),
        ),
        migrations.AddField(
            model_name="watermark",
            name="job",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="watermarks",
                to="jobs.job",
            ),
        ),
        migrations.AddIndex(
            model_name="workflow",
            index=models.Index(
                condition=models.Q(("is_pruned", True)), fields=["run"], name="workflow_pruned"
            ),
        ),
        migrations.AddConstraint(
            model_name="watermark",
            constraint=models.UniqueConstraint(fields=("job", "name"), name="watermark_name"),
        ),
    ]
