"""Real `tickwell db` processes on loopback, each with a home as if on a machine of its own."""

import json
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import quote

import psycopg

from cluster.database.failover.address import Address
from cluster.database.failover.witness import Witness, why_no_takeover
from jobs.exceptions import Refusal
from tests.rig.processes import TICKWELL, family_of, is_running, signal_each
from tests.rig.waiting import wait_for

PASSWORD = "it's a:pass\\word {with} %s @ /"
PORTS = iter(random.sample(range(20000, 32000), 1000))


def lasting_port():
    """Below those of outgoing connections, which could take it while its server is down."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", next(PORTS))) as listener:
            return listener.getsockname()[1]


class Machine:
    def __init__(self, site, name, *arguments):
        self.site, self.home, self.port = site, site.folder / name, lasting_port()
        self.log = site.folder / f"{name}.out"
        self.arguments = [*arguments, "--port", self.port]
        self.process = None

    @property
    def output(self):
        return self.log.read_text()

    def start(self, *more):
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [TICKWELL, "db", *map(str, [*self.arguments, *more])],
                env=self.site.env | {"TICKWELL_HOME": str(self.home)},
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self

    def says(self, words):
        wait_for(lambda: words in self.output or self.process.poll() is not None, words, 60)
        assert words in self.output
        return self

    def family(self):
        return family_of(self.process.pid)

    def signal_family(self, number):
        signal_each(self.family(), number)

    def kill(self):
        """As when the machine dies."""
        for _ in range(2):  # The second catches what was forked during the first.
            self.signal_family(signal.SIGSTOP)
        self.signal_family(signal.SIGKILL)
        self.process.wait()

    def interrupt(self):
        """Ctrl-C. Returns the processes that are left."""
        family = self.family()
        os.killpg(self.process.pid, signal.SIGINT)
        assert self.process.wait(40) == 0
        return [member for member in family if is_running(member)]

    def connect(self, **options):
        login = Address("127.0.0.1", self.port).login("tickwell", PASSWORD)
        return psycopg.connect(**login | options, autocommit=True)

    def ask(self, sql):
        with self.connect() as connection:
            cursor = connection.execute(sql)
            return cursor.fetchone()[0] if cursor.description else None

    def close(self):
        if self.process.poll() is None:
            self.signal_family(signal.SIGCONT)
            assert self.interrupt() == []
        print(f"--- {self.home.name}\n{self.output}")
        for entry in self.home.iterdir():
            if entry.suffix == ".log":
                print(entry.read_text()[-4000:])
            if entry.is_symlink():
                shutil.rmtree(entry.resolve())


class Site:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="tickwell db "))
        self.folder.chmod(0o711)  # pytest's own folders are closed to PostgreSQL's user.
        self.env = os.environ | {"TICKWELL_DATABASE_PASSWORD": PASSWORD}
        self.witness = Machine(self, "witness", "witness")
        self.address = Address("127.0.0.1", self.witness.port)
        self.first, self.second, self.third = (
            Machine(self, name, "serve", "--witness", self.address)
            for name in ("first", "second", "third")
        )
        hosts = f"127.0.0.1:{self.first.port},127.0.0.1:{self.second.port}"
        self.url = f"postgresql://tickwell:{quote(PASSWORD, safe='')}@{hosts}/tickwell"

    def start(self, *witness_options):
        self.witness.start(*witness_options).says("The witness is ready")
        self.first.start().says("taking writes")
        self.second.start().says("A takeover is possible")

    @property
    def printed_url(self):
        return self.second.output.rpartition("DATABASE_URL='")[2].partition("'")[0]

    def run(self, *arguments, home="elsewhere", **env):
        return subprocess.run(
            [TICKWELL, "db", *map(str, arguments), "--witness", str(self.address)],
            env=self.env | {"TICKWELL_HOME": str(self.folder / home)} | env,
            capture_output=True,
            text=True,
            timeout=90,
        )

    def status(self):
        rows = json.loads(self.run("status", "--json").stdout)
        return {row["name"]: (row["role"], row["condition"]) for row in rows}

    def settles_with_main(self, name):
        def settled():
            with suppress(Refusal):
                members = Witness(self.address, PASSWORD).members()
                mains = [member.name for member in members if member.is_main and member.is_up]
                return mains == [name] and not why_no_takeover(members)
            return False

        wait_for(settled, f"{name} is the main, with a backup in step", 60)

    def close(self):
        with ExitStack() as cleanup:
            cleanup.callback(shutil.rmtree, self.folder)
            for machine in (self.witness, self.third, self.second, self.first):
                if machine.process:
                    cleanup.callback(machine.close)
