"""What befalls the database, the links to it, the web server and the collector of traces."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from benchmarks.faults.actions.actor import Actor
from tests.rig.processes import family_of, signal_each
from tests.rig.proxy import Proxy

# Where a connection can be broken: as it sends the last of these pieces of SQL, after the others.
STEPS = [
    (b"INSERT INTO", b"COMMIT"),
    (b"SET state = 'running'",),
    (b"INSERT INTO jobs_startmark",),
    (b"SET state = result.state",),
    (b"SET state = result.state", b"COMMIT"),
    (b"UPDATE cluster_node",),
]


@contextmanager
def frozen(processes: list[psutil.Process]) -> Iterator[None]:
    signal_each(processes, signal.SIGSTOP)
    try:
        yield
    finally:
        signal_each(processes, signal.SIGCONT)


def break_a_step_on(actor: Actor, link: Proxy, ways: list[str], steps: list = STEPS) -> bool:
    """Whether the step came, and was broken."""
    sprung = link.on(*actor.chance.choice(steps), then=actor.chance.choice(ways))
    sprung.wait(1.5)
    link.trap = None
    return sprung.is_set()


def crash_database(actor: Actor) -> None:
    with actor.log.during(("down", "database")):
        actor.cluster.rig.crash_database()
        actor.wait_leases(0, 0.8)
        actor.cluster.rig.start_database()


def freeze_database(actor: Actor) -> None:
    postmaster = int((actor.cluster.rig.data / "postmaster.pid").read_text().split()[0])
    with frozen(family_of(postmaster)):
        actor.wait_leases(0, 0.8)


def break_a_request(actor: Actor) -> bool:
    """Its client can't know whether it took effect."""
    return break_a_step_on(actor, actor.cluster.web.link, ["cut", "lose_reply"], [(b"COMMIT",)])


def kill_web_server(actor: Actor) -> None:
    """Half the time it is as a request commits."""
    if actor.chance.random() < 0.5:
        break_a_step_on(actor, actor.cluster.web.link, ["go on"], [(b"COMMIT",)])
    actor.cluster.web.kill()
    actor.cluster.web.start()
    actor.api.surely("GET", "nodes")


def fail_the_collector(actor: Actor) -> None:
    actor.cluster.collector.refuses = True
    actor.wait_leases(0, 1)
    actor.cluster.collector.refuses = False


def hang_the_collector(actor: Actor) -> None:
    actor.cluster.collector.answers.clear()
    actor.wait_leases(0, 4)
    actor.cluster.collector.answers.set()


COLLECTOR_ACTIONS = {fail_the_collector: 1, hang_the_collector: 1}
DATABASE_ACTIONS = {crash_database: 1, freeze_database: 1}
WEB_ACTIONS = {break_a_request: 3, kill_web_server: 1}
