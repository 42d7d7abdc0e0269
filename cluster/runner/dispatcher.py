"""The event loop that claims a node's runs at their instant and sees each to its result.

One task claims and reads the agenda, never both at once. `claim_timer.py` tells it when, and
`workload.py` how many. After each agenda, `reconcile.py` settles any difference between the runs
that the node holds and those that it owns. `starter.py` begins the runs and `recorder.py`
writes their results, each in a task of its own.
"""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from operator import attrgetter

from cluster.database.statements import RETRY_SECONDS
from cluster.node.health import Loop
from cluster.node.shared_state import Part, Phase, SharedState
from cluster.runner.claim_timer import POLL_SECONDS, TURN_SECONDS, UNHINTED_POLL_SECONDS, ClaimTimer
from cluster.runner.isolation import ISOLATION_MARGIN, prevent_overlaps
from cluster.runner.python_workers.apps import Apps
from cluster.runner.reconcile import Reconciler
from cluster.runner.recorder import Recorder
from cluster.runner.spool import Spool
from cluster.runner.store import ClaimQueue, Demand, Store
from cluster.runner.workload import PACE_SECONDS, Workload
from jobs.actions.attempt import Workers
from jobs.engine.results import Result
from jobs.schedules.words import counted

log = logging.getLogger(__name__)

TICK_SECONDS = 0.25


