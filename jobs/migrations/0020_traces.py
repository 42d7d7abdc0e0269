from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0019_version_of_a_run"),
    ]

    operations = [
        migrations.AddField(
            model_name="message",
            name="alerts",
            field=models.JSONField(
                blank=True, help_text="The worst, as a webhook gets them.", null=True
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="traceparent",
            field=models.TextField(
                blank=True,
                help_text="The span that it continues: a request's or a workflow's.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="task",
            name="traceparent",
            field=models.TextField(
                blank=True, help_text="The span of the request that made it.", null=True
            ),
        ),
        migrations.AddField(
            model_name="workflow",
            name="span",
            field=models.TextField(
                blank=True, help_text="Its own, as a traceparent, if tracing was on.", null=True
            ),
        ),
    ]
