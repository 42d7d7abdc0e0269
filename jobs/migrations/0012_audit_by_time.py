from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("jobs", "0011_summarise_jobs")]

    operations = [
        migrations.AddIndex("auditentry", models.Index(fields=["at"], name="audit_by_time")),
    ]
