"""A row of each kind for the routes to act on, with words in them that must not get out."""

from django.apps import apps
from django.contrib.auth.models import User
from django.utils import timezone

from cluster.consumer.models import DeadLetter
from cluster.models import Acknowledgement, Event, Leadership, Tally, TallyMark, TraceMark
from jobs.engine.sql import database_now
from jobs.models import Delivery, Grant, Hold, Retention, Role, StartMark, Workflow
from jobs.operations import alerting, pausing
from jobs.operations.apps import save_apps
from jobs.operations.calendars import save_calendars
from jobs.operations.connections import save_connections
from jobs.operations.pools import save_pools
from jobs.operations.secrets import set_secret
from jobs.operations.tasks import schedule_tasks
from jobs.operations.watermarks import reset_watermarks
from jobs.schedules import CalendarSpec
from jobs.specs.alerts import ChannelSpec, RuleSpec
from jobs.specs.app import AppSpec
from jobs.specs.connection import ConnectionSpec
from jobs.specs.task import TaskSpec
from tests.jobs.pages.conftest import add_run
from tests.jobs.workflows.driving import opened, step
from tests.rig import engine, jobs
from tests.rig.api import new_token

ANYONE, SIGNED_IN = -1, 0
VIEWER, OPERATOR, EDITOR, ADMIN = Role

TYPED = "typed-credential"  # For editors and admins of its group.
SECRET = "secret-value"  # For nobody.
PRIVATE = "wages"  # The job's name: for those with a role in its group.
URL = f"http://ann:{TYPED}@127.0.0.1:1/?key={TYPED}"
PARAMS = {"api_token": TYPED}
CALL = {"url": URL, "headers": {"Authorization": f"Bearer {TYPED}"}}


def build():
    """Returns ids by name: a model's name is its first row's, or 0 if it has none."""
    actor = jobs.ADMIN
    trigger = {"cron": "0 9 * * *", "params": PARAMS}
    jobs.save(PRIVATE, group="payroll", http=URL + "-old")
    incremental = CALL | {"body": "${{ last.api_token }}"}
    job = jobs.save(PRIVATE, trigger, group="payroll", http=incremental, params=PARAMS)
    reset_watermarks(actor, job, "api_token", TYPED)
    add_run(job, "failed", command=f"GET {URL}", output=f"bad key {TYPED}", params=PARAMS)
    running = add_run(job, "running")
    Hold.objects.create(run=jobs.start(job, **PARAMS))
    awaiting = add_run(job, "running", exclusive=False, awaits_until=timezone.now())
    task = {"at": "2100-01-01", "group": "payroll", "name": PRIVATE, "params": PARAMS}
    tasks = [task | {"key": "own", "http": CALL}, task | {"job": PRIVATE}]
    _, job_task = schedule_tasks(actor, [*map(TaskSpec.parse, tasks)])
    Delivery.objects.create(job=job, outcome="accepted", verified=True, key=PRIVATE, sender="::1")
    DeadLetter.objects.create(queue="q", cause=f"there is no job {PRIVATE}", body=URL)
    pausing.set_group_paused(actor, "held", True)
    save_pools(actor, {"db": 2})
    save_calendars(actor, [CalendarSpec(name="work")])
    set_secret(actor, "KEY", SECRET)
    partner = {"name": "partner", "url": "http://127.0.0.1:1", "groups": ["payroll"]}
    save_connections(actor, [ConnectionSpec.parse(partner | {"headers": {"X-Key": TYPED}})])
    shop = {"name": "shop", "interpreter": "python", "cwd": "/srv/shop", "group": "payroll"}
    save_apps(actor, [AppSpec.parse(shop | {"env": {"API_KEY": TYPED}})])
    channels = [ChannelSpec(name=n, url=f"json://127.0.0.1:1/{SECRET}") for n in ("spare", "used")]
    alerting.save_channels(actor, channels)
    alerting.save_rules(actor, [RuleSpec(name="late", channel="used", group="payroll")])
    alerting.send_test(actor, apps.get_model("jobs.Channel").objects.get(name="used"))
    Retention.objects.get_or_create(pk=1)
    Grant.objects.create(user=User.objects.create(username="ann"), role=VIEWER)
    new_token("viewer")
    Leadership.objects.update_or_create(pk=1, defaults={"holder": engine.node("a")})
    engine.node("gone", ended_at=database_now())
    Event.record("joined", "a", "joined")
    Acknowledgement.objects.create(kind="failing", subject=str(job), through=timezone.now())
    begun = {"definition": job.definition, "needs_outputs": False, "progress": {}}
    Workflow.objects.create(run=awaiting, **begun)
    StartMark.objects.create(reservation=1, owner=1, runs=[running.pk])
    Tally.objects.create(span=60, start=timezone.now(), state="failed", band=1, runs=1)
    TallyMark.objects.get_or_create(pk=1)
    TraceMark.objects.create(pk=1, passed=0, pending=[], since=timezone.now())
    flow = opened(engine.node("b"), step("first", http=CALL), group="payroll")
    firsts = {
        model._meta.model_name: model._base_manager.order_by("pk").values_list("pk").first()
        for model in apps.get_models()
        if model._meta.app_label != "django_q"
    }
    others = {"running": running.pk, "awaiting": awaiting.pk, "job_task": job_task.pk}
    others["flow"] = flow.pk
    return {name: row[0] if row else 0 for name, row in firsts.items()} | others
