"""Writes this folder's files by running release 0.1.0: its nodes, PostgreSQL and RabbitMQ.

    git worktree add ../0.1.0 ab41250 && make -C ../0.1.0 install
    ../0.1.0/.venv/bin/python tests/releases/v0_1_0/write.py

Every import of the project below is the release's. The cluster gets a history and work under way,
then loses its database and its last node, and is dumped. A new node of 0.1.0 then carries on from
there, and the calls that it makes are kept as what a later release must do too.
"""

# ruff: noqa: E402
import json
import logging
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing
from datetime import timedelta
from hashlib import sha256
from pathlib import Path

import django

HERE = Path(__file__).resolve().parent
SECRET_KEY = "the key of a cluster that only ever existed in the tests"
PASSWORD = "correct horse battery"
CENTURY = timedelta(days=36_500)

scratch = tempfile.TemporaryDirectory()
HOME = Path(scratch.name)
for variable in [name for name in os.environ if name.startswith(("DATABASE_URL", "TICKWELL_"))]:
    del os.environ[variable]
os.environ.update(
    DJANGO_SETTINGS_MODULE="scheduler_site.settings",
    TICKWELL_HOME=str(HOME),
    TICKWELL_SECRET_KEY=SECRET_KEY,
)
django.setup()

from cluster.draining import set_draining
from cluster.totals import roll_up
from django.conf import settings
from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.auth.models import Group, Permission, User
from django.db import connection
from django.db.models.functions import Now
from django.test import Client
from jobs.access import Actor
from jobs.spec import JobSpec
from jobs.task_spec import TaskSpec

from cluster.consumer.models import DeadLetter, Inbox, Receipt
from cluster.database.launching import programs_for
from cluster.database.private import PrivateDatabase
from cluster.database.url import database_settings
from cluster.models import Event, Node, Tally
from jobs.engine.sql import database_now
from jobs.jobfile.applying import apply_file
from jobs.jobfile.reading import read
from jobs.models import Alert, Cause, Channel, Job, Message, Run, State, Task
from jobs.operations.alerting import send_test
from jobs.operations.pausing import set_group_paused, set_jobs_paused
from jobs.operations.running import backfill, cancel, run_now
from jobs.operations.saving import delete_jobs, save_jobs
from jobs.operations.secrets import set_secret
from jobs.operations.tasks import cancel_tasks, schedule_tasks
from jobs.operations.tokens import TokenSpec, create_token, revoke_tokens
from scheduler_site.accounts.users import UserSpec, save_user
from scheduler_site.models import Identity
from tests.rig import nodes as rig_nodes
from tests.rig.broker import Broker, RabbitMQ
from tests.rig.jobs import ended, in_seconds, reaches
from tests.rig.processes import TICKWELL
from tests.rig.target import Target
from tests.rig.waiting import wait_for

RELEASE = rig_nodes.ROOT
ADA = Actor("ada", "browser")


def tickwell(*arguments):
    return subprocess.check_output([TICKWELL, *arguments], text=True)


def job(key):
    return Job.objects.named(key)


def start(name, **options):
    return run_now(ADA, [job(name)], **options)[0]


def task(key, seconds, **fields):
    fields = {"key": key, "group": "shop", "at": in_seconds(seconds)} | fields
    return schedule_tasks(ADA, [TaskSpec.parse(fields)])[0]


def add_people():
    """The tokens by name, and ada's session."""
    grants = {
        "ada": [{"role": "admin"}],
        "eve": [{"role": "editor", "group": "billing"}, {"role": "viewer"}],
        "otto": [{"role": "operator"}],
        "gone": [{"role": "viewer"}],
    }
    for name, roles in grants.items():
        save_user(ADA, name, UserSpec(grants=roles, password=PASSWORD, active=name != "gone"))
    first = User.objects.create_superuser("admin", "admin@example.com", PASSWORD)
    outsider = User.objects.create_user("sso")
    Identity.objects.create(user=outsider, issuer="https://login.example.com", subject="1042")
    # Tickwell makes no use of these tables of Django's, but a site's own scripts may have.
    permission, group = Permission.objects.get(codename="view_job"), Group.objects.create(name="x")
    group.permissions.add(permission)
    outsider.groups.add(group)
    outsider.user_permissions.add(permission)
    LogEntry.objects.log_actions(first.pk, [group], CHANGE, "Changed name.")

    settings.SESSION_COOKIE_AGE = int(CENTURY.total_seconds())
    browser = Client()
    for password in (PASSWORD, "wrong"):
        browser.post("/accounts/login/", {"username": "ada", "password": password})

    specs = [
        TokenSpec(name="deploy", role="admin"),
        TokenSpec(
            name="billing", role="viewer", groups=["billing"], expires_at="2999-01-01T00:00Z"
        ),
        TokenSpec(name="expired", role="editor", expires_at=in_seconds(1)),
        TokenSpec(name="revoked", role="operator"),
    ]
    tokens = {spec.name: create_token(ADA, spec) for spec in specs}
    revoke_tokens(ADA, [tokens["revoked"][0]])
    Client(headers={"Authorization": f"Bearer {tokens['deploy'][1]}"}).get("/api/v1/jobs")
    session = browser.cookies[settings.SESSION_COOKIE_NAME].value
    return {name: text for name, (_, text) in tokens.items()}, session


