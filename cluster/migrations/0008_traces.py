import django.contrib.postgres.fields
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("cluster", "0007_apps"),
    ]

    operations = [
        migrations.CreateModel(
            name="TraceMark",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("passed", models.BigIntegerField(help_text="The last run that was looked at.")),
                (
                    "pending",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(),
                        help_text="Passed, and not sent yet.",
                        size=None,
                    ),
                ),
                (
                    "since",
                    models.DateTimeField(help_text="A run that ended before this is not sent."),
                ),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("id", 1)), name="trace_mark_is_one_row"
                    )
                ],
            },
        ),
    ]
