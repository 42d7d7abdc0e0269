from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("jobs", "0009_lines_of_descent_and_pauses")]

    operations = [
        migrations.AddField("job", "summary", models.TextField(editable=False, null=True)),
        migrations.AddField("job", "masked_summary", models.TextField(editable=False, null=True)),
    ]
