"""What a job or a task can call in an app, on a real node."""

import json
import subprocess

import pytest

from jobs.operations.secrets import set_secret
from tests.rig import jobs
from tests.rig.api import Caller
from tests.rig.apps import INTERPRETER, call, printed, result_of, save_app, task_body


@pytest.fixture
def node(project, nodes):
    save_app(project, workers=1)
    return nodes.start("a", env={"AWS_REGION": "north"})


def enqueue(caller, *body, **kwargs):
    sent = caller.post("tasks", task_body(*body, **kwargs))
    assert sent.status_code == 201, sent.content
    return result_of(caller, body[0])


def test_every_kind_of_function_runs_in_one_warm_worker(node):
    worker = printed("shop.work.pid")

    assert printed("jobs.own.whose") == "the project's"
    assert printed("shop.tasks.later", 1) == "2"
    assert printed("shop.work.query_and_give_pid") == worker
    manage = {"app": "shop", "manage": "purge --days 3 --note ${{ params.note }}"}
    purged = jobs.outcome(python=manage, params={"note": "a b; 'c"})
    assert (purged.state, purged.output) == ("succeeded", "purged 3 days: a b; 'c\n")
    refused = jobs.outcome(python={"app": "shop", "manage": "purge --days 0"})
    assert refused.reason == "CommandError: that would purge everything"
    assert printed("shop.work.pid") == worker


def test_steps_hand_on_outputs(node):
    count = {"app": "shop", "function": "shop.work.count"}
    steps = [
        {"name": "first", "python": count | {"args": [7]}},
        {"name": "second", "python": count | {"args": [["${{ steps.first.rows }}"]]}},
    ]

    run = jobs.outcome(steps=steps)

    assert run.state == "succeeded", run.reason
    assert run.children.get(step="second").output == "{'rows': [7]}\n"


def test_a_run_has_the_apps_environment_and_not_the_last_runs(node, project):
    own = {"app": "shop", "function": "shop.work.variable", "args": ["OWN"]}
    assert jobs.outcome(python=own | {"env": {"OWN": "mine"}}).output == "mine\n"

    assert printed("shop.work.variable", "OWN") == "unset"
    assert printed("shop.work.variable", "FROM_DOT_ENV") == "kept"
    assert printed("shop.work.variable", "TZ") == "Asia/Tokyo"
    assert printed("shop.work.variable", "DATABASE_URL") == "unset"
    assert printed("shop.work.variable", "AWS_REGION") == "unset"
    save_app(project, inherit_env=["AWS_*"])
    assert printed("shop.work.variable", "AWS_REGION") == "north"


def test_runs_are_apart_as_requests_are(node, project):
    assert [printed("shop.work.was_connected") for _ in range(2)] == ["False", "False"]
    assert [printed("shop.work.zone_then_change_it") for _ in range(2)] == ["Asia/Tokyo"] * 2
    assert printed("shop.work.leave_a_transaction") != printed("shop.work.pid")
    save_app(project, workers=1, env={"MAX_AGE": "60"})
    assert [printed("shop.work.was_connected") for _ in range(2)] == ["False", "True"]


def test_a_tasks_arguments_and_result_are_kept_exactly(node):
    editor = Caller("editor", "sales")
    args = ["a\0b", "${{ secrets.KEY }} ${{", "é😀", 1e300, 1.0, -0.0, 5e-324, 2**70, None, True]
    kwargs = {"zz": {"b": 1, "a\0": 2}, "a": []}

    task = enqueue(editor, "exact", "shop.tasks.echo", *args, **kwargs)

    assert (task["state"], task["group"]) == ("succeeded", "sales")
    assert json.dumps(task["return_value"]) == json.dumps([args, kwargs])
    [attempt] = task["attempts"]
    assert attempt["node"] == "a"
    assert attempt["started_at"] <= attempt["finished_at"]
    again = editor.post("tasks", task_body("exact", "shop.tasks.echo", *args, **kwargs))
    assert again.json()["repeated"]


