from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("cluster", "0003_plain_names"),
    ]

    operations = [
        migrations.AddField(
            model_name="node",
            name="failing_loops",
            field=models.JSONField(blank=True, db_default=[], default=list),
        ),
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
                ]
            ),
        ),
    ]