def add_jobs(service):
    """The secrets by name."""
    secrets = {
        "API_KEY": "key-0123456789",
        "PEM": "-----BEGIN ÜBUNG-----\nAAAA\n-----END ÜBUNG-----",
        "OPS_URL": f"json://{service}/ops",
        "PING_URL": f"http://{service}/ping",
    }
    for name, value in secrets.items():
        set_secret(ADA, name, value)
    now, text = in_seconds(0), (HERE / "given.yaml").read_text().replace("SERVICE", service)
    text = re.sub(r"T\+(\d+)", lambda n: (now + timedelta(seconds=int(n[1]))).isoformat(), text)
    apply_file(ADA, read(text.encode(), "given.yaml"), dry_run=False, prune=False)
    set_group_paused(ADA, "paused", True)
    return secrets


def make_history(nodes, broker, url):
    doomed = nodes.start("doomed", "--role", "worker")
    reaches(start("past/recovered"), "running")
    time.sleep(0.5)  # For its command to begin.
    doomed.kill()
    backup = nodes.start("backup", "--role", "scheduler", "--backup")
    nodes.start("main")
    set_draining(ADA, "main", True)
    set_draining(ADA, "main", False)
    broker.channel.queue_declare("outbox")

    for name in ("past/message", "past/failing", "past/slow", "past/deleted"):
        ended(start(name))
    ended(start("past/function", params={"to": "Zoë"}, key="report-2027-03"))
    ended(start('billing/Größe & "Maß"'))
    cancel(ADA, [reaches(start("past/cancelled"), "running")])
    delete_jobs(ADA, [job("past/deleted")])
    new_year = database_now().replace(year=2025, month=1, day=1, hour=0, minute=0, second=0)
    backfill(ADA, job("past/backfilled"), new_year - timedelta(days=400), new_year)

    task("succeeded", -1, job="past/function", group="past", params={"to": "tasks"}, name="Greet")
    task("failed", -1, http={"url": f"{url}/status/500"})
    task("timed-out", -1, shell={"command": "sleep 600"}, timeout="200ms")
    task("expired", -60, http={"url": url}, expires_at=in_seconds(-30))
    for key in ("cancelled", "replaced", "replaced"):
        task(key, 0, at="2999-01-01T00:00Z", http={"url": url}, retries=2)
    cancel_tasks(ADA, [("shop", "cancelled")])
    order = {"at": "2999-01-01T00:00Z", "message": {"exchange": "events", "type": "DEPLOY"}}
    wait_for(Inbox.objects.exists, "a node reads the queue")
    broker.send("schedule", order, b"not JSON")
    broker.send("schedule", order | {"key": "orders/1042"}, message_id="m-1")
    wait_for(lambda: Receipt.objects.count() == 3 and DeadLetter.objects.exists(), "all are read")

    for channel in Channel.objects.filter(ping_every=None):
        send_test(ADA, channel)
    wait_for(
        Run.objects.filter(job=job("past/misfired"), count=1).exclude(reason="").exists, "late"
    )
    wait_for(lambda: not Run.objects.filter(scheduled_for__gt=Now()).exists(), "all are due")
    late = nodes.start("late", "--label", "late")
    wait_for(lambda: not Run.objects.filter(finished_at=None).exists(), "all have ended")
    late.stop()
    backup.stop()
    fates = {"sent", "retrying", "given up"}
    wait_for(lambda: fates <= {message.state for message in Message.objects.all()}, "alerts go")
    wait_for(Tally.objects.exists, "runs are tallied", 60)
    # What a short life does not give: totals of old tallies, and the rarer events.
    old = database_now().replace(minute=0, second=0, microsecond=0) - timedelta(days=2)
    Tally.objects.create(span=3600, start=old, node="main", state="succeeded", band=4, runs=1000)
    roll_up()
    for kind in sorted(set(Event.Kind) - set(Event.objects.values_list("kind", flat=True))):
        Event.record(kind, "main", f"had the event {kind}")


