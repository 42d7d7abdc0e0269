"""A Django project that uses the Tasks back end: its database, its app, its code and its process.

Its database is on the cluster's server, so a crash of that is a crash of both. Each of its queues
is logged as a job, so that the checks of runs and attempts hold for its tasks too.
"""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import psycopg

from benchmarks.rig import HERE, kill_family, run

if TYPE_CHECKING:
    from benchmarks.faults.cluster import Cluster

STORE = "store"  # The name of its package, database, app and group.
QUEUES = {
    "default": {},
    "atomic": {"atomic": True},
    "retried": {"atomic": True, "retries": 20, "retry_delay": "200ms"},
}
ATOMIC_JOBS = [f"{STORE}/{queue}" for queue, options in QUEUES.items() if options.get("atomic")]


class Project:
    def __init__(self, cluster: "Cluster") -> None:
        self._cluster, self._releases, self._starts = cluster, count(), count()
        rig = cluster.rig
        self.database_link = cluster.link_to(rig.db_port)
        self.workers_link = cluster.link_to(rig.db_port)
        self.web_link = cluster.link_to(cluster.web.port)
        self._token = cluster.tickwell.call("token", STORE, "--role=editor", f"--group={STORE}")
        shutil.copytree(Path(__file__).with_name(STORE), cluster.workplace / STORE)
        self.deploy()
        rig.sql(f"CREATE DATABASE {STORE}")
        self.sql("CREATE TABLE orders (key text); CREATE TABLE shipments (key text)")
        run(sys.executable, "-m", "django", "migrate", **self._process_options())
        self.save_app(workers=2)

    def save_app(self, workers: int) -> None:
        paths = {"interpreter": sys.executable, "cwd": str(self._cluster.workplace)}
        app = {"group": STORE, "workers": workers, "env": self._env(self.workers_link.port)}
        self._cluster.api.surely("PUT", f"apps/{STORE}", paths | app)

    def deploy(self) -> None:
        """Each release calls a path of its own, so a call shows which code made it."""
        path = f"/slow/300/{STORE}/{next(self._releases)}/"
        usual = {"python": {"path": path}, "overlap": "allow", "triggers": []}
        jobs = {
            ("job", f"{STORE}/{queue}"): usual | options | {"recover": options.get("atomic")}
            for queue, options in QUEUES.items()
        }
        draft = self._cluster.workplace / STORE / "release.draft"
        draft.write_text(f"PATH = {path!r}\n")
        with self._cluster.log.changing(jobs):
            draft.replace(draft.with_suffix(".py"))

    @contextmanager
    def taking_orders(self) -> Iterator[None]:
        self.start()
        yield
        self.kill()

    def start(self) -> None:
        command = (sys.executable, "-m", STORE, str(next(self._starts)))
        self._process = self._cluster.rig.spawn(*command, log_name=STORE, **self._process_options())

    def kill(self) -> None:
        if (status := self._process.poll()) is not None:
            self._cluster.log.add(("violation", STORE), f"the project had exited with {status}")
        kill_family(self._process)
        self._process.wait()

    def unsent(self) -> list[str]:
        return self.sql("SELECT key FROM tickwell_outboxtask")

    def sql(self, text: str) -> list[str]:
        with psycopg.connect(self._cluster.rig.database_url, dbname=STORE) as database:
            cursor = database.execute(text)
            return [row[0] for row in cursor] if cursor.description else []

    def _env(self, database_port: int) -> dict[str, str]:
        return {
            "PYTHONPATH": str(HERE.parent / "client"),
            "DJANGO_SETTINGS_MODULE": f"{STORE}.settings",
            "STORE_DATABASE_PORT": str(database_port),
            "STORE_TARGET_PORT": str(self._cluster.target_port),
            "STORE_QUEUES": json.dumps(QUEUES),
        }

    def _process_options(self) -> dict:
        access = {
            "TICKWELL_URL": f"http://127.0.0.1:{self.web_link.port}",
            "TICKWELL_TOKEN": self._token.strip(),
        }
        env = os.environ | self._env(self.database_link.port) | access
        return {"env": env, "cwd": self._cluster.workplace}
