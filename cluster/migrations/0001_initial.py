import django.contrib.postgres.fields
import django.db.models.deletion
import django.db.models.functions.datetime
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="DeadLetter",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(), db_index=True
                    ),
                ),
                ("queue", models.TextField()),
                ("exchange", models.TextField(blank=True)),
                ("message_id", models.TextField(blank=True)),
                ("cause", models.TextField()),
                ("body", models.TextField(blank=True, help_text="Its start.")),
            ],
            options={
                "ordering": ("-id",),
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(), db_index=True
                    ),
                ),
                (
                    "kind",
                    models.TextField(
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
                ("node", models.TextField()),
                ("message", models.TextField()),
            ],
            options={
                "ordering": ("-at", "-id"),
            },
        ),
        migrations.CreateModel(
            name="Inbox",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("queue", models.TextField(unique=True)),
                (
                    "batch",
                    models.BigIntegerField(default=0, help_text="The last that was committed."),
                ),
                (
                    "acknowledged",
                    models.BigIntegerField(default=0, help_text="The last known to have been."),
                ),
                ("reader", models.TextField(blank=True, help_text="The node's name.")),
                (
                    "seen_at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(),
                        help_text="Its reader's last sign of life.",
                    ),
                ),
                ("waiting", models.BigIntegerField(default=0)),
                (
                    "dead",
                    models.BigIntegerField(
                        default=0, help_text="Messages in its dead-letter queue."
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "inboxes",
                "ordering": ("queue",),
            },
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
        migrations.CreateModel(
            name="Node",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField()),
                ("host", models.TextField()),
                ("pid", models.PositiveIntegerField()),
                ("version", models.TextField()),
                (
                    "role",
                    models.TextField(
                        choices=[
                            ("all", "Scheduler and worker"),
                            ("scheduler", "Scheduler"),
                            ("worker", "Worker"),
                        ],
                        default="all",
                    ),
                ),
                (
                    "backup",
                    models.BooleanField(
                        default=False, help_text="It leads only while no main one can."
                    ),
                ),
                (
                    "labels",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), blank=True, default=list, size=None
                    ),
                ),
                (
                    "slots",
                    models.JSONField(
                        default=dict, help_text="How many runs it holds at once, by lane."
                    ),
                ),
                (
                    "started_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                (
                    "last_heartbeat",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                (
                    "expires_at",
                    models.DateTimeField(help_text="It is dead from then, unless it beats again."),
                ),
                (
                    "steady_since",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(),
                        help_text="No gap in its beats since.",
                    ),
                ),
                (
                    "draining",
                    models.BooleanField(
                        default=False, help_text="Someone told it to take no runs."
                    ),
                ),
                (
                    "stopping",
                    models.BooleanField(default=False, help_text="It was signalled to stop."),
                ),
                (
                    "trouble",
                    models.TextField(
                        blank=True, db_default="", help_text="Why it beats but can't work."
                    ),
                ),
                (
                    "ended_at",
                    models.DateTimeField(
                        blank=True, help_text="Stopped or declared dead.", null=True
                    ),
                ),
                ("stopped", models.BooleanField(default=False)),
                ("cpu_percent", models.FloatField(default=0, help_text="Of its machine.")),
                ("memory_percent", models.FloatField(default=0, help_text="Of its machine.")),
                (
                    "clock_offset",
                    models.FloatField(
                        default=0, help_text="Seconds ahead of the database's clock."
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("ended_at", None)), fields=["id"], name="node_present"
                    ),
                    models.Index(fields=["name", "id"], name="node_by_name"),
                ],
            },
        ),
        migrations.CreateModel(
            name="BrokerLink",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("address", models.TextField(help_text="Without the credentials.")),
                ("error", models.TextField(blank=True)),
                (
                    "since",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                (
                    "node",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="broker_link",
                        to="cluster.node",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("span", models.PositiveIntegerField(help_text="The stretch's length in seconds.")),
                ("start", models.DateTimeField()),
                ("node", models.TextField(blank=True)),
                ("state", models.TextField()),
                (
                    "band",
                    models.SmallIntegerField(
                        help_text="They started up to 2^(band/4) ms late; -1: never."
                    ),
                ),
                ("runs", models.PositiveBigIntegerField()),
            ],
            options={
                "verbose_name_plural": "tallies",
                "constraints": [
                    models.UniqueConstraint(
                        fields=("span", "start", "node", "state", "band"), name="tally_once"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="TallyMark",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "passed",
                    models.BigIntegerField(default=0, help_text="The last run that was looked at."),
                ),
                (
                    "newest",
                    models.BigIntegerField(default=0, help_text="The last run that existed then."),
                ),
                (
                    "unfinished",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(),
                        default=list,
                        help_text="Passed, and not counted yet.",
                        size=None,
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("id", 1)), name="tally_mark_is_one_row"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Lease",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "since",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                (
                    "holder",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="cluster.node",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(condition=models.Q(("id", 1)), name="lease_is_one_row")
                ],
            },
        ),
        migrations.CreateModel(
            name="Receipt",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("batch", models.BigIntegerField()),
                ("digest", models.UUIDField(db_index=True)),
                ("has_id", models.BooleanField()),
                ("refused", models.BooleanField(default=False)),
                (
                    "in_doubt",
                    models.BooleanField(
                        default=False, help_text="The broker may deliver it again."
                    ),
                ),
                ("at", models.DateTimeField(db_index=True)),
                (
                    "inbox",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="cluster.inbox",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("in_doubt", True)),
                        fields=["inbox"],
                        name="receipt_in_doubt",
                    )
                ],
            },
        ),
    ]