def leave_work_open(url):
    """Whatever must happen once the cluster is back calls a path with /due/ in it."""
    for name in ("open/lost", "open/recovered", "open/spooled", "open/awaiting"):
        reaches(start(name), "running")
    start("open/stranded")
    ended(start("open/patient"))
    ended(start("open/held"))
    set_jobs_paused(ADA, [job("open/held")], True)
    task("running", -1, shell={"command": "sleep 600"})
    task("held", -1, group="paused", http={"url": f"{url}/resumed"})
    wait_for(Run.objects.filter(job=job("open/lost")).exclude(output="").exists, "it has printed")

    # The planner has made the runs of the first 15 s when the cluster goes down, and not the rest.
    task("planned", 10, http={"url": f"{url}/due/planned-task"})
    task("unplanned", 25, http={"url": f"{url}/due/unplanned-task"})
    window = {"starts_at": in_seconds(8), "ends_at": in_seconds(26)}
    window |= {"misfire": "run_all", "misfire_threshold": "1s"}
    triggers = {
        "due/cron": {"cron": "*/6 * * * * *", "timezone": "Asia/Tokyo"} | window,
        "due/every": {"every": "6s"} | window,
        "due/jitter": {"every": "6s", "jitter": "3s"} | window,
        "due/at": {"at": in_seconds(24)},
        "due/delay": {"delay": "24s", "max_runs": 1},
        "tick": {"cron": "*/2 * * * * *"},
    }
    specs = [
        {"name": path.rpartition("/")[2], "http": {"url": f"{url}/{path}"}, "triggers": [trigger]}
        for path, trigger in triggers.items()
    ]
    save_jobs(ADA, [JobSpec.parse(spec) for spec in specs])
    wait_for(Run.objects.filter(job=job("jitter")).exists, "the first slots are planned")
    return window["ends_at"] + timedelta(seconds=4)


def go_down(database, node):
    """A run ends while the database is away, and its node dies before the database is back."""
    connection.close()
    database.stop()
    (HOME / "go").touch()
    wait_for(lambda: list(HOME.glob("results/*/*.json")), "the result is on disk")
    node.kill()
    database.start()


def dump(database):
    assert set(Run.objects.values_list("state", flat=True)) == set(State)
    assert set(Run.objects.values_list("cause", flat=True)) == set(Cause)
    assert Alert.objects.exists()
    assert Task.objects.filter(planned=False).exists()
    Node.objects.update(host="host.example.com")
    Event.objects.filter(kind=Event.Kind.JOINED).update(message="joined from host.example.com")
    options = ["--no-owner", "--no-privileges", "--rows-per-insert=1000", database.url]
    text = subprocess.check_output([programs_for(database.data) / "pg_dump", *options], text=True)
    # Without comments, psql's own commands and settings, any version's client or server takes it.
    text = re.sub(
        r"(?m)^(--.*|\\(un)?restrict .*|SET .*;|SELECT pg_catalog.set_config.*)\n", "", text
    )
    text = re.sub(r";\n\n+", ";\n", text).lstrip()
    assert not re.search(rf"{HOME}|{RELEASE}|\b{socket.gethostname()}\b", text)
    (HERE / "database.sql").write_text(text)
    (HERE / "exported.yaml").write_text(tickwell("export"))
    digests = (
        f"{sha256(path.read_bytes()).hexdigest()}  {path.relative_to(RELEASE)}\n"
        for path in sorted(RELEASE.glob("*/migrations/0*.py"))
    )
    (HERE / "migrations.sha256").write_text("".join(digests))
    shutil.rmtree(HERE / "results", ignore_errors=True)
    shutil.copytree(HOME / "results", HERE / "results")


def carry_on(nodes, target, last_due):
    target.release()
    target.calls.clear()
    nodes.start("new", "--label", "gpu")
    wait_for(lambda: database_now() > last_due, "all is due", 60)
    live = Run.objects.filter(finished_at=None, job__group="default").exclude(job__name="tick")
    wait_for(lambda: not live.exists(), "all has run")
    return sorted(
        [call.path, call.headers["idempotency-key"], call.attempt]
        for call in target.calls
        if "/due/" in call.path
    )


def main():
    assert not HERE.is_relative_to(RELEASE), "use the Python of 0.1.0"
    logging.getLogger("pika").setLevel(logging.CRITICAL)  # It logs each try while RabbitMQ starts.
    with ExitStack() as stack:
        database = stack.enter_context(PrivateDatabase(HOME))
        connection.settings_dict.update(database_settings(database.url))
        broker = stack.enter_context(closing(Broker(stack.enter_context(RabbitMQ()))))
        target = stack.enter_context(closing(Target()))
        rig_nodes.ROOT = HOME  # The nodes' folder, so that no job needs to name a path.
        nodes = stack.enter_context(closing(rig_nodes.Nodes(os.environ | broker.env, HOME)))
        service = target.url.removeprefix("http://")

        tickwell("migrate")
        tokens, session = add_people()
        secrets = add_jobs(service)
        make_history(nodes, broker, target.url)
        last_due = leave_work_open(target.url)
        go_down(database, next(node for node in nodes.started if node.name == "main"))
        dump(database)
        facts = {
            "secret_key": SECRET_KEY,
            "service": service,
            "password": PASSWORD,
            "session": session,
            "tokens": tokens,
            "secrets": secrets,
            "calls": carry_on(nodes, target, last_due),
        }
        (HERE / "facts.json").write_text(json.dumps(facts, indent=1, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()
