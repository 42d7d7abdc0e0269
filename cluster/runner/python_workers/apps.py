"""The apps on this node: which it has, a pool of workers for each, and what it reports of them.

Each app's runs have a lane of their own, whose capacity is its `workers`. The agenda brings every
app's definition, and a claim brings its own app's, so no run is given to a worker from before a
`reload` that came first. A node has an app if it has the labels, the interpreter and the folder. It
claims from the lane only once it has reported that, so the leader knows why a run is not taken.
"""

import asyncio
import json
import logging
import os
import socket
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from cluster.database.statements import LoggedFailures
from cluster.models import Node
from cluster.runner.python_workers.app_pool import AppPool, Setup
from cluster.runner.python_workers.sweeper import Sweeper
from cluster.runner.store import AppStore, StoredApp
from jobs.actions.attempt import Attempt, Failure, NoWorkerFree, Workers
from jobs.actions.base import app_lane
from jobs.exceptions import Refusal
from jobs.models.secret import decrypt
from jobs.models.stored import read_stored
from jobs.specs.app import AppSpec

log = logging.getLogger(__name__)

NOT_WANTED = "is for nodes with other labels"  # Which is no fault.
LOOK_SECONDS = 1
REPORT_SECONDS = 10  # Even with no change: a node that rejoins may have a new row.


class Apps:
    """Takes every Python run, and passes those with no app on to the node's own workers."""

    def __init__(
        self,
        node: Node,
        capacity: Mapping[str, int],
        store: AppStore,
        own_workers: Workers,
        sentinel: socket.socket,
        wake_dispatcher: Callable[[], None],
    ) -> None:
        self.capacity = defaultdict(int, capacity)
        self._node, self._store, self._own_workers = node, store, own_workers
        self._sentinel, self._wake_dispatcher = sentinel, wake_dispatcher
        self._stored: dict[str, StoredApp] = {}
        self._pools: dict[str, AppPool] = {}
        self._sweepers: dict[str, Sweeper] = {}
        self._unusable: dict[str, str] = {}  # Why, by name.
        self._changed = asyncio.Event()

    async def call(self, request: dict[str, Any], attempt: Attempt) -> str | None:
        if not (name := request.get("app")):
            return await self._own_workers.call(request, attempt)
        if name in self._unusable:
            raise Failure(f"the app {name} {self._unusable[name]}")
        if name not in self._pools:
            raise NoWorkerFree
        request["run"]["node"] = self._node.name
        return await self._pools[name].call(request, attempt)

    def follow(self, apps: Sequence[StoredApp], are_all: bool = False) -> None:
        for name in self._stored.keys() - {app.name for app in apps} if are_all else ():
            del self._stored[name]
            self._drop(name)
        for app in apps:
            if self._stored.get(app.name) != app:
                self._stored[app.name] = app
                self._take(app)

    def _take(self, app: StoredApp) -> None:
        try:
            spec = read_stored(AppSpec.model_validate_json, app.definition, f"the app {app.name}")
        except Refusal as refusal:  # A node that can read it may take its runs.
            log.warning("%s", refusal)
            self._drop(app.name)
            return
        self._unusable.pop(app.name, None)
        secrets = {}
        try:
            secrets = {n: decrypt(n, sealed) for n, sealed in json.loads(app.sealed).items()}
        except Refusal as refusal:
            self._unusable[app.name] = f"could not start: {refusal}"
        setup = Setup(spec, secrets, app.reloads)
        if app.name not in self._pools:
            self._pools[app.name] = AppPool(setup, self._sentinel, self._update_capacity)
        self._pools[app.name].follow(setup)
        self._changed.set()

    def _update_capacity(self) -> None:
        for name, sweeper in self._sweepers.items():  # Each app that is here has one.
            self.capacity[app_lane(name)] = sweeper.pool.capacity
        self._wake_dispatcher()

    def _drop(self, name: str) -> None:
        self._unusable.pop(name, None)
        if pool := self._pools.pop(name, None):
            pool.close()
        self._changed.set()

    async def run(self) -> None:
        """A node with no app does nothing here, and opens no connection for it."""
        failures, reported, due_at = LoggedFailures("report its apps"), None, 0.0
        loop = asyncio.get_running_loop()
        await self._changed.wait()
        while True:
            self._changed.clear()
            specs = [pool.setup.spec for pool in self._pools.values()]
            lacks = await asyncio.to_thread(_what_is_lacking, specs, self._node.labels)
            report = self._tend(lacks)
            if report != reported or loop.time() > due_at:
                with failures:
                    await self._store.report_apps(*report)
                    reported, due_at = report, loop.time() + REPORT_SECONDS
                    self._wake_dispatcher()
            with suppress(TimeoutError):
                async with asyncio.timeout(LOOK_SECONDS):
                    await self._changed.wait()

    def _tend(self, lacks: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
        """Gives the apps that are here, and what is wrong with each app that has a fault."""
        here = {name: pool for name, pool in self._pools.items() if lacks.get(name) == ""}
        for name, sweeper in list(self._sweepers.items()):
            if sweeper.pool is not here.get(name):
                self._sweepers.pop(name).stop()
                self.capacity[app_lane(name)] = 0
        faults = {name: lack for name, lack in lacks.items() if lack and lack != NOT_WANTED}
        for name in self._pools.keys() - here.keys():
            self._pools[name].end_idle(0)
        for name, pool in here.items():
            self.capacity[app_lane(name)] = pool.capacity
            if name not in self._sweepers:
                self._sweepers[name] = Sweeper(pool, self._store)
            sweeper = self._sweepers[name]
            pool.end_idle(pool.setup.spec.keep_warm.total_seconds(), keeps_one=sweeper.has_the_turn)
            if fault := self._unusable.get(name) or pool.fault or sweeper.fault:
                faults[name] = fault
        return sorted(here), faults


def _what_is_lacking(specs: Iterable[AppSpec], labels: Sequence[str]) -> dict[str, str]:
    def lack(spec: AppSpec) -> str:
        interpreter, folder = spec.paths
        if not set(spec.labels) <= set(labels):
            return NOT_WANTED
        if not os.path.isdir(folder):  # noqa: PTH112 (pathlib raises if it may not look)
            return f"is not here: there is no folder {folder}"
        if not (os.access(interpreter, os.X_OK) and Path(interpreter).is_file()):
            return f"is not here: there is no program {interpreter}"
        return ""

    return {spec.name: lack(spec) for spec in specs}
