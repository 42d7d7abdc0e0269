"""Who may define, see and use a connection, and what follows from changing one."""

import pytest

from cluster.consumer.applying import SENDER
from jobs.engine.sql import database_now
from jobs.exceptions import Conflict, Forbidden, Invalid
from jobs.jobfile.applying import apply_file
from jobs.jobfile.exporting import export
from jobs.jobfile.reading import read
from jobs.models import AuditEntry, Connection, Job, Pool, Role, Run, Secret
from jobs.operations.access import Actor
from jobs.operations.connections import delete_connections, save_connections
from jobs.operations.pools import delete_pools, save_pools
from jobs.operations.saving import save_jobs
from jobs.operations.secrets import delete_secrets, set_secret
from jobs.operations.tasks import schedule_tasks
from jobs.queries.connections import with_pool_used
from jobs.specs.connection import ConnectionSpec
from jobs.specs.task import TaskSpec
from tests.rig.jobs import ADMIN, save, spec, start

pytestmark = pytest.mark.django_db

CALL = {"connection": "partner", "url": "/remind"}
BILLING = Actor("ed", "API", ((Role.EDITOR, "billing"),))
EVERYWHERE = Actor("eve", "API", ((Role.EDITOR, ""),))
FILE = b"""
pools: {partner: {size: 10, rate: 5/s}}
connections:
  - name: partner
    url: https://api.partner.example/v2
    groups: billing
    pool: partner
    headers: {X-Key: "${{ secrets.KEY }}", X-Typed: typed-credential}
jobs:
  - {name: remind, group: billing, http: {connection: partner, url: /remind}}
"""


def connect(actor=ADMIN, **settings):
    written = {"name": "partner", "url": "https://a.example", **settings}
    return save_connections(actor, [ConnectionSpec.parse(written)])


def schedule(actor, **settings):
    written = {"at": database_now(), "group": "billing", "http": CALL, **settings}
    return schedule_tasks(actor, [TaskSpec.parse(written)])


def test_editors_and_messages_use_it_only_where_an_admin_has_let_them():
    with pytest.raises(Forbidden):
        connect(EVERYWHERE)
    connect()
    with pytest.raises(Invalid, match=r"there is no connection 'partner'$"):
        schedule(BILLING)
    with pytest.raises(Invalid, match="editors of billing may not use partner"):
        save_jobs(EVERYWHERE, [spec(group="billing", http=CALL)])

    connect(groups=["billing"])
    schedule(BILLING)
    save_jobs(BILLING, [spec(group="billing", http=CALL)])
    with pytest.raises(Invalid, match="editors of other may not"):
        schedule(EVERYWHERE, group="other")
    with pytest.raises(Invalid, match="messages for the group billing may not use partner"):
        schedule(SENDER)

    connect(groups=["billing"], messages=True)
    schedule(SENDER)


def test_only_an_admin_changes_the_limits_of_its_pool():
    save_pools(EVERYWHERE, {"partner": "5/s"})
    connect(pool="partner")

    with pytest.raises(Forbidden, match="limits the connection partner"):
        save_pools(EVERYWHERE, {"partner": "5000/s"})

    assert save_pools(EVERYWHERE, {"partner": "5/s", "other": 1}) == ["other"]
    assert save_pools(ADMIN, {"partner": "6/s"}) == ["partner"]


def test_an_editor_cannot_redirect_a_job_that_an_admin_gave_a_connection():
    connect()
    save(group="billing", http=CALL)

    with pytest.raises(Invalid, match="connection"):
        save_jobs(BILLING, [spec(group="billing", http=CALL | {"url": "/delete-everything"})])


def test_every_call_through_it_is_in_its_pool_also_when_that_changes():
    save_pools(ADMIN, {"one": 1, "two": 1})
    connect(pool="one")
    start(save(http=CALL))
    schedule(ADMIN)
    with pytest.raises(Invalid, match="calls through partner use the pool one"):
        save("other", http=CALL, pool="two")
    with pytest.raises(Invalid, match="calls through partner use the pool one"):
        schedule(ADMIN, pool="two")
    assert [run.pool for run in Run.objects.all()] == ["one", "one"]

    connect(pool="two")

    assert [run.pool for run in Run.objects.all()] == ["two", "two"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"url": "https://evil.example/"}, "must be a path"),
        ({"url": "//evil.example/"}, "must be a path"),
        ({"headers": {"Host": "evil.example"}}, "can't be set"),
        ({"headers": {"X_Original_URL": "/admin"}}, "can't be set"),
        ({"headers": {"Content-Length": "0"}}, "can't be set"),
        ({"ca_file": "/tmp/mine.pem"}, "its connection's to say"),
    ],
)
def test_a_call_that_could_leave_its_connection_is_refused(settings, cause):
    with pytest.raises(Invalid, match=cause):
        spec(http=CALL | settings)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"url": "https://me:pw@a.example"}, "plain address"),
        ({"client_cert": "-----BEGIN"}, "must be stored as a secret"),
        ({"headers": {"X-Key": "${{ params.key }}"}}, "can only be secrets"),
        ({"headers": {"X-Key": "${{ secrets.NONE }}"}}, "there is no secret 'NONE'"),
        ({"pool": "none"}, "there is no pool 'none'"),
    ],
)
def test_a_connection_that_cannot_work_is_refused(settings, cause):
    with pytest.raises(Invalid, match=cause):
        connect(**settings)


def test_a_job_file_holds_it_and_only_an_admin_sees_it():
    set_secret(ADMIN, "KEY", "value")
    outcomes = apply_file(ADMIN, read(FILE, "jobs.yaml"))
    assert [(each.kind, each.verb) for each in outcomes][1] == ("connection", "created")

    for actor, groups in [(ADMIN, ()), (ADMIN, ["billing"]), (BILLING, ["billing"])]:
        text = export(actor, groups)
        assert ("typed-credential" in text) == (actor is ADMIN)
        assert {each.verb for each in apply_file(actor, read(text.encode(), ""))} == {"unchanged"}
    entry = AuditEntry.objects.get(subject="the connection partner")
    assert "typed-credential" not in str(entry.after)


def test_nothing_that_it_needs_and_nothing_that_needs_it_is_left_dangling():
    set_secret(ADMIN, "KEY", "value")
    apply_file(ADMIN, read(FILE, "jobs.yaml"))

    for delete, model, cause in [
        (delete_secrets, Secret, "the connection partner uses the secret KEY"),
        (delete_pools, Pool, "the connection partner uses the pool partner"),
        (delete_connections, Connection, "billing/remind uses the connection partner"),
    ]:
        with pytest.raises(Conflict, match=cause):
            delete(ADMIN, list(model.objects.all()))
    save("remind", group="billing")
    schedule(BILLING, key="k")
    with pytest.raises(Conflict, match="the task billing/k uses the connection partner"):
        delete_connections(ADMIN, list(Connection.objects.all()))


def test_a_job_counts_towards_its_connections_pool():
    save_pools(ADMIN, {"partner": 1, "own": 1})
    connect(pool="partner")
    save("a", http=CALL), save("b", pool="own"), save("c")

    used = with_pool_used(Job.objects.order_by("name")).values_list("used", flat=True)

    assert list(used) == ["partner", "own", ""]
