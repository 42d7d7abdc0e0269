from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("cluster", "0001_initial"),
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
                    ("restarted", "Workers restarted"),
                    ("takeover", "Database taken over"),
                ]
            ),
        ),
        migrations.CreateModel(
            name="DatabaseServer",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("timeline", models.PositiveBigIntegerField()),
                ("address", models.TextField()),
                ("started_at", models.DateTimeField()),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("id", 1)), name="database_is_one_row"
                    )
                ],
            },
        ),
    ]
