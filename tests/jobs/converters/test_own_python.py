"""A function in a virtualenv that has no Tickwell, in a Django project with an app called jobs."""

import shutil
import sqlite3
import venv
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import pytest

from jobs.exceptions import Invalid
from tests.rig.jobs import outcome, spec

PROJECT = {
    "shop/settings.py": """
INSTALLED_APPS = ["jobs"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.sqlite3"}}
""",
    "jobs/__init__.py": "",
    "jobs/models.py": """
from django.db import models

class Order(models.Model):
    total = models.IntegerField()
""",
    "jobs/reports.py": """
import sys
from importlib.util import find_spec
from jobs.models import Order

def large(over):
    return Order.objects.filter(total__gt=over).count(), sys.prefix, find_spec("cluster")

def fail():
    Order.objects.get(total=0)
""",
}


@pytest.fixture
def theirs(tmp_path):
    """The settings of a job that runs there."""
    venv.create(tmp_path / "venv", symlinks=True)
    [packages] = (tmp_path / "venv").glob("lib/*/site-packages")
    for name in ("django", "asgiref", "sqlparse"):  # Linked, so that no network is needed.
        (packages / name).symlink_to(Path(find_spec(name).origin).parent)
    for name, text in PROJECT.items():
        (path := tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    with closing(sqlite3.connect(tmp_path / "project/shop.sqlite3")) as database:
        database.executescript(
            "CREATE TABLE jobs_order (id, total); INSERT INTO jobs_order VALUES (1, 5), (2, 50)"
        )
    return {
        "interpreter": str(tmp_path / "venv/bin/python"),
        "cwd": str(tmp_path / "project"),
        "django_settings": "shop.settings",
    }


def test_a_function_uses_its_own_packages_settings_and_database(nodes, theirs, tmp_path):
    nodes.start("a")

    run = outcome(python=theirs | {"function": "jobs.reports.large", "kwargs": {"over": 10}})
    failed = outcome("failing", python=theirs | {"function": "jobs.reports.fail"})

    assert (run.state, run.output) == ("succeeded", f"(1, '{tmp_path / 'venv'}', None)\n")
    assert failed.state == "failed"
    assert "Order matching query does not exist" in failed.output


def test_a_project_that_is_installed_is_not_shadowed_by_the_nodes_folder(nodes, theirs, tmp_path):
    [packages] = (tmp_path / "venv").glob("lib/*/site-packages")
    shutil.copytree(theirs.pop("cwd"), packages, dirs_exist_ok=True)
    (packages / "jobs/hello.py").write_text("def say():\n    return 'theirs'\n")
    nodes.start("a")

    run = outcome(python=theirs | {"function": "jobs.hello.say"})

    assert (run.state, run.output) == ("succeeded", "theirs\n")


@pytest.mark.parametrize(
    "python",
    [
        {"function": "jobs.reports.large"},
        {"function": "cluster:tidy", "django_settings": "shop.settings"},
        {"function": "shop.tidy", "django_settings": "cluster.settings"},
    ],
)
def test_a_module_that_tickwell_would_shadow_is_refused_with_the_way_out(python):
    with pytest.raises(Invalid, match="set interpreter to your virtualenv's python"):
        spec(python=python)
