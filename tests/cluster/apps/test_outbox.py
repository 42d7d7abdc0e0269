"""The node's side of a project's outbox. A stand-in for the client gives it any tasks at all."""

import json
from datetime import timedelta

import pytest
from django.db.models import F

from cluster.runner.postgres.apps import take_sweep
from jobs.models import App, AuditEntry, Run, Task
from jobs.operations.apps import reload_apps
from jobs.operations.outbox import schedule_from_outbox
from jobs.operations.tasks import cancel_tasks, move_task
from jobs.specs.task import Move
from tests.rig import engine, jobs
from tests.rig.api import Caller
from tests.rig.apps import printed, result_of, save_app, task_body
from tests.rig.waiting import wait_for

OUTBOX = """
import json, os, pathlib

def sweep(send):
    refusals = send(json.loads(pathlib.Path("outbox.json").read_text()))
    with open("sweeps", "a") as sweeps:
        print(json.dumps([os.getpid(), refusals]), file=sweeps)
"""
INSTALLED = {"MORE_APPS": "tickwell_client.django"}


@pytest.fixture
def sweeps(project):
    (package := project / "tickwell_client/django").mkdir(parents=True)
    (package.parent / "__init__.py").touch()
    (package / "__init__.py").touch()
    (package / "outbox.py").write_text(OUTBOX)
    (log := project / "sweeps").touch()
    return lambda: [json.loads(line) for line in log.read_text().splitlines()]


def test_one_node_sweeps_with_an_editors_rights_for_that_app_alone(project, sweeps, nodes):
    good = task_body("good", "shop.tasks.echo", "a\0")
    bodies = [
        good,
        good,
        task_body("undeclared", "shop.work.pid"),
        good | {"python": good["python"] | {"app": "other"}},
        good | {"python": good["python"] | {"env": {"A": "b"}}},
        {"at": good["at"], "group": "sales", "http": {"url": "http://127.0.0.1:1/"}},
        good | {"pool": "none"},
        task_body("nan", "shop.tasks.echo", float("nan")),
    ]
    (project / "outbox.json").write_text(json.dumps(bodies))
    save_app(project, env=INSTALLED)
    save_app(project, name="other")
    nodes.start_all("a", "b")

    [(_, refusals)] = wait_for(sweeps, "a node sweeps")

    assert refusals[:7] == [
        *[None] * 3,
        "the outbox of shop can only hold tasks of the app shop",
        "this needs the admin role for the group sales",
        "the outbox of shop can only hold tasks of the app shop",
        "pool: there is no pool 'none'",
    ]
    assert "can't be read as JSON" in refusals[7]
    viewer = Caller("viewer", "sales")
    assert result_of(viewer, "good")["return_value"] == [["a\0"], {}]
    assert "is not declared as a task" in result_of(viewer, "undeclared")["reason"]
    assert (Task.objects.count(), Run.objects.count(), len(sweeps())) == (2, 2, 1)
    assert AuditEntry.objects.filter(actor="the app shop", interface="outbox").exists()


def test_a_failed_sweep_is_on_the_nodes_card_until_one_works(project, sweeps, nodes):
    save_app(project, env=INSTALLED)
    node = nodes.start("a")

    faults = wait_for(lambda: node.row.app_faults, "the node reports it")

    assert faults["shop"].startswith("can't sweep its outbox: FileNotFoundError")
    assert not Run.objects.exists()
    (project / "outbox.json").write_text("[]")
    reload_apps(jobs.ADMIN, App.objects.all())
    wait_for(lambda: sweeps() and not node.row.app_faults, "the fault is gone")


@pytest.mark.slow
def test_the_next_sweep_is_in_the_same_worker_however_soon_the_others_end(project, sweeps, nodes):
    (project / "outbox.json").write_text("[]")
    save_app(project, env=INSTALLED, keep_warm="1s")
    nodes.start_all("a", "b")

    wait_for(lambda: len(sweeps()) > 1, "it is swept again", seconds=60)

    assert len({worker for worker, _ in sweeps()}) == 1


def test_a_project_without_the_client_is_not_started_to_look_for_an_outbox(project, nodes):
    (project / "tickwell_client").mkdir()  # It has no `django`, whatever the interpreter has.
    (project / "tickwell_client/__init__.py").touch()
    save_app(project)
    node = nodes.start("a")
    wait_for(lambda: node.row.apps, "it has the app")

    worker = printed("shop.work.pid")

    assert (project / "starts").read_text().split() == [worker]
    assert App.objects.get().swept_at is None


def test_the_turn_stays_with_its_node_unless_that_is_late(project):
    save_app(project)
    first, second = engine.node("a"), engine.node("b")

    def turns(seconds_later):
        App.objects.update(swept_at=F("swept_at") - timedelta(seconds=seconds_later))
        return [not take_sweep(node, "shop", 300, 600) for node in (second, first)]

    assert take_sweep(first, "shop", 300, 600) == 0
    assert turns(0) == [False, False]
    assert turns(300) == [False, True]
    assert turns(600) == [True, False]


@pytest.mark.parametrize("change", ["cancel", "move"])
def test_a_row_that_outlasts_its_sending_undoes_no_change_to_the_task(project, db, change):
    save_app(project)
    body = json.dumps(task_body("k", "shop.tasks.echo") | {"at": "2100-01-01"})
    schedule_from_outbox("shop", [body])
    group = Task.objects.get().group
    if change == "cancel":
        assert not cancel_tasks(jobs.ADMIN, [(group, "k")])
    else:
        move_task(jobs.ADMIN, group, "k", Move.parse({"at": "2101-01-01"}))
    before = list(Task.objects.values_list("pk", "at", "outcome"))

    assert schedule_from_outbox("shop", [body]) == [None]

    assert list(Task.objects.values_list("pk", "at", "outcome")) == before
