"""Runs what a container would run as an ordinary process, with its mounts as folders."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from benchmarks.rig import kill_family
from cluster.database.programs import installed_versions
from tests.cluster.database.loopback import unused_port
from tests.rig.nodes import ROOT
from tests.rig.waiting import wait_for

DEPLOY = ROOT / "deploy"
BIN = Path(sys.executable).parent
SERVERS_USER = "postgres" if os.geteuid() == 0 else None


def tool(name, *arguments, **options):
    if not (path := shutil.which(name) or shutil.which(name, path=BIN)):
        pytest.skip(f"{name} is not installed")
    return subprocess.run([path, *arguments], capture_output=True, text=True, **options)


class Machine:
    def __init__(self, folder):
        self.folder, self.port, self._started = folder, unused_port(), []
        self._programs = max(installed_versions().items())[1]

    def owned_by_the_server(self, name):
        (path := self.folder / name).mkdir()
        shutil.chown(path, SERVERS_USER or os.getuid())
        return path

    def start_database(self, password_file, *options):
        """As the postgres image does it, with the user and database `tickwell`."""
        data = self.owned_by_the_server("data")
        setup = ("--username=tickwell", f"--pwfile={password_file}", "--auth=scram-sha-256")
        initdb = [self._programs / "initdb", data, *setup, "--encoding=UTF8", "--no-sync"]
        subprocess.run(initdb, user=SERVERS_USER, cwd=data, check=True, capture_output=True)
        place = ("-D", data, "-k", data, "-h", "127.0.0.1", "-p", str(self.port), "--fsync=off")
        server = [self._programs / "postgres", *place, *options]
        self._started.append(subprocess.Popen(server, user=SERVERS_USER, cwd=data))
        wait_for(self.database_answers, "the database answers")
        password = password_file.read_text().strip()
        login = {"host": "127.0.0.1", "port": self.port, "user": "tickwell", "password": password}
        with psycopg.connect(**login, dbname="postgres", autocommit=True) as server:
            server.execute("CREATE DATABASE tickwell")

    def database_answers(self):
        ask = [self._programs / "pg_isready", "-qh", "127.0.0.1", "-p", str(self.port)]
        return subprocess.run(ask).returncode == 0

    def stop_database(self):
        self._started[0].send_signal(signal.SIGINT)
        self._started[0].wait(20)

    def environment(self, variables, mounts):
        """Nothing is inherited. Any host name leads to the test's database."""
        env = {
            "PATH": f"{BIN}:{os.defpath}",
            "TICKWELL_HOME": str(self.folder / "home"),
            "PGHOSTADDR": "127.0.0.1",
            "PGPORT": str(self.port),
        }
        for name, value in variables.items():
            env[name] = value
            for inside, outside in mounts.items():
                env[name] = env[name].replace(inside, str(outside))
        return env

    def run(self, command, env):
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)

    def start(self, command, env):
        self._started.append(subprocess.Popen(command, env=env, cwd=self.folder))
        return self._started[-1]

    def close(self):
        for process in self._started[1:]:
            kill_family(process)
            process.wait()
        if self._started:
            self.stop_database()


@pytest.fixture
def machine():
    with tempfile.TemporaryDirectory(prefix="tickwell-deploy-") as folder:
        Path(folder).chmod(0o755)  # For the server's user.
        with closing(Machine(Path(folder))) as started:
            yield started
