"""A Django project with a database of its own, and a process of it that runs the tests' code."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent

import psycopg
from psycopg.conninfo import conninfo_to_dict

from tests.rig.nodes import ROOT
from tests.rig.projects import python_with

FOLDER = Path(__file__).with_name("shop")


class ProjectError(Exception):
    """Its traceback."""


class Console:
    def __init__(self, process):
        self.process = process

    def send(self, code):
        print(json.dumps(dedent(code)), file=self.process.stdin, flush=True)

    def __call__(self, code):
        """The value of the code's last line, which must be an expression."""
        self.send(code)
        if "error" in (reply := json.loads(self.process.stdout.readline())):
            raise ProjectError(reply["error"])
        return reply["value"]


class Project:
    def __init__(self, django, database, app="shop"):
        self.python, self.database, self.app = python_with(django), database, app
        self.workers_python = sys.executable if django == "django-5" else self.python
        given = conninfo_to_dict(database)
        settings = {"ENGINE": "django.db.backends.postgresql", "NAME": given.pop("dbname")}
        self.env = {
            "PYTHONPATH": str(ROOT / "client"),
            "SHOP_APP": app,
            "SHOP_DATABASE": json.dumps(settings | {"OPTIONS": given}),
        }

    def migrate(self):
        self.sql("CREATE TABLE notes (text text)")
        done = self.manage("migrate")
        assert done.returncode == 0, done.stderr

    def as_app(self, **more):
        paths = {"interpreter": str(self.workers_python), "cwd": str(FOLDER)}
        app = {"name": self.app, "group": "shop", "django_settings": "shop.settings", "workers": 2}
        return app | paths | {"env": self.env} | more

    def sql(self, text):
        with psycopg.connect(self.database, autocommit=True) as database:
            cursor = database.execute(text)
            return [row[0] for row in cursor] if cursor.description else []

    def notes(self, prefix=""):
        return [text for text in self.sql("SELECT text FROM notes") if text.startswith(prefix)]

    def outbox(self):
        return self.sql("SELECT key FROM tickwell_outboxtask WHERE refusal = ''")

    def _options(self, env):
        env = os.environ | self.env | {"DJANGO_SETTINGS_MODULE": "shop.settings"} | env
        return {"env": env, "cwd": FOLDER, "text": True}

    def manage(self, *arguments, **env):
        command = [self.python, "-m", "django", *arguments]
        return subprocess.run(command, capture_output=True, **self._options(env))

    @contextmanager
    def console(self, **env):
        command, pipes = [self.python, "-m", "shop.console"], subprocess.PIPE
        with subprocess.Popen(command, stdin=pipes, stdout=pipes, **self._options(env)) as process:
            try:
                yield Console(process)
            finally:
                process.kill()
