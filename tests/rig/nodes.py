"""Real `tickwell node` processes, and real signals."""

import signal
import subprocess
from pathlib import Path

from cluster.models import Node
from tests.rig.processes import TICKWELL, family_of, named, signal_each
from tests.rig.waiting import wait_for

ROOT = Path(__file__).parents[2]
# For tests of what follows a death, rather than of how long the defaults take to see it.
QUICK = {"TICKWELL_HEARTBEAT": "0.4", "TICKWELL_LEASE": "2"}


class NodeProcess:
    def __init__(self, name, options, env, log_path, prefix=()):
        self.name, self.log_path = name, log_path
        with log_path.open("w") as log:
            self.process = subprocess.Popen(
                [*prefix, TICKWELL, "node", "--name", name, *map(str, options)],
                env=env,
                cwd=ROOT,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.pid = self.process.pid

    @property
    def log(self):
        return self.log_path.read_text()

    @property
    def row(self):
        return Node.objects.with_status().filter(pid=self.pid, name=self.name).last()

    def family(self):
        return family_of(self.pid)

    def part(self, role):
        return wait_for(lambda: named(f"tw:{role}", self.family()), f"its {role} starts")[0]

    @property
    def workers(self):
        return named("tw:worker", self.family())

    def signal_family(self, number):
        signal_each(self.family(), number)

    def kill(self):
        """As when its machine dies."""
        if self.process.poll() is None:
            self.signal_family(signal.SIGSTOP)
            self.signal_family(signal.SIGKILL)
            self.process.wait()

    def stop(self):
        self.process.terminate()
        return self.process.wait(timeout=20)


class Nodes:
    def __init__(self, env, folder):
        self.env, self.folder, self.started = env, folder, []

    def launch(self, name, *options, env=None, prefix=()):
        log_path = self.folder / f"{name}-{len(self.started)}.log"
        self.started.append(NodeProcess(name, options, self.env | (env or {}), log_path, prefix))
        return self.started[-1]

    def start(self, name, *options, env=None):
        return self.joined(self.launch(name, *options, env=env))[0]

    def start_all(self, *names, env=None):
        return self.joined(*(self.launch(name, env=env) for name in names))

    def joined(self, *nodes):
        for node in nodes:
            wait_for(lambda n=node: n.row or n.process.poll() is not None, f"{node.name} joins")
            assert node.process.poll() is None, node.log
        return nodes

    def leader(self):
        leads = Node.objects.with_status().filter(leader=True)
        pid = wait_for(leads.first, "a node leads").pid
        return next(node for node in self.started if node.pid == pid)

    def close(self):
        for node in self.started:
            node.kill()
        logs = "".join(f"--- {node.name}\n{node.log}" for node in self.started)
        print(logs)
        assert "Traceback" not in logs
