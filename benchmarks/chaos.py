"""Three nodes, each behind a proxy of its own, and the faults that can be done to them."""

import heapq
import itertools
import random
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

import psutil

from benchmarks.contenders import Tickwell
from benchmarks.rig import Rig, kill_family
from tests.rig.processes import family_of, signal_each
from tests.rig.proxy import Proxy

# To show that the suite can fail: a node whose claim takes no row lock, ignores which node a run
# prefers, and is slow, so that two nodes claim the same run.
BROKEN_NODE = """
import os, django
os.environ["DJANGO_SETTINGS_MODULE"] = "scheduler_site.settings"
django.setup()
from cluster.runner.postgres import claims
from scheduler_site.management.entry import main
sound = claims._claim_statement
claims._claim_statement = lambda *arguments: (
    sound(*arguments).replace("FOR UPDATE SKIP LOCKED", "").replace("%(out_of_turn)s", "true")
    .replace("WHERE id = ANY", "WHERE (SELECT pg_sleep(0.05) IS NOT NULL) AND id = ANY"))
main()
"""
# Where a connection can be broken: as it sends the last of these pieces of SQL, after the others.
STEPS = [
    (b"INSERT INTO jobs_run", b"COMMIT"),
    (b"SET state = 'running'",),
    (b"SET state = result.state",),
    (b"SET state = result.state", b"COMMIT"),
    (b"UPDATE cluster_node",),
]
Undo = Callable[[], object] | None