class Dispatcher:
    def __init__(
        self,
        shared: SharedState,
        capacity: Mapping[str, int],
        store: Store,
        spool: Spool,
        workers: Workers,
        apps: Apps | None = None,
    ) -> None:
        self._shared, self._store, self._apps = shared, store, apps
        self._timer = ClaimTimer()
        self._recorder = Recorder(
            store,
            spool,
            shared.health(Loop.RECORD),
            self._on_recorded,
            self._is_in_a_burst,
            self._record,
        )
        self._workload = Workload(
            shared,
            capacity,
            store,
            workers,
            self._recorder,
            self._timer,
            self._on_room,
            on_drop=self._read_agenda_now,
            on_error=self._note,
        )
        self._reconciler = Reconciler(store, shared, self._workload, self._recorder)
        self._health = shared.health(Loop.CLAIM)
        self._woken = asyncio.Event()
        self._agenda_due_at = self._spare_claim_at = 0.0
        self._is_stepping = self._agenda_failed = self._wants_room = False
        self._error: Exception | None = None
        self._error_counts_until = 0.0

    async def run(self) -> None:
        """Returns when the node is stopping, and nothing would be lost by exiting."""
        loop = asyncio.get_running_loop()
        loop.add_reader(self._shared.wake_pipe, self._on_hint)
        async with asyncio.TaskGroup() as group:
            loops = (
                self._claim_for_ever(),
                self._workload.starter.run(),
                self._workload.write_output(),
                self._recorder.run(),
                *([self._apps.run()] if self._apps else ()),
            )
            tasks = [group.create_task(each) for each in loops]
            await self._watch()
            for task in tasks:
                task.cancel()

    def _on_hint(self) -> None:
        self._shared.wake_pipe.receive()
        self._read_agenda_now()

    def _is_in_a_burst(self) -> bool:
        return self._workload.is_in_a_burst and bool(self._workload.held or self._timer.backlogs)

    async def _record(self, results: Sequence[Result]) -> set[int]:
        return await self._workload.handovers.record(results)

    def _on_recorded(self) -> None:
        if self._timer.has_blocked_runs:
            self._read_agenda_now()

    def _on_room(self, lane: str) -> None:
        if self._wants_room and not self._woken.is_set() and self._workload.room(lane):
            self._woken.set()

    def _read_agenda_now(self) -> None:
        self._timer.forget_tries()
        self._agenda_due_at = 0
        self._woken.set()

    async def _claim_for_ever(self) -> None:
        while True:
            self._woken.clear()
            self._is_stepping = True
            self._health.begin()
            await self._step()
            is_failing = time.monotonic() < self._error_counts_until
            self._health.report(self._error if is_failing else None)
            self._is_stepping = False
            if self._agenda_failed:
                await asyncio.sleep(RETRY_SECONDS)
            elif (pause := self._next_step_at() - time.monotonic()) > 0:
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await self._woken.wait()

    def _next_step_at(self) -> float:
        """A lane with no room is tried again when a run ends, or when its pace has dropped."""
        queues = self._timer.claim_at.items() if self._shared.may_claim else ()
        full = {queue.lane for queue, _ in queues if not self._workload.room(queue.lane)}
        self._wants_room = bool(full)
        moments = [at for queue, at in queues if queue.lane not in full]
        if any(map(self._workload.is_below_capacity, full)):
            moments.append(time.monotonic() + PACE_SECONDS / 5)
        moments += [
            max(at, self._spare_claim_at)
            for queue, at in queues
            if self._workload.spare_room(queue.lane)
        ]
        return min([self._agenda_due_at, *moments])

    async def _step(self) -> None:
        for queue, at in list(self._timer.claim_at.items()):
            is_due = at <= time.monotonic() and self._shared.may_claim
            if is_due and (room := self._workload.room(queue.lane)):
                await self._claim(queue, room)
        if self._spare_claim_at <= time.monotonic():
            await self._claim_for_other_hosts()
        if self._agenda_due_at <= time.monotonic():
            await self._read_agenda()

    async def _claim(self, queue: ClaimQueue, room: int) -> None:
        sent_at = time.monotonic()
        was_full = await self._take(queue, self._timer.demand(queue, room))
        self._timer.note_claim(queue, sent_at, was_full)
        if not was_full:
            self._agenda_due_at = 0

    async def _claim_for_other_hosts(self) -> None:
        """Such a claim reads every run that waits for a busy host, so it is made sparingly."""
        for queue, at in list(self._timer.claim_at.items()):
            began = time.monotonic()
            is_due = at <= began and self._shared.may_claim
            if is_due and (room := self._workload.spare_room(queue.lane)):
                demand = Demand(room, out_of_turn=True, avoids_busy_hosts=True)
                if not await self._take(queue, demand):
                    rest = max(TURN_SECONDS, 4 * (time.monotonic() - began))
                    self._spare_claim_at = time.monotonic() + rest

    async def _take(self, queue: ClaimQueue, demand: Demand) -> bool:
        """Whether it got as many as it asked for."""
        try:
            claim = await self._store.claim(queue, demand)
        except Exception as error:  # The next agenda shows whether it claimed anything.
            self._note(error)
            return False
        if self._apps:
            self._apps.follow(claim.apps)
        self._workload.take(claim, queue.lane)
        await asyncio.sleep(0)  # So that runs which are due are marked before anything else.
        return len(claim.runs) == demand.limit

    async def _read_agenda(self) -> None:
        pause = POLL_SECONDS if self._shared.hears_hints else UNHINTED_POLL_SECONDS
        self._agenda_due_at = time.monotonic() + pause
        self._reconciler.prepare()
        agenda = None
        try:
            agenda = await self._store.agenda()
            self._timer.set(agenda)
            if self._apps:
                self._apps.follow(agenda.apps, are_all=True)
            await self._reconciler.settle(agenda)
        except Exception as error:
            self._note(error)
        self._agenda_failed = agenda is None
        if self._agenda_failed:
            self._agenda_due_at = 0

    def _note(self, error: Exception) -> None:
        """One queue may fail each time while the steps in between succeed, so an error lingers."""
        self._error, self._error_counts_until = error, time.monotonic() + 2 * POLL_SECONDS

    async def _watch(self) -> None:
        """Stop the runs that must stop, until the node may exit."""
        shared, held, awaited = self._shared, self._workload.held, ""
        while not (shared.is_stopping and self._has_finished()):
            shared.pulse(Part.DISPATCHER)
            if shared.phase == Phase.ABORTING:
                for execution in filter(attrgetter("started_at"), held.values()):
                    execution.abort("its node was stopped before it could finish")
            elif shared.lease_left < ISOLATION_MARGIN:
                prevent_overlaps(held.values(), self._timer)
            if shared.is_stopping:
                awaited = self._say_what_is_awaited(awaited)
            await asyncio.sleep(TICK_SECONDS / (5 if shared.is_stopping else 1))
        if not self._recorder.is_all_on_disk:
            log.error("gave up recording %s", self._unwritten())
        elif self._recorder.unwritten:
            log.warning("left %s on disk, for the next node in this home", self._unwritten())

    def _say_what_is_awaited(self, said: str) -> str:
        if self._workload.held:
            if not said:
                log.info("waiting for %s. Another signal stops them", self._workload)
            return "runs"
        if self._recorder.has_tried_everything and said != "results":
            log.warning("waiting to record %s. Another signal gives up", self._unwritten())
            return "results"
        return said

    def _has_finished(self) -> bool:
        # A claim may still be under way, or have left runs that must be given back.
        is_settled = self._agenda_failed or not (self._is_stepping or self._agenda_due_at == 0)
        if not is_settled or self._workload.held:
            return False
        # While heartbeats get through, the runs would be declared lost as soon as the node left.
        is_safe = self._recorder.is_all_on_disk and self._shared.lease_left <= 0
        # The disk may be a container's, which no later node reads. So a grace is used to the end.
        is_safe = is_safe and not self._shared.has_grace
        gives_up = self._shared.phase == Phase.ABORTING and self._recorder.has_tried_everything
        return not self._recorder.unwritten or is_safe or gives_up

    def _unwritten(self) -> str:
        where = "" if self._recorder.is_all_on_disk else " that the disk would not take either"
        return counted(len(self._recorder.unwritten), "result") + where
