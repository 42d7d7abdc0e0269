"""What befalls a node. Each action leaves it running and connected.

The log gets the times at which a node was `harmed`, so that its runs may be lost; `down`; `frozen`,
so that it could stop nothing; and `cut off` from the database altogether.
"""

import signal
import time
from contextlib import suppress

import psutil

from benchmarks.faults.actions.actor import Actor
from benchmarks.faults.actions.machines import break_a_step_on, frozen
from benchmarks.faults.cluster import Node
from benchmarks.rig import kill_family, sleep_until, wait_for
from tests.rig.processes import family_of, is_running, signal_each

STOP_SECONDS = 45  # Far longer than any job takes.


def _node(actor: Actor) -> Node:
    return actor.cluster.nodes[actor.subject]


def _a_part(actor: Actor) -> list[psutil.Process]:
    """One of the node's own processes, if the node has got that far."""
    with suppress(psutil.Error, IndexError):
        family = family_of(_node(actor).process.pid)
        names = ("tw:", family[0].name())  # Release 0.1.0 does not rename them.
        return [actor.chance.choice([part for part in family[1:] if part.name().startswith(names)])]
    return []


def _is_overdue(actor: Actor, asked_at: float) -> bool:
    """A node is right to wait for the database, which on a busy disk can take long to restart."""
    return time.monotonic() > max(asked_at, actor.cluster.rig.database_up_since) + STOP_SECONDS


def _await_joining(actor: Actor) -> None:
    """Until it has joined, a node can't be drained, and SIGTERM may simply kill it."""
    asked_at = time.monotonic()
    while not actor.cluster.have_joined(actor.subject):
        if _is_overdue(actor, asked_at):
            actor.saw(f"node {actor.subject} does not join")
            return
        time.sleep(0.4)


def _await_exit(actor: Actor) -> None:
    process, asked_at = _node(actor).process, time.monotonic()
    while process.poll() is None:
        if _is_overdue(actor, asked_at):
            actor.saw(f"node {actor.subject} does not stop")
            kill_family(process)
            return
        time.sleep(0.05)
    if process.returncode:
        actor.saw(f"node {actor.subject} stopped with {process.returncode}")


def kill_node(actor: Actor) -> None:
    """Half the time it comes just before a second, at which runs are due."""
    node = _node(actor)
    if actor.chance.random() < 0.5:
        sleep_until(int(time.time()) + 2 - actor.chance.uniform(0, 0.12))
    with actor.log.during(("harmed", node.name)):
        signal_each(family_of(node.process.pid), signal.SIGSTOP)
        with actor.log.during(("down", node.name)):
            kill_family(node.process)
            node.process.wait()
            actor.wait_leases(0, 1.4)
    node.start()


def crash_and_restart(actor: Actor) -> None:
    """As a service manager would. By the time the new node has joined, the old one is dead."""
    node = _node(actor)
    _await_joining(actor)
    log = actor.cluster.rig.folder / f"node-{node.name}.log"
    crashed, logged = node.process.pid, log.stat().st_size
    with actor.log.during(("harmed", node.name)):
        signal_each(family := family_of(crashed), signal.SIGSTOP)
        with actor.log.during(("down", node.name)):
            kill_family(node.process)
            node.process.wait()
            wait_for(lambda: not any(map(is_running, family)), STOP_SECONDS, "a killed node ends")
    node.start()
    _await_joining(actor)
    listed = actor.api.surely("GET", "nodes").body["items"]
    # Another fault may have struck the database just then.
    is_excused = not actor.cluster.is_new or b"can't settle" in log.read_bytes()[logged:]
    if crashed in (each["pid"] for each in listed) and not is_excused:
        actor.saw(f"node {node.name} started again, and left its last start to its lease")


def kill_supervisor(actor: Actor) -> None:
    node = _node(actor)
    with actor.log.during(("harmed", node.name)):
        family, deadline = family_of(node.process.pid), time.monotonic() + STOP_SECONDS
        node.process.kill()
        node.process.wait()
        while (left := list(filter(is_running, family))) and time.monotonic() < deadline:
            time.sleep(0.1)
        if left:
            actor.saw(f"processes outlived node {node.name}: {left}")
            signal_each(left, signal.SIGKILL)
    node.start()


def kill_a_process(actor: Actor) -> bool:
    with actor.log.during(("harmed", actor.subject)):
        signal_each(part := _a_part(actor), signal.SIGKILL)
        actor.wait_leases(0.3, 0.5)
    return bool(part)


def freeze_node(actor: Actor) -> None:
    with actor.log.during(("frozen", actor.subject)), frozen(family_of(_node(actor).process.pid)):
        actor.wait_leases(0, 1.6)


def freeze_a_process(actor: Actor) -> bool:
    with actor.log.during(("frozen", actor.subject)), frozen(part := _a_part(actor)):
        actor.wait_leases(0, 1.6)
    return bool(part)


def cut_off_node(actor: Actor) -> None:
    """Its connections are refused, or go silent."""
    link = _node(actor).link
    actor.chance.choice([link.refuse, link.stall])()
    with actor.log.during(("cut off", actor.subject)):
        actor.wait_leases(0, 2)
    link.restore()


def end_connections(actor: Actor) -> None:
    _node(actor).link.cut()


def break_a_step(actor: Actor) -> bool:
    return break_a_step_on(actor, _node(actor).link, ["cut", "lose_reply", "swallow"])


def stop_node(actor: Actor) -> None:
    _await_joining(actor)
    _node(actor).process.terminate()
    _await_exit(actor)
    _node(actor).start()


def stop_with_full_disk(actor: Actor) -> None:
    """The database is out of reach for a while too, so that results have nowhere to go."""
    node = _node(actor)
    _await_joining(actor)
    node.disk.fill()
    with actor.log.during(("stopping with a full disk", node.name)):
        node.link.refuse()
        node.process.terminate()
        actor.wait_leases(0.3, 0.9)
        node.link.restore()
        _await_exit(actor)
    node.disk.free()
    node.start()


def fill_disk(actor: Actor) -> None:
    _node(actor).disk.fill()
    cut_off_node(actor)
    _node(actor).disk.free()


def _set_drained(actor: Actor, drained: bool) -> None:
    path = f"nodes/{actor.subject}/{'drain' if drained else 'undrain'}"
    asked_at = time.monotonic()
    with actor.log.changing({("drained", actor.subject): drained}):
        while not actor.api.surely(
            "POST", path, refusals=[] if _is_overdue(actor, asked_at) else [404]
        ).ok:
            time.sleep(0.4)


def drain_node(actor: Actor) -> None:
    _await_joining(actor)
    _set_drained(actor, True)
    actor.wait_leases(0.2, 1)
    _set_drained(actor, False)


def crash_while_drained(actor: Actor) -> None:
    _await_joining(actor)
    _set_drained(actor, True)
    kill_node(actor)
    time.sleep(actor.cluster.lease + 2)
    _set_drained(actor, False)


ACTIONS = {
    kill_node: 3,
    crash_and_restart: 2,
    kill_supervisor: 1,
    kill_a_process: 3,
    freeze_node: 2,
    freeze_a_process: 2,
    cut_off_node: 3,
    end_connections: 2,
    break_a_step: 5,
    stop_node: 1,
    stop_with_full_disk: 1,
    fill_disk: 1,
    drain_node: 1,
    crash_while_drained: 1,
}
