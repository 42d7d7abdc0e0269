from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0005_trouble_and_replaced_tasks"),
    ]

    operations = [
        migrations.AddField(
            model_name="pool",
            name="last_turn_at",
            field=models.DateTimeField(
                blank=True,
                help_text="The latest start that its rate has given to a run.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="pool",
            name="rate",
            field=models.TextField(
                blank=True,
                db_default="",
                help_text="At most this many starts, such as 5/s or 100/m.",
            ),
        ),
        migrations.AddField(
            model_name="pool",
            name="spacing",
            field=models.FloatField(
                blank=True, help_text="Its rate, as seconds per start.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="pool",
            name="size",
            field=models.PositiveIntegerField(
                blank=True, help_text="At most this many runs at once in the cluster.", null=True
            ),
        ),
    ]
