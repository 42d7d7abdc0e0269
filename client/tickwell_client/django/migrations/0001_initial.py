from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    operations = [
        migrations.CreateModel(
            name="OutboxTask",
            fields=[
                ("key", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("app", models.CharField(max_length=200)),
                ("body", models.TextField()),
                ("refusal", models.TextField(blank=True, default="")),
            ],
        ),
        migrations.CreateModel(
            name="Receipt",
            fields=[
                ("key", models.CharField(max_length=200, primary_key=True, serialize=False)),
                ("value", models.TextField()),
                ("created_at", models.DateTimeField(db_index=True)),
            ],
        ),
    ]
