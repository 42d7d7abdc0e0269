import django.contrib.postgres.fields
import django.db.models.functions.datetime
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0003_former_task_keys"),
    ]

    operations = [
        migrations.CreateModel(
            name="StartMark",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("reservation", models.BigIntegerField(db_index=True)),
                ("owner", models.BigIntegerField()),
                (
                    "runs",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(), size=None
                    ),
                ),
                (
                    "at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(), db_index=True
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="run",
            name="reservation",
            field=models.BigIntegerField(
                blank=True,
                help_text="Its claim. It has started once a mark of that lists it.",
                null=True,
            ),
        ),
        # Truncating takes a lock that would hold up every start.
        migrations.RunSQL(
            "ALTER TABLE jobs_startmark SET (vacuum_truncate = off)", migrations.RunSQL.noop
        ),
    ]
