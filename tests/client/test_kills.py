"""Killing the project's process, the web server or a node loses and doubles no task."""

import random
import signal
import socket
import subprocess
import time
from collections import Counter
from contextlib import ExitStack

import pytest

from jobs.models import App, Run, Task
from jobs.operations.apps import save_apps
from jobs.specs.app import AppSpec
from tests.client.project import Project
from tests.cluster.database.loopback import unused_port
from tests.rig.api import new_token
from tests.rig.jobs import ADMIN
from tests.rig.nodes import QUICK
from tests.rig.processes import TICKWELL, family_of, signal_each
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.slow

DIE = "die = lambda *_: os.kill(os.getpid(), 9)"
# Each of its transactions notes an order, and enqueues the task that notes its mail.
ORDERS = """
    for n in range(2000):
        with transaction.atomic():
            note(f"order {os.getpid()}-{n}")
            write.using(queue_name=os.environ["QUEUE"]).enqueue(f"mail {os.getpid()}-{n}")
        time.sleep(0.01)
    None
"""


class Web:
    def __init__(self, env):
        self.env, self.port = env, unused_port()
        self.access = {
            "TICKWELL_URL": f"http://127.0.0.1:{self.port}",
            "TICKWELL_TOKEN": new_token("editor", "shop"),
        }

    def start(self):
        command = [TICKWELL, "web", "--port", str(self.port), "--workers", "1"]
        self.process = subprocess.Popen(command, env=self.env)
        wait_for(self._listens, "the web server listens", 60)

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        signal_each(family_of(self.process.pid), signal.SIGKILL)
        self.process.wait()
        wait_for(lambda: not self._listens(), "its port is free")


@pytest.fixture
def project(other_database, tickwell_env):
    with other_database() as database:
        project = Project("django-5", database)
        project.migrate()
        save_apps(ADMIN, [AppSpec.parse(project.as_app())])
        yield project


@pytest.fixture
def web(tickwell_env):
    (server := Web(tickwell_env)).start()
    yield server
    server.kill()


def all_done(project):
    """A node that starts sweeps at once if none has for a while, which this pretends."""
    App.objects.update(swept_at=None)
    return not project.outbox() and not Task.objects.filter(outcome="").exists()


def test_the_projects_process_dies_at_each_step_of_sending(project, web, nodes):
    steps = {
        "before the commit": "transaction.atomic().__enter__(); write.enqueue(step); die()",
        "before it sends": "sender.sender.add = die; write.enqueue(step)",
        "before it deletes": "outbox.settle = die; write.enqueue(step); time.sleep(60)",
    }
    for step, code in steps.items():
        with project.console(**web.access) as shop:
            shop.send(f"{DIE}; step = {step!r}; {code}")
            assert shop.process.wait() == -signal.SIGKILL
    assert (len(project.outbox()), Task.objects.count()) == (2, 1)

    nodes.start("a")

    wait_for(lambda: all_done(project), "the outbox is swept", 40)
    assert sorted(project.notes()) == ["before it deletes", "before it sends"]


def test_a_node_dies_amid_tasks(project, web, nodes, tmp_path):
    first = nodes.start("a", env=QUICK)
    with project.console(**web.access) as shop:
        for queue in ("default", "atomic"):
            task = f"write_and_wait.using(queue_name={queue!r})"
            shop(f"({queue} := {task}.enqueue({queue!r}, '{tmp_path}/{queue}')).id")
            wait_for((tmp_path / f"{queue}.reached").exists, "it has written", 40)
        shop("(behind := write.enqueue('behind')).id")

        first.kill()
        (tmp_path / "atomic").touch()
        nodes.start("b", env=QUICK)

        results = shop("[(r.status, r.worker_ids) for r in map(ended, (default, atomic, behind))]")
        assert results == [["FAILED", ["a"]], ["SUCCESSFUL", ["a", "b"]], ["SUCCESSFUL", ["b"]]]
        assert shop("errors(default)")[0][1].startswith("lost")
        # As if b had died between its commit and its report.
        run = "{'key': atomic.id, 'attempt': 3, 'node': 'c', 'params': {}}"
        again = f"atomic.task.get_backend().run_for_tickwell(atomic.task, atomic.args, {{}}, {run})"
        assert shop(again) == "atomic"
    assert sorted(project.notes()) == ["atomic", "behind", "default"]


@pytest.mark.parametrize(
    ("queue", "killed"), [("default", ["project", "web"]), ("atomic", ["project", "web", "node"])]
)
def test_kills_at_random_moments_while_orders_come_in(project, web, nodes, queue, killed):
    """Only an atomic task outlasts its node."""
    print("seed", seed := random.randrange(2**32))
    chance, alive = random.Random(seed), list(nodes.start_all("a", "b", env=QUICK))
    with ExitStack() as consoles:

        def take_orders():
            shop = consoles.enter_context(project.console(QUEUE=queue, **web.access))
            shop.send(ORDERS)
            return shop

        shop, victims = take_orders(), killed * 2
        for turn, victim in enumerate(chance.sample(victims, len(victims))):
            done = len(project.notes("mail"))
            wait_for(lambda done=done: len(project.notes("mail")) > done + 10, "mail flows", 60)
            time.sleep(chance.random() / 10)
            if victim == "project":
                shop.process.kill()
                shop = take_orders()
            elif victim == "web":
                web.kill()
                web.start()
            else:
                alive.pop(0).kill()
                alive.append(nodes.start(f"node-{turn}", env=QUICK))

    nodes.start("last", env=QUICK)
    wait_for(lambda: all_done(project), "all have run", 90)
    orders = [text.removeprefix("order ") for text in project.notes("order")]
    assert Counter(text.removeprefix("mail ") for text in project.notes("mail")) == Counter(orders)
    assert Task.objects.count() == Run.objects.filter(state="succeeded").count() == len(orders)
