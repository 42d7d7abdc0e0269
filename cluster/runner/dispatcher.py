"""The event loop that claims a node's runs at their instant and sees each to its result."""

import asyncio
import gc
import logging
import os
import socket
import time
from collections import defaultdict
from contextlib import suppress

import uvloop
from django.conf import settings

from cluster.database.statements import RETRY_SECONDS, LoggedFailures, brief_transaction
from cluster.models import Node
from cluster.node.heartbeat import GAP
from cluster.node.shared_state import Phase, SharedState
from cluster.runner import reconcile
from cluster.runner.claim_timer import POLL_SECONDS, ClaimTimer
from cluster.runner.claims import Agenda, Claimed, Queue, claim_with_secrets, read_agenda
from cluster.runner.database_thread import DatabaseThread
from cluster.runner.python_workers.pool import WorkerPool
from cluster.runner.recorder import Recorder
from cluster.runner.workload import PACE_SECONDS, Workload
from jobs.actions import http_client
from jobs.engine.finishing import Result
from jobs.models import State

log = logging.getLogger(__name__)

TICK_SECONDS = 0.25
# Where no hint arrives, a cancel is still seen within a second, and a job's first-choice node
# finds a new run before the next one may take it.
UNHINTED_POLL_SECONDS = 0.4
# Time to notice, and to end a process that ignores SIGTERM, before the lease ends.
ISOLATION_MARGIN = min(1.2, settings.LEASE_SECONDS * 0.4)


