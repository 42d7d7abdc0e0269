from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("jobs", "0018_apps")]

    operations = [
        migrations.AddField(
            model_name="run",
            name="version",
            field=models.IntegerField(
                blank=True,
                help_text="Of its job, as it started. A child's is its parent's.",
                null=True,
            ),
        ),
    ]
