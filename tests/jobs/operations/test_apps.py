"""Apps through the job file and the API, and who may enqueue what in one."""

import pytest
import yaml

from cluster.consumer.applying import apply
from jobs.exceptions import Conflict, Invalid
from jobs.models import App, AuditEntry, Job, Run, Secret, Task
from jobs.operations.running import rerun
from jobs.operations.secrets import delete_secrets, set_secret
from jobs.queries.upcoming import soonest
from jobs.specs.task import TaskKey, TaskSpec
from tests.rig import engine, jobs
from tests.rig.api import Caller
from tests.rig.apps import save_app, task_body

pytestmark = pytest.mark.django_db

FILE = b"""
apps:
  - name: shop
    interpreter: .venv/bin/python
    cwd: /srv/shop
    django_settings: shop.settings
    workers: 2
    group: sales
jobs:
  - {name: purge, group: nightly, python: {app: shop, manage: "purge --days 3"}}
"""
BODY = task_body("k", "shop.tasks.echo", 1) | {"at": "2100-01-01T00:00:00Z"}


def with_action(**settings):
    return BODY | {"python": BODY["python"] | settings}


def test_a_file_applies_exports_and_keeps_its_app_from_deletion():
    admin = Caller()

    assert admin.post("apply", FILE).status_code == 200

    assert yaml.safe_load(admin.get("export").content)["apps"] == yaml.safe_load(FILE)["apps"]
    assert "apps" not in yaml.safe_load(Caller("editor").get("export").content)
    assert admin.delete("apps/shop").json()["detail"] == "nightly/purge uses the app shop"
    assert admin.delete("jobs/nightly/purge").status_code == 204
    assert Caller("operator", "sales").post("apps/shop/reload").status_code == 200
    assert admin.delete("apps/shop").status_code == 204
    entries = AuditEntry.objects.filter(subject="the app shop").order_by("pk")
    assert [entry.verb for entry in entries] == ["saved", "reloaded", "deleted"]


@pytest.mark.parametrize(
    ("python", "message"),
    [
        ({"app": "shpo", "function": "a.b"}, "python.app: there is no app 'shpo'; did you mean"),
        ({"app": "shop"}, "python.function: is required"),
        ({"manage": "purge"}, "python.app: is required for manage"),
        ({"app": "shop", "manage": "purge", "function": "a.b"}, "give one of them"),
        ({"app": "shop", "manage": "manage.py purge"}, "with no manage.py before it"),
        ({"app": "shop", "manage": "${{ params.a }}"}, "must be a command"),
        ({"app": "shop", "manage": "purge 'a"}, "No closing quotation"),
        ({"app": "shop", "function": "a.b", "cwd": "/srv"}, "python.cwd: can't go with app"),
        ({"app": "shop", "function": "a.b", "args": ["\0"], "literal": True}, "holds a NUL"),
    ],
)
def test_a_bad_call_is_refused_with_its_cause(python, message):
    save_app("/srv/shop")

    with pytest.raises(Invalid, match=message):
        jobs.save(python=python)


def test_an_apps_secret_must_exist_and_stays():
    env = {"KEY": "${{ secrets.KEY }}"}
    with pytest.raises(Invalid, match="there is no secret 'KEY'"):
        save_app("/srv/shop", env=env)
    set_secret(jobs.ADMIN, "KEY", "value")
    save_app("/srv/shop", env=env)

    with pytest.raises(Conflict, match="the app shop uses the secret KEY"):
        delete_secrets(jobs.ADMIN, Secret.objects.all())


def test_an_editor_enqueues_finds_moves_and_cancels_by_the_apps_name():
    save_app("/srv/shop")
    editor = Caller("editor", "sales")

    sent = editor.post("tasks", [BODY, BODY | {"key": "second"}])

    assert [task["group"] for task in sent.json()["items"]] == ["sales"] * 2
    assert editor.get("tasks/k?app=shop").json()["attempts"] == []
    assert editor.send("PATCH", "tasks/k?app=shop", {"at": "2101-01-01"}).status_code == 200
    assert Caller().delete("apps/shop").status_code == 409
    assert Caller("editor", "other").get("tasks/k?app=shop").status_code == 404
    assert editor.delete("tasks/k?app=shop").status_code == 204
    assert editor.post("cancel-tasks", [{"key": "second", "app": "shop"}]).json()["cancelled"] == 1


@pytest.mark.parametrize(
    ("role", "body", "status"),
    [
        (("operator", "sales"), BODY, 403),
        (("editor", "other"), BODY | {"group": "other"}, 422),
        (("editor",), BODY | {"group": "other"}, 422),
        (("editor", "sales"), with_action(env={"A": "b"}), 403),
        (("editor", "sales"), with_action(function=None, manage="flush"), 403),
        (("editor", "sales"), with_action(app=None) | {"group": "sales"}, 403),
        (("editor", "sales"), with_action(args=["${{ secrets.KEY }}"], literal=False), 403),
        (("editor", "sales"), with_action(args=["\0"], literal=False), 422),
        (("editor", "sales"), BODY | {"params": {"a": "\0"}}, 422),
        (("editor", "sales"), BODY | {"name": "\0"}, 422),
        (("editor", "sales"), BODY | {"\0": 1}, 422),
        (("editor", "sales"), {"at": BODY["at"], "job": "a", "retry_delay": "\0"}, 422),
    ],
)
def test_nothing_else_is_open_to_an_editor(role, body, status):
    save_app("/srv/shop")
    set_secret(jobs.ADMIN, "KEY", "value")

    assert Caller(*role).post("tasks", body).status_code == status
    assert not Task.objects.exists()


def test_only_an_admin_saves_a_job_that_calls_an_app():
    save_app("/srv/shop")

    reply = Caller("editor", "sales").put("jobs/sales/echo", {"python": BODY["python"]})

    assert reply.status_code == 403


def test_messages_may_use_an_app_only_if_it_says_so():
    save_app("/srv/shop")
    assert "messages may not use shop" in str(apply({1: TaskSpec.parse(BODY)})[1])

    save_app("/srv/shop", messages=True)

    assert apply({1: TaskSpec.parse(BODY), 2: TaskKey(key="k", app="shop")}) == {}
    task = Task.objects.get()
    assert (task.group, task.outcome, task.work["task"][1]) == ("sales", "cancelled", True)


def test_a_task_of_a_deleted_app_is_not_retried():
    save_app("/srv/shop")
    admin = Caller()
    admin.post("tasks", BODY | {"at": "2020-01-01"})
    admin.delete("tasks/k?app=shop")
    App.objects.all().delete()

    with pytest.raises(Conflict, match="the app shop has been deleted"):
        rerun(jobs.ADMIN, list(Run.objects.all()))


def test_a_planned_run_in_an_apps_lane_is_among_the_next():
    save_app("/srv/shop")
    now = jobs.in_seconds(-1)
    job = jobs.save("job", {"at": jobs.in_seconds(10).isoformat()}, python=BODY["python"])
    engine.lead()

    assert Run.objects.get().lane == "app:shop"
    assert soonest(Job.objects.all(), 1, now) == [job.pk]