class Chaos:
    """Faults overlap, but a node or the database has only one at a time."""

    def __init__(
        self, rig: Rig, tickwell: Tickwell, chance: random.Random, lease: float, broken: bool
    ) -> None:
        self.rig, self.tickwell, self.chance, self.lease = rig, tickwell, chance, lease
        self.program = (sys.executable, "-c", BROKEN_NODE) if broken else (tickwell.program,)
        self.proxies = {name: Proxy(rig.db_port) for name in "abc"}
        self.nodes: dict[str, subprocess.Popen] = {}
        self.injected: list[str] = []
        self.freezes: list[tuple[str, float, float]] = []
        self._undos: list[tuple[float, int, str, Undo]] = []
        self._order = itertools.count()

    def __enter__(self) -> Self:
        for name in self.proxies:
            self._start(name)
        return self

    def __exit__(self, *_: object) -> None:
        for *_, undo in self._undos:
            if undo:
                undo()
        for proxy in self.proxies.values():
            proxy.close()

    def inject_fault(self) -> None:
        """A random one. A later `wait` undoes it when its time is up."""
        on_database = self.chance.random() < 0.12
        victim = "database" if on_database else self.chance.choice("abc")
        fault = self.chance.choice(self.DATABASE_FAULTS if on_database else self.NODE_FAULTS)
        seconds = self.chance.uniform(0.02, 0.8 if on_database else 1.6) * self.lease
        detail = random.Random(self.chance.random())  # For draws that depend on timing.
        while any(pending[2] == victim for pending in self._undos):
            self.wait(0.05)
        undo = fault(self, victim, detail)
        self.injected.append(fault.__name__.replace("_", " "))
        heapq.heappush(self._undos, (time.monotonic() + seconds, next(self._order), victim, undo))

    def wait(self, seconds: float) -> None:
        """Sleep, and meanwhile undo each fault whose time is up."""
        end = time.monotonic() + seconds
        while self._undos and self._undos[0][0] <= end:
            at, _, _, undo = heapq.heappop(self._undos)
            time.sleep(max(0, at - time.monotonic()))
            if undo:
                undo()
        time.sleep(max(0, end - time.monotonic()))

    def undo_all(self) -> None:
        while self._undos:
            self.wait(0.05)
        for proxy in self.proxies.values():
            proxy.trap = None

    def stop_nodes(self) -> list[str]:
        """Gives what went wrong: an early exit, a failed stop, a stray process, a traceback."""
        found = [f"{name} exited" for name, node in self.nodes.items() if node.poll() is not None]
        for node in self.nodes.values():
            node.terminate()
        for name, node in self.nodes.items():
            try:
                if node.wait(30):
                    found.append(f"{name} stopped with {node.returncode}")
            except subprocess.TimeoutExpired:
                found.append(f"{name} does not stop")
        for process in psutil.process_iter(["cmdline", "environ"]):
            words = [*(process.info["cmdline"] or ()), *(process.info["environ"] or {}).values()]
            if self.tickwell.env["TICKWELL_HOME"] in words or any(
                self.rig.sink in w for w in words
            ):
                found.append(f"left behind: {process.info['cmdline']}")
        logs = (log.read_text() for log in self.rig.folder.glob("process-*.log"))
        return found + [log[log.index("Traceback") :][:3000] for log in logs if "Traceback" in log]

    def _start(self, name: str) -> None:
        env = self.tickwell.env | {
            "DATABASE_URL": f"postgresql://postgres@127.0.0.1:{self.proxies[name].port}/postgres",
            "TICKWELL_LEASE": str(self.lease),
            "TICKWELL_HEARTBEAT": str(self.lease / 5),
        }
        self.nodes[name] = self.rig.spawn(*self.program, "node", "--name", name, env=env)

    def _restart(self, name: str) -> Undo:
        def start_again() -> None:
            kill_family(old)  # As a service manager does, if a stop takes too long.
            old.wait()
            self._start(name)

        old = self.nodes[name]
        return start_again

    def _part(self, name: str, detail: random.Random) -> list[psutil.Process]:
        """One of the node's own processes, if the node has got that far."""
        parent = psutil.Process(self.nodes[name].pid)
        with suppress(psutil.Error, IndexError):
            family = parent.children(recursive=True)
            parts = [p for p in family if p.name().startswith(("tw:", parent.name()))]
            return [detail.choice(parts)]
        return []

    def _freeze(self, name: str, processes: list[psutil.Process]) -> Undo:
        def thaw() -> None:
            signal_each(processes, signal.SIGCONT)
            self.freezes.append((name, began, time.time()))

        began = time.time()
        signal_each(processes, signal.SIGSTOP)
        return thaw

    def kill_node(self, name: str, _: random.Random) -> Undo:
        kill_family(self.nodes[name])
        return self._restart(name)

    def kill_parent(self, name: str, _: random.Random) -> Undo:
        self.nodes[name].kill()
        return self._restart(name)

    def stop_node(self, name: str, _: random.Random) -> Undo:
        self.nodes[name].terminate()
        return self._restart(name)

    def freeze_node(self, name: str, _: random.Random) -> Undo:
        return self._freeze(name, family_of(self.nodes[name].pid))

    def kill_worker(self, name: str, detail: random.Random) -> Undo:
        signal_each(self._part(name, detail), signal.SIGKILL)
        return None

    def freeze_worker(self, name: str, detail: random.Random) -> Undo:
        return self._freeze(name, self._part(name, detail))

    def cut_connections(self, name: str, _: random.Random) -> Undo:
        self.proxies[name].refuse()
        return self.proxies[name].restore

    def stall_connections(self, name: str, _: random.Random) -> Undo:
        self.proxies[name].stall()
        return self.proxies[name].restore

    def break_a_step(self, name: str, detail: random.Random) -> Undo:
        how = detail.choice(["cut", "lose_reply", "swallow"])
        self.proxies[name].on(*detail.choice(STEPS), then=how)
        return None

    def crash_database(self, *_: object) -> Undo:
        self.rig.crash_database()
        return self.rig.start_database

    def freeze_database(self, name: str, _: random.Random) -> Undo:
        postmaster = int((self.rig.data / "postmaster.pid").read_text().split()[0])
        return self._freeze(name, family_of(postmaster))

    NODE_FAULTS = (
        *(kill_node, kill_parent, stop_node, freeze_node, kill_worker, freeze_worker),
        *(cut_connections, stall_connections, break_a_step, break_a_step),
    )
    DATABASE_FAULTS = (crash_database, freeze_database)
