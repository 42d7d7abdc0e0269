"""A host that is slow, or asks for a rest, costs only its own calls."""

from contextlib import ExitStack, closing
from datetime import timedelta

import pytest

from cluster.node.open_files import fit
from jobs.actions.base import Lane
from jobs.engine.sql import database_now
from jobs.models import Run
from jobs.operations.running import run_now
from jobs.operations.tasks import schedule_tasks
from jobs.specs.task import TaskSpec
from tests.rig.jobs import ADMIN, history, outcome, save_all, spec
from tests.rig.proxy import Proxy
from tests.rig.waiting import wait_for


@pytest.fixture
def target(target):
    """With delay on the link."""
    with closing(Proxy(target.server_port, 0.005)) as link:
        target.url = f"http://127.0.0.1:{link.port}"
        yield target


def test_other_hosts_are_called_while_one_fills_the_node(nodes, target):
    nodes.start("a", "--calls", 40)
    run_now(ADMIN, save_all(spec(f"j{n}", http=f"{target.url}/hold/{n}") for n in range(60)))
    task = {"at": database_now(), "http": {"url": f"{target.url}/hold?task"}}
    schedule_tasks(ADMIN, [TaskSpec.parse(task) for _ in range(20)])
    wait_for(lambda: len(target.calls) == 40, "the node is full")

    with closing(Proxy(target.server_port, 0.005)) as other_host:
        others = [outcome(http=f"http://127.0.0.1:{other_host.port}/other") for _ in range(3)]

    assert [run.state for run in others] == ["succeeded"] * 3
    assert len(target.calls_to("/hold")) == 40
    target.release()
    wait_for(lambda: Run.objects.filter(state="succeeded").count() == 83, "the rest follow")


def test_the_room_for_other_hosts_grows_with_the_nodes_capacity(nodes, target):
    nodes.start("a", "--calls", 560)
    run_now(ADMIN, save_all(spec(f"j{n}", http=f"{target.url}/hold/{n}") for n in range(560)))
    wait_for(lambda: len(target.calls) == 560, "the node is full")

    with ExitStack() as links:
        ports = [links.enter_context(closing(Proxy(target.server_port))).port for _ in range(9)]
        urls = [f"http://127.0.0.1:{port}/hold" for port in ports * 14]
        run_now(ADMIN, save_all(spec(f"other{n}", http=url) for n, url in enumerate(urls)))

        wait_for(lambda: len(target.calls) == 560 + len(urls), "the other hosts are called")
        target.release()


def test_a_node_holds_only_as_many_calls_as_it_can_open(nodes, target):
    [node] = nodes.joined(nodes.launch("a", prefix=("prlimit", "--nofile=400")))
    capacity = node.row.capacity["call"]
    run_now(ADMIN, save_all(spec(f"j{n}", http=f"{target.url}/hold/{n}") for n in range(500)))
    wait_for(lambda: len(target.calls) == capacity, "the node is full")

    assert outcome(shell="true").state == "succeeded"
    assert outcome(python="os.getpid").state == "succeeded"
    assert (
        f"only 400 files may be open (ulimit -n), so this node holds {capacity} calls" in node.log
    )
    target.release()
    wait_for(lambda: Run.objects.filter(state="succeeded").count() == 502, "all succeed")


@pytest.mark.parametrize(
    ("limit", "expected"), [(4096, [2000, 64, 4]), (1024, [608, 64, 4]), (256, [76, 30, 1])]
)
def test_calls_give_way_first_to_a_limit_on_files(limit, expected):
    capacity = {Lane.CALL: 2000, Lane.PROCESS: 64, Lane.WORKER: 4}

    assert list(fit(capacity, limit).values()) == expected


@pytest.mark.parametrize(("header", "seconds"), [("120", 120), ("86400", 3600), ("soon", 10)])
def test_a_retry_waits_as_long_as_the_server_asks(nodes, target, header, seconds):
    nodes.start("a")

    failed = outcome(http=f"{target.url}/status/429/?retry-after={header}", retries=2)

    wait = Run.objects.get(attempt=2).due_at - failed.finished_at
    assert timedelta(seconds=seconds) <= wait < timedelta(seconds=seconds * 1.2 + 60)
    assert history(failed.job, attempt=1) == [failed]
