import subprocess
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg
import pytest
from django.db import connection

from tests.rig.processes import TICKWELL, family_of
from tests.rig.waiting import wait_for


class Server:
    """A `tickwell` command that runs until it is stopped."""

    def __init__(self, arguments, env, log):
        self.log = log
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [TICKWELL, *map(str, arguments)],
                env=env,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    @property
    def output(self):
        return self.log.read_text()

    def says(self, beginning):
        """The rest of the line, once these words have been printed."""

        def rest():
            assert self.process.poll() is None or beginning in self.output, self.output
            return self.output.partition(beginning)[2]

        return wait_for(rest, f"it prints {beginning!r}", 60).splitlines()[0]

    @property
    def url(self):
        return self.says("Tickwell is at ")

    def family(self):
        return family_of(self.process.pid)[1:]

    def part(self, word):
        """The child process with this word in its command, if there is one now."""
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.Error):
                if word in [Path(argument).name for argument in child.cmdline()]:
                    return child
        return None

    def close(self):
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.process.kill()


@pytest.fixture
def serve(tickwell_env, tmp_path):
    servers = []

    def start(*arguments, env=None):
        log = tmp_path / f"server-{len(servers)}.log"
        servers.append(Server(arguments, tickwell_env | (env or {}), log))
        return servers[-1]

    yield start
    for server in servers:
        server.close()
        print(server.output)


@pytest.fixture
def empty_database(tickwell_env, private_database):
    """The URL of a database with no tables."""
    name = f"empty_{uuid.uuid4().hex}"
    with psycopg.connect(private_database.url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        yield tickwell_env["DATABASE_URL"].replace(connection.settings_dict["NAME"], name)
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