class Dispatcher:
    def __init__(self, node: Node, board: SharedState, lobby: socket.socket) -> None:
        self.node, self.board = node, board
        self.alarm = ClaimTimer()
        self.recorder = Recorder(self._on_written, self._is_in_a_burst)
        self.workload = Workload(
            node, board, WorkerPool(lobby), self.recorder, self.alarm, self._on_room
        )
        self.line = DatabaseThread("claimer", 2 * GAP.total_seconds())
        self.woken = asyncio.Event()
        self.next_look = 0.0
        self._has_settled_in = self._is_stepping = self._wants_room = False
        self._looks = LoggedFailures("look for runs")
        self._settling = LoggedFailures("settle which runs it holds")
        self._claims = defaultdict[Queue, LoggedFailures](lambda: LoggedFailures("claim runs"))
        self._claim_failed_at = 0.0

    async def run(self) -> None:
        asyncio.get_running_loop().add_reader(self.board.bell, self._on_bell)
        async with asyncio.TaskGroup() as group:
            duties = (self._claim_for_ever(), self.recorder.run(), self.workload.show_progress())
            tasks = [group.create_task(duty) for duty in duties]
            await self._watch()
            for task in tasks:
                task.cancel()

    def _on_bell(self) -> None:
        os.read(self.board.bell, 65536)
        self._look_again()

    def _is_in_a_burst(self) -> bool:
        return self.workload.is_in_a_burst and bool(self.workload.running or self.alarm.behind)

    def _on_written(self) -> None:
        if self.alarm.has_leftovers:
            self._look_again()

    def _on_room(self, lane: str) -> None:
        if self.workload.has_dropped:
            self._look_again()
        elif self._wants_room and not self.woken.is_set() and self.workload.room(lane):
            self.woken.set()

    def _look_again(self) -> None:
        self.alarm.forget_tries()
        self.next_look = 0
        self.woken.set()

    async def _claim_for_ever(self) -> None:
        while True:
            self.woken.clear()
            self._is_stepping = True
            with self._looks:
                await self._step()
            self._is_stepping = False
            if self._looks.failing:
                self.next_look = 0
                await asyncio.sleep(RETRY_SECONDS)
            elif (pause := self._next_step() - time.monotonic()) > 0:
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await self.woken.wait()

    def _next_step(self) -> float:
        """A lane with no room is tried again when a run ends, or when its pace has dropped."""
        due = self.alarm.due.items() if self.board.may_claim else ()
        crowded = {queue.lane for queue, _ in due if not self.workload.room(queue.lane)}
        self._wants_room = bool(crowded)
        moments = [at for queue, at in due if queue.lane not in crowded]
        if any(map(self.workload.has_free_slot, crowded)):
            moments.append(time.monotonic() + PACE_SECONDS / 5)
        return min([self.next_look, *moments])

    async def _step(self) -> None:
        for queue, at in list(self.alarm.due.items()):
            is_due = at <= time.monotonic() and self.board.may_claim
            if is_due and (room := self.workload.room(queue.lane)):
                await self._claim(queue, room)
        if self.next_look <= time.monotonic():
            await self._look()
        if time.monotonic() > self._claim_failed_at + 2 * POLL_SECONDS:
            self.board.shared.claimed_at = time.monotonic()

    async def _claim(self, queue: Queue, room: int) -> None:
        sent, demand = time.monotonic(), self.alarm.demand(queue, room)
        runs: list[Claimed] = []
        # A failure here holds up no other queue, and the look that follows finds what it left.
        with self._claims[queue]:
            runs, secrets = await self.line.call(claim_with_secrets, self.node, queue, demand)
            self.workload.take(runs, queue.lane, secrets)
        if self._claims[queue].failing:
            self._claim_failed_at = time.monotonic()
        self.alarm.note_claim(queue, sent, was_full=len(runs) == room)
        if len(runs) < room:
            self.next_look = 0

    async def _look(self) -> None:
        # Claims and looks take turns, so during a look the runs held here can only get fewer.
        held = {*self.workload.running, *self.recorder.unwritten}
        self.workload.has_dropped = False
        pause = POLL_SECONDS if self.board.shared.hears_hints else UNHINTED_POLL_SECONDS
        self.next_look = time.monotonic() + pause
        agenda = await self.line.call(read_agenda, self.node)
        self.alarm.set(agenda)
        with self._settling:
            await self._settle_owned(agenda, held)
            await self._settle_reaped(agenda)

    async def _settle_owned(self, agenda: Agenda, held: set[int]) -> None:
        unstarted = []
        for run_id, stop_request in agenda.owned.items():
            if stop_request and (execution := self.workload.running.get(run_id)):
                execution.stop(State.CANCELLED, stop_request)
            elif run_id in held:
                continue
            elif stop_request:
                self._end(run_id, State.CANCELLED, stop_request)
            elif self._has_settled_in:
                unstarted.append(run_id)
            else:  # The dispatcher before this one had it.
                self._end(run_id, State.LOST, "its worker died")
        self._has_settled_in = True
        if unstarted:
            # An asynchronous standby that takes over may have a run's claim and not its result.
            forgotten = set(unstarted).intersection(self.workload.performed)
            for run_id in forgotten:
                self._end(run_id, State.LOST, "the database lost its result in a takeover")
            await self.line.call(reconcile.release, set(unstarted) - forgotten, self.node.pk)

    async def _settle_reaped(self, agenda: Agenda) -> None:
        running = self.workload.running
        reaped = dict.fromkeys(running.keys() - agenda.owned.keys(), self.node.pk)
        if reaped and agenda.is_alive:
            taken = await self.line.call(brief_transaction()(reconcile.take_back), reaped)
            for run_id in (reaped.keys() - taken) & running.keys():
                running[run_id].stop(
                    State.LOST, "it was settled elsewhere, so this copy is stopped"
                )

    def _end(self, run_id: int, state: State, reason: str) -> None:
        self.recorder.add(Result(run_id, self.node.pk, state, self.alarm.database_time(), reason))

    async def _watch(self) -> None:
        """Stop the runs that must stop; returns when the node may exit."""
        running, announced = self.workload.running, False
        while not ((phase := self.board.phase) and self._has_finished()):
            self.board.shared.dispatcher_pulse += 1
            is_cut_off = self.board.lease_left < ISOLATION_MARGIN
            for execution in running.values() if is_cut_off or phase else ():
                if phase == Phase.ABORTING:
                    execution.stop(State.LOST, "its node was stopped before it could finish")
                elif is_cut_off and execution.stops_if_isolated:
                    execution.stop(State.LOST, "its node lost the database (stop_if_isolated)")
            if phase and running and not announced:
                announced = True
                log.info("waiting for %s. Another signal stops them", self.workload)
            await asyncio.sleep(TICK_SECONDS / (5 if phase else 1))

    def _has_finished(self) -> bool:
        is_settled = self._looks.failing or not (self._is_stepping or self.next_look == 0)
        return is_settled and not self.workload.running and self.recorder.is_safe_to_exit


def dispatch(node: Node, board: SharedState, lobby: socket.socket) -> None:
    async def serve() -> None:
        # Now, so that the first call is as punctual as the rest.
        http_client.client_for("127.0.0.1", ("127.0.0.1",), None)
        await Dispatcher(node, board, lobby).run()

    gc.set_threshold(200_000)  # A burst leaves few cycles, so collecting would only delay it.
    uvloop.new_event_loop().run_until_complete(serve())
