"""Only the code's names change. The tables keep theirs, so nodes of 0.1.0 go on working."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("cluster", "0002_vacuum_settings")]

    operations = [
        migrations.AlterModelTable("Lease", "cluster_lease"),
        migrations.RenameModel("Lease", "Leadership"),
        migrations.AlterModelOptions("Leadership", {"verbose_name_plural": "leadership"}),
        migrations.AlterField(
            "Node",
            "slots",
            models.JSONField(
                default=dict,
                db_column="slots",
                help_text="How many runs it holds at once, by lane.",
            ),
        ),
        migrations.RenameField("Node", "slots", "capacity"),
    ]