def test_a_django_task_gets_its_context_or_goes_through_its_backend(node):
    editor = Caller("editor", "sales")

    assert enqueue(editor, "one", "shop.tasks.in_context")["return_value"] == ["one", 1]
    task = enqueue(editor, "two", "shop.tasks.through_its_backend", 4)
    run = {"key": "two", "attempt": 1, "run_id": task["run"], "node": "a", "params": {}}
    assert task["return_value"] == [8, run]
    assert len(enqueue(editor, "big", "shop.tasks.sized", 260_000)["return_value"]) == 260_000
    too_big = enqueue(editor, "bigger", "shop.tasks.sized", 270_000)
    assert (too_big["state"], too_big["reason"]) == ("failed", "its return value is over 256 KiB")


def test_a_celery_task_runs_with_its_request(node):
    if subprocess.run([INTERPRETER, "-c", "import celery"], capture_output=True).returncode:
        pytest.skip("the app's interpreter has no Celery")
    editor = Caller("editor", "sales")

    assert enqueue(editor, "k", "shop.celery_tasks.divide", 6, 3)["return_value"] == ["k", 2]
    [attempt] = enqueue(editor, "zero", "shop.celery_tasks.divide", 6, 0)["attempts"]
    assert attempt["exception_class"] == "builtins.ZeroDivisionError"


def test_an_editors_task_runs_only_what_the_project_declares(node, project):
    editor = Caller("editor", "sales")
    (project / "shop/__main__.py").write_text("open('ran', 'w')")
    (inside := project / "lib/site-packages").mkdir(parents=True)
    (inside / "library.py").write_text("open('ran', 'w')")
    (project / "env/bin").mkdir(parents=True)
    (project / "env/pyvenv.cfg").touch()
    (project / "env/bin/script.py").write_text("open('ran', 'w')")
    save_app(project, env={"PYTHONPATH": str(inside)})

    for function, why in {
        "shop.work.pid": "is not declared as a task",
        "shop.tasks.task": "is not declared as a task",
        "os.getpid": "os is not a module in the app's own folder",
        "library.task": "library is not a module in the app's own folder",
        "env.bin.script.task": "env is not a module in the app's own folder",
        "shop.__main__.task": "is not a module in the app's own folder",
        "shop.tasks.os.getpid": "",
        "shop.tasks.echo.func": "",
    }.items():
        task = enqueue(editor, function, function)
        assert task["state"] == "failed"
        assert why in task["reason"]

    assert not (project / "ran").exists()
    assert enqueue(Caller(), "admins", "shop.work.pid")["state"] == "succeeded"


def test_the_apps_secrets_are_masked_in_all_that_a_run_leaves(node, project):
    set_secret(jobs.ADMIN, "DB", "correct-horse")
    save_app(project, env={"DB_PASSWORD": "${{ secrets.DB }}"})
    editor, viewer = Caller("editor", "sales"), Caller("viewer", "sales")

    assert enqueue(editor, "returns", "shop.tasks.leak", False)["return_value"] == "***"
    enqueue(editor, "raises", "shop.tasks.leak", True)
    [attempt] = result_of(viewer, "raises")["attempts"]
    assert attempt["exception_class"] == "builtins.LookupError"
    assert attempt["traceback"].endswith("LookupError: no use for ***\n")
    assert "tickwell_worker" not in attempt["traceback"]
    assert call("shop.tasks.leak", True).reason == "LookupError: no use for ***"
    before = printed("shop.work.pid")
    set_secret(jobs.ADMIN, "DB", "battery-staple")
    assert printed("shop.work.pid") != before


def test_a_declared_task_may_have_the_name_of_its_module(node, project):
    (package := project / "shop" / "mail").mkdir()
    (package / "__init__.py").write_text("from .send import send\n")
    (package / "send.py").write_text("from shop.tasks import task\n@task\ndef send(): return 1\n")

    task = enqueue(Caller("editor", "sales"), "mail", "shop.mail.send")

    assert (task["state"], task["reason"]) == ("succeeded", "")
