"""A small Django project on the disk, and an app for it."""

import json
import os
import shutil
import sys
from pathlib import Path

from jobs.models import Task
from jobs.operations.apps import save_apps
from jobs.specs.app import AppSpec
from tests.rig.jobs import ADMIN, outcome
from tests.rig.waiting import wait_for

PROJECT = Path(__file__).with_name("shop_project")
# Another Python, with Django and its tasks, shows that the worker's side runs there too.
INTERPRETER = os.environ.get("TEST_APP_INTERPRETER", sys.executable)


def copy_project(folder):
    shutil.copytree(PROJECT, folder, ignore=shutil.ignore_patterns("__pycache__"))
    return folder


def save_app(folder, name="shop", **settings):
    usual = {"interpreter": INTERPRETER, "django_settings": "shop.settings", "group": "sales"}
    spec = AppSpec.parse({"name": name, "cwd": str(folder), **usual, **settings})
    save_apps(ADMIN, [spec])


def call(function, *args, app="shop", **settings):
    return outcome(python={"app": app, "function": function, "args": list(args)}, **settings)


def printed(function, *args, **settings):
    run = call(function, *args, **settings)
    assert run.state == "succeeded", (run.reason, run.output)
    return run.output.strip()


def task_body(key, function, *args, **kwargs):
    python = {"app": "shop", "function": function, "args": list(args), "kwargs": kwargs}
    return {"key": key, "at": "2020-01-01T00:00:00Z", "python": python | {"literal": True}}


def result_of(caller, key):
    wait_for(Task.objects.filter(key=key).exclude(outcome="").exists, f"the task {key} ends")
    return json.loads(caller.get(f"tasks/{key}?app=shop").content)
