import uuid

import django.contrib.postgres.fields
import django.db.models.deletion
import django.db.models.fields.json
import django.db.models.functions.datetime
import django.db.models.functions.text
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Calendar",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField(unique=True)),
                ("definition", models.JSONField()),
            ],
            options={
                "ordering": ("name",),
            },
        ),
        migrations.CreateModel(
            name="Channel",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField(unique=True)),
                ("at_most_every", models.DurationField()),
                ("ping_every", models.DurationField(blank=True, null=True)),
                (
                    "quiet_until",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(),
                        help_text="No message or ping before.",
                    ),
                ),
                ("worked_at", models.DateTimeField(blank=True, null=True)),
                ("error", models.TextField(blank=True, help_text="Why the last try failed.")),
            ],
            options={
                "ordering": ("name",),
            },
        ),
        migrations.CreateModel(
            name="Pause",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("group", models.TextField(blank=True, unique=True)),
                (
                    "since",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("by", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Pool",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField(unique=True)),
                (
                    "size",
                    models.PositiveIntegerField(
                        help_text="At most this many runs at once in the cluster."
                    ),
                ),
            ],
            options={
                "ordering": ("name",),
            },
        ),
        migrations.CreateModel(
            name="Secret",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField(unique=True)),
                ("sealed", models.TextField(editable=False)),
                ("updated_at", models.DateTimeField(auto_now=True)),
                ("updated_by", models.TextField()),
            ],
            options={
                "ordering": ("name",),
            },
        ),
        migrations.CreateModel(
            name="Token",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField()),
                (
                    "digest",
                    models.TextField(help_text="The token itself is not kept.", unique=True),
                ),
                (
                    "ending",
                    models.TextField(help_text="Its last characters, to tell it from others."),
                ),
                (
                    "role",
                    models.PositiveSmallIntegerField(
                        choices=[(1, "Viewer"), (2, "Operator"), (3, "Editor"), (4, "Admin")]
                    ),
                ),
                (
                    "groups",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(),
                        blank=True,
                        default=list,
                        help_text="Empty: all.",
                        size=None,
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("created_by", models.TextField()),
                ("expires_at", models.DateTimeField(blank=True, null=True)),
                ("revoked_at", models.DateTimeField(blank=True, null=True)),
                (
                    "last_used_at",
                    models.DateTimeField(blank=True, help_text="To the minute.", null=True),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Grant",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "role",
                    models.PositiveSmallIntegerField(
                        choices=[(1, "Viewer"), (2, "Operator"), (3, "Editor"), (4, "Admin")]
                    ),
                ),
                (
                    "group",
                    models.TextField(
                        blank=True, help_text="A job group, or empty for all of them."
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="grants",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "lane",
                    models.TextField(
                        choices=[("call", "Call"), ("process", "Process"), ("worker", "Worker")]
                    ),
                ),
                ("exclusive", models.BooleanField(default=True)),
                ("pool", models.TextField(blank=True)),
                ("priority", models.SmallIntegerField(default=5)),
                (
                    "nodes",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), blank=True, default=list, size=None
                    ),
                ),
                (
                    "labels",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), blank=True, default=list, size=None
                    ),
                ),
                ("group", models.TextField()),
                ("name", models.TextField()),
                (
                    "definition",
                    models.JSONField(help_text="As a job file has it. The rest follows from this."),
                ),
                (
                    "work",
                    models.TextField(help_text="The part of the definition that a node reads."),
                ),
                (
                    "words",
                    models.GeneratedField(
                        db_persist=True,
                        expression=django.db.models.functions.text.Lower(
                            django.db.models.functions.text.Concat(
                                "group",
                                models.Value("/"),
                                "name",
                                models.Value(" "),
                                django.db.models.fields.json.KeyTextTransform(
                                    "description", "definition"
                                ),
                                output_field=models.TextField(),
                            )
                        ),
                        help_text="What a search reads.",
                        output_field=models.TextField(),
                    ),
                ),
                (
                    "overlap",
                    models.TextField(
                        choices=[
                            ("queue", "Queue"),
                            ("skip", "Skip"),
                            ("replace", "Replace"),
                            ("allow", "Allow"),
                        ],
                        default="queue",
                    ),
                ),
                ("paused", models.BooleanField(default=False)),
                (
                    "held",
                    models.BooleanField(
                        default=False, help_text="Paused, or its group or the cluster is."
                    ),
                ),
                (
                    "failures",
                    models.PositiveIntegerField(default=0, help_text="Slots that failed in a row."),
                ),
                ("version", models.PositiveIntegerField(default=0)),
                (
                    "updated_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                (
                    "carrier",
                    models.BooleanField(
                        db_default=False,
                        default=False,
                        help_text="It only stands for a group's own tasks.",
                    ),
                ),
                ("deleted_at", models.DateTimeField(blank=True, null=True)),
            ],
            options={
                "ordering": ("group", "name"),
                "indexes": [
                    models.Index(
                        condition=models.Q(("carrier", False), ("deleted_at", None)),
                        fields=["group"],
                        name="job_in_group",
                    ),
                    models.Index(
                        condition=models.Q(("failures__gt", 0)), fields=["id"], name="job_failing"
                    ),
                ],
                "constraints": [models.UniqueConstraint(fields=("group", "name"), name="job_name")],
            },
        ),
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("actor", models.TextField()),
                ("interface", models.TextField()),
                ("verb", models.TextField()),
                ("subject", models.TextField()),
                ("before", models.JSONField(blank=True, null=True)),
                ("after", models.JSONField(blank=True, null=True)),
                (
                    "job",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="audit",
                        to="jobs.job",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "audit entries",
                "ordering": ("-id",),
            },
        ),
        migrations.CreateModel(
            name="AlertRule",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField(unique=True)),
                ("group", models.TextField(blank=True)),
                (
                    "when",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(
                            choices=[
                                ("node_dead", "Node dead"),
                                ("takeover", "Database takeover"),
                                ("failures_in_a_row", "Failing repeatedly"),
                                ("failed", "Failed"),
                                ("lost", "Lost"),
                                ("missed", "Missed"),
                                ("running_for", "Running too long"),
                                ("no_success_for", "No recent success"),
                                ("recovered", "Recovered"),
                            ]
                        ),
                        blank=True,
                        default=list,
                        size=None,
                    ),
                ),
                ("failures_in_a_row", models.PositiveIntegerField(blank=True, null=True)),
                ("running_for", models.DurationField(blank=True, null=True)),
                ("no_success_for", models.DurationField(blank=True, null=True)),
                (
                    "since",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                (
                    "told",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(),
                        default=list,
                        help_text="What it found at the last look.",
                        size=None,
                    ),
                ),
                (
                    "marks",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(),
                        default=list,
                        help_text="Newest run at each look.",
                        size=None,
                    ),
                ),
                (
                    "channel",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="rules",
                        to="jobs.channel",
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="alert_rules",
                        to="jobs.job",
                    ),
                ),
            ],
            options={
                "ordering": ("name",),
            },
        ),
        migrations.CreateModel(
            name="Retention",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("definition", models.JSONField(blank=True, default=dict)),
            ],
            options={
                "verbose_name_plural": "retention",
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("id", 1)), name="retention_is_one_row"
                    )
                ],
            },
        ),
        migrations.AddField(
            model_name="channel",
            name="secret",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="jobs.secret",
            ),
        ),
        migrations.CreateModel(
            name="Task",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("slot", models.UUIDField(help_text="Of its runs, and so their Idempotency-Key.")),
                ("group", models.TextField()),
                ("key", models.TextField()),
                (
                    "holds_key",
                    models.BooleanField(default=True, help_text="No later task has its key."),
                ),
                ("name", models.TextField(blank=True)),
                (
                    "definition",
                    models.JSONField(help_text="What it lays over its job's definition."),
                ),
                ("work", models.JSONField(help_text="The part of that which a node reads.")),
                ("params", models.JSONField(blank=True, null=True)),
                ("lane", models.TextField(blank=True, help_text="Of its own action.")),
                ("at", models.DateTimeField()),
                ("expires_at", models.DateTimeField(blank=True, null=True)),
                (
                    "planned",
                    models.BooleanField(
                        default=False, help_text="It has a run, or will never have one."
                    ),
                ),
                (
                    "outcome",
                    models.TextField(
                        blank=True, help_text="The state of its last attempt, once known."
                    ),
                ),
                ("reason", models.TextField(blank=True)),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("created_by", models.TextField()),
                (
                    "job",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        help_text="The job to run; for a task with an action of its own, its group's carrier.",
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="tasks",
                        to="jobs.job",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Trigger",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("position", models.PositiveSmallIntegerField()),
                ("definition", models.JSONField()),
                ("paused", models.BooleanField(default=False)),
                (
                    "active",
                    models.BooleanField(
                        default=False, help_text="Neither it nor its job is paused."
                    ),
                ),
                ("anchor", models.DateTimeField(help_text="Where an interval's grid starts.")),
                (
                    "next_at",
                    models.DateTimeField(
                        blank=True, help_text="The first unplanned slot.", null=True
                    ),
                ),
                (
                    "planned",
                    models.PositiveBigIntegerField(default=0, help_text="Counts towards max_runs."),
                ),
                (
                    "error",
                    models.TextField(blank=True, help_text="Why its next slot can't be computed."),
                ),
                (
                    "calendar",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="jobs.calendar",
                    ),
                ),
                (
                    "follows",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="followers",
                        to="jobs.job",
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="triggers",
                        to="jobs.job",
                    ),
                ),
            ],
            options={
                "ordering": ("job_id", "position"),
            },
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "lane",
                    models.TextField(
                        choices=[("call", "Call"), ("process", "Process"), ("worker", "Worker")]
                    ),
                ),
                ("exclusive", models.BooleanField(default=True)),
                ("pool", models.TextField(blank=True)),
                ("priority", models.SmallIntegerField(default=5)),
                (
                    "nodes",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), blank=True, default=list, size=None
                    ),
                ),
                (
                    "labels",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), blank=True, default=list, size=None
                    ),
                ),
                (
                    "slot",
                    models.UUIDField(help_text="The same for every attempt: the Idempotency-Key."),
                ),
                ("attempt", models.PositiveSmallIntegerField(default=1)),
                (
                    "cause",
                    models.TextField(
                        choices=[
                            ("clock", "Schedule"),
                            ("catch_up", "Catch-up"),
                            ("delay", "Fixed delay"),
                            ("follower", "After another job"),
                            ("manual", "On request"),
                            ("backfill", "Backfill"),
                            ("task", "Future task"),
                            ("retry", "Retry"),
                            ("recovery", "Recovery"),
                        ]
                    ),
                ),
                (
                    "origin",
                    models.TextField(
                        blank=True, help_text="Who asked for it, or the run it follows."
                    ),
                ),
                ("recoveries", models.PositiveSmallIntegerField(default=0)),
                (
                    "params",
                    models.JSONField(
                        blank=True, help_text="These go on top of the job's.", null=True
                    ),
                ),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("running", "Running"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("timed_out", "Timed out"),
                            ("cancelled", "Cancelled"),
                            ("lost", "Lost"),
                            ("skipped", "Skipped"),
                            ("missed", "Missed"),
                            ("expired", "Expired"),
                        ],
                        default="waiting",
                    ),
                ),
                ("reason", models.TextField(blank=True)),
                (
                    "held",
                    models.BooleanField(
                        default=False, help_text="It waits for its job to be resumed."
                    ),
                ),
                (
                    "stop_request",
                    models.TextField(blank=True, help_text="Why its node is asked to stop it."),
                ),
                ("scheduled_for", models.DateTimeField()),
                ("timezone", models.TextField(default="UTC")),
                (
                    "count",
                    models.PositiveBigIntegerField(
                        default=1, help_text="The slots this row stands for."
                    ),
                ),
                (
                    "last_slot",
                    models.DateTimeField(blank=True, help_text="The end of a stretch.", null=True),
                ),
                ("due_at", models.DateTimeField(help_text="It does not start before this.")),
                (
                    "misfire_at",
                    models.DateTimeField(blank=True, help_text="Nor after this.", null=True),
                ),
                (
                    "ticket",
                    models.SmallIntegerField(
                        default=0, help_text="Picks the node that is preferred."
                    ),
                ),
                (
                    "pinned_to",
                    models.TextField(blank=True, help_text="It must run on the node of this name."),
                ),
                (
                    "owner",
                    models.BigIntegerField(
                        blank=True, help_text="That start of the node.", null=True
                    ),
                ),
                ("node", models.TextField(blank=True)),
                (
                    "awaits_until",
                    models.DateTimeField(
                        blank=True,
                        help_text="It has no owner, and waits for a reported result.",
                        null=True,
                    ),
                ),
                ("started_at", models.DateTimeField(blank=True, null=True)),
                ("finished_at", models.DateTimeField(blank=True, null=True)),
                (
                    "command",
                    models.TextField(blank=True, help_text="The request, command or function."),
                ),
                (
                    "code",
                    models.SmallIntegerField(
                        blank=True, help_text="HTTP status or exit code.", null=True
                    ),
                ),
                ("output", models.TextField(blank=True)),
                (
                    "job",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="runs",
                        to="jobs.job",
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="jobs.task",
                    ),
                ),
                (
                    "trigger",
                    models.ForeignKey(
                        blank=True,
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="jobs.trigger",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.TextField(
                        choices=[
                            ("node_dead", "Node dead"),
                            ("takeover", "Database takeover"),
                            ("failures_in_a_row", "Failing repeatedly"),
                            ("failed", "Failed"),
                            ("lost", "Lost"),
                            ("missed", "Missed"),
                            ("running_for", "Running too long"),
                            ("no_success_for", "No recent success"),
                            ("recovered", "Recovered"),
                        ]
                    ),
                ),
                ("subject", models.TextField()),
                ("text", models.TextField()),
                ("run_id", models.BigIntegerField(blank=True, null=True)),
                ("times", models.PositiveBigIntegerField(default=1)),
                ("at", models.DateTimeField()),
                (
                    "channel",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="jobs.channel",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("channel", "kind", "subject"), name="alert_once"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Message",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.UUIDField(default=uuid.uuid4, help_text="The same at every try.")),
                ("title", models.TextField()),
                ("body", models.TextField()),
                (
                    "tone",
                    models.TextField(
                        help_text="Apprise's type: info, success, warning or failure."
                    ),
                ),
                ("is_test", models.BooleanField(default=False)),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("tries", models.PositiveIntegerField(default=0)),
                (
                    "next_try",
                    models.DateTimeField(
                        blank=True, db_default=django.db.models.functions.datetime.Now(), null=True
                    ),
                ),
                (
                    "sender",
                    models.BigIntegerField(
                        blank=True, help_text="The node that is trying.", null=True
                    ),
                ),
                (
                    "in_doubt",
                    models.BooleanField(
                        default=False, help_text="A try ended with no known outcome."
                    ),
                ),
                ("sent_at", models.DateTimeField(blank=True, null=True)),
                ("error", models.TextField(blank=True)),
                (
                    "channel",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="messages",
                        to="jobs.channel",
                    ),
                ),
            ],
            options={
                "ordering": ("-id",),
                "indexes": [
                    models.Index(
                        condition=models.Q(("next_try__isnull", False)),
                        fields=["channel"],
                        name="message_unsent",
                    )
                ],
            },
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("planned", False)), fields=["at"], name="task_due"
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(fields=["outcome", "at", "id"], name="task_by_outcome"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(fields=["group", "outcome", "at", "id"], name="task_by_group"),
        ),
        migrations.AddConstraint(
            model_name="task",
            constraint=models.UniqueConstraint(
                condition=models.Q(("holds_key", True)), fields=("key", "group"), name="task_key"
            ),
        ),
        migrations.AddIndex(
            model_name="trigger",
            index=models.Index(fields=["next_at", "job"], name="trigger_due"),
        ),
        migrations.AddIndex(
            model_name="trigger",
            index=models.Index(
                condition=models.Q(("error", ""), _negated=True),
                fields=["id"],
                name="trigger_broken",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("held", False), ("state", "waiting")),
                fields=["lane", "-priority", "due_at"],
                name="run_next",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("held", False), ("state", "waiting")),
                fields=["lane", "due_at", "job"],
                name="run_agenda",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("state", "waiting")),
                fields=["job", "scheduled_for"],
                name="run_queue",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["job", "scheduled_for"], name="run_by_job"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["scheduled_for", "id"], name="run_by_time"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(
                    (
                        "state__in",
                        [
                            "failed",
                            "timed_out",
                            "cancelled",
                            "lost",
                            "skipped",
                            "missed",
                            "expired",
                        ],
                    )
                ),
                fields=["state", "scheduled_for"],
                name="run_by_trouble",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(fields=("slot", "attempt"), name="run_once"),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                models.F("job"),
                models.Case(
                    models.When(exclusive=True, then=0),
                    default=models.F("id"),
                    output_field=models.BigIntegerField(),
                ),
                condition=models.Q(("state", "running")),
                name="run_no_overlap",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(
                        ("finished_at", None),
                        ("owner", None),
                        ("started_at", None),
                        ("state", "waiting"),
                    ),
                    models.Q(
                        models.Q(("state", "running")),
                        models.Q(
                            ("owner__isnull", False),
                            ("awaits_until__isnull", False),
                            _connector="OR",
                        ),
                        ("finished_at", None),
                        ("started_at__isnull", False),
                    ),
                    models.Q(
                        ("finished_at__isnull", False),
                        (
                            "state__in",
                            [
                                "succeeded",
                                "failed",
                                "timed_out",
                                "cancelled",
                                "lost",
                                "skipped",
                                "missed",
                                "expired",
                            ],
                        ),
                    ),
                    _connector="OR",
                ),
                name="run_state_is_possible",
            ),
        ),
    ]
