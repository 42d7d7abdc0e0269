"""Three nodes and a web server. Each has a link of its own to the database, with some delay."""

import errno
import os
import shutil
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path
from random import Random
from urllib.parse import urlsplit

from benchmarks.contenders import Tickwell
from benchmarks.faults.api import Api
from benchmarks.faults.jobs import JOBS
from benchmarks.faults.log import Log
from benchmarks.faults.project import Project
from benchmarks.rig import Rig, free_port, kill_family, wait_for
from tests.rig.processes import family_of, is_running
from tests.rig.proxy import Proxy
from tests.rig.traces import Collector

LABELS = {"a": ["north"], "b": ["north", "south"], "c": ["south"]}
USER = "fault-suite"
DELAY_SECONDS = (0.001, 0.003)  # Each way.


class Disk:
    """A small file system for a node's home.

    It is mounted in a namespace of its own, which needs no privilege and goes with its processes.
    """

    def __init__(self, rig: Rig, path: Path) -> None:
        path.mkdir()
        script = 'mount -t tmpfs -o size=4m home "$0" && touch "$0/mounted" && exec sleep 3600'
        holder = rig.spawn("unshare", "--map-root-user", "--mount", "sh", "-c", script, path).pid
        self.path = path
        self.enter = (
            "nsenter",
            f"--target={holder}",
            "--user",
            "--mount",
            "--preserve-credentials",
        )
        self._filler = Path(f"/proc/{holder}/root{path}/filler")
        wait_for(self._filler.with_name("mounted").exists, 20, "a node's disk is mounted")

    def fill(self) -> None:
        try:
            self._filler.write_bytes(bytes(5_000_000))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise

    def free(self) -> None:
        self._filler.unlink()


class Node:
    def __init__(self, cluster: "Cluster", name: str) -> None:
        self._cluster, self.name = cluster, name
        self.link = cluster.link_to(cluster.rig.db_port)
        self.disk = Disk(cluster.rig, cluster.rig.folder / f"home-{name}")
        self.start()

    def start(self) -> None:
        labels = (f"--label={label}" for label in LABELS[self.name])
        self.process = self._cluster.spawn(
            self.link,
            *("node", "--name", self.name, *labels),
            prefix=(*self.disk.enter, "env", f"--chdir={self._cluster.workplace}"),
            log_name=f"node-{self.name}",
            TICKWELL_HOME=str(self.disk.path),
        )


class Web:
    def __init__(self, cluster: "Cluster") -> None:
        self._cluster, self.port = cluster, free_port()
        self.link = cluster.link_to(cluster.rig.db_port)
        self.start()

    def start(self) -> None:
        self._process = self._cluster.spawn(
            self.link, "web", f"--port={self.port}", TICKWELL_ADMIN_PASSWORD=os.urandom(9).hex()
        )

    def kill(self) -> None:
        family = family_of(self._process.pid)
        kill_family(self._process)
        self._process.wait()
        wait_for(lambda: not any(map(is_running, family)), 20, "the web server's port is free")


class Cluster:
    def __init__(
        self, rig: Rig, stack: ExitStack, chance: Random, lease: float, program: Path | None
    ) -> None:
        """`stack` closes the links."""
        self.rig, self.lease, self.log = rig, lease, Log()
        self._stack, self._delay = stack, chance.uniform(*DELAY_SECONDS)
        self.tickwell = Tickwell(rig, program)
        self.collector = stack.enter_context(closing(Collector()))
        # Jobs import from here. In the repository, a release would find today's source beside them.
        self.workplace = rig.folder / "work"
        self.workplace.mkdir()
        shutil.copy(Path(__file__).with_name("python_job.py"), self.workplace)
        self.target_port = self.link_to(urlsplit(rig.sink).port).port
        self.web = Web(self)
        self.nodes = {name: Node(self, name) for name in LABELS}
        token = self.tickwell.call("token", USER, "--role=admin").strip()
        self.api = Api(self.web.port, token, self.log)
        # Release 0.1.0 has no connections, and is spared all that came after it.
        self.is_new = self.api.surely("GET", "connections", refusals=[404]).ok
        if self.is_new:
            self.planner = self.tickwell.call("token", "planner", "--role=planner").strip()
        self.jobs = {job: kind for job, kind in JOBS.items() if self.is_new or not kind.is_new}
        self.project = Project(self) if self.is_new else None

    def link_to(self, port: int) -> Proxy:
        return self._stack.enter_context(closing(Proxy(port, self._delay)))

    def spawn(
        self,
        link: Proxy,
        *arguments: object,
        prefix: tuple[str, ...] = (),
        log_name: str = "",
        **variables: str,
    ) -> subprocess.Popen:
        """A `tickwell` command that reaches the database through this link."""
        variables |= {
            "DATABASE_URL": f"postgresql://postgres@127.0.0.1:{link.port}/postgres",
            "TICKWELL_LEASE": str(self.lease),
            "TICKWELL_HEARTBEAT": str(self.lease / 5),
        }
        env = self.tickwell.env | self.collector.env | variables
        command = (*prefix, self.tickwell.program, *arguments)
        return self.rig.spawn(*command, env=env, log_name=log_name or str(arguments[0]))

    def have_joined(self, *names: str) -> bool:
        listed = self.api.surely("GET", "nodes").body["items"]
        alive = {node["pid"] for node in listed if node["state"] == "alive"}
        return all(self.nodes[name].process.pid in alive for name in names)
