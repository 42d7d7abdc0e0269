"""The event loop that claims a node's runs at their instant and sees each to its result."""

import asyncio
import gc
import logging
import os
import socket
import time
from collections import Counter, defaultdict
from contextlib import suppress

import uvloop
from django.conf import settings

from cluster.board import Board, Phase
from cluster.database.statements import RETRY_SECONDS, Attempts, brief_transaction
from cluster.heartbeat import GAP
from cluster.models import Node
from cluster.runner import custody
from cluster.runner.alarm import POLL_SECONDS, Alarm
from cluster.runner.claimer import Agenda, Claimed, Queue, claim_with_secrets, read_agenda
from cluster.runner.execution import Execution
from cluster.runner.line import Line
from cluster.runner.recorder import Recorder, replay_spool
from cluster.runner.workers import WorkerPool
from jobs.engine.finishing import Result
from jobs.models import State

log = logging.getLogger(__name__)

BATCH = 250
TICK_SECONDS = 0.25
BUSY_POLL_SECONDS = 0.5  # A cancel is seen within a second, even where no hint arrives.
PROGRESS_SECONDS = 0.5
# Time to notice, and to end a process that ignores SIGTERM, before the lease ends.
ISOLATION_MARGIN = min(1.2, settings.LEASE_SECONDS * 0.4)


class Dispatcher:
    def __init__(self, node: Node, board: Board, lobby: socket.socket) -> None:
        self.node, self.board = node, board
        self.running: dict[int, Execution] = {}
        self.busy = Counter[str]()
        self.alarm = Alarm()
        self.workers = WorkerPool(lobby)
        self.recorder = Recorder(on_written=self._on_written)
        self.line = Line("claimer", 2 * GAP.total_seconds())
        self.woken = asyncio.Event()
        self.next_look = 0.0
        self.has_settled_in = self.is_claiming = False
        self._claims = defaultdict[Queue, Attempts](lambda: Attempts("claim runs"))
        self._claim_failed_at = 0.0
        self._tasks: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        asyncio.get_running_loop().add_reader(self.board.bell, self._on_bell)
        async with asyncio.TaskGroup() as group:
            duties = (self._claim_for_ever(), self.recorder.run(), self._show_progress())
            tasks = [group.create_task(duty) for duty in duties]
            await self._watch()
            for task in tasks:
                task.cancel()

    def _on_bell(self) -> None:
        os.read(self.board.bell, 65536)
        self._look_again()

    def _on_written(self) -> None:
        if self.alarm.has_leftovers:
            self._look_again()

    def _look_again(self) -> None:
        self.alarm.forget_tries()
        self.next_look = 0
        self.woken.set()

    async def _claim_for_ever(self) -> None:
        attempts = Attempts("look for runs")
        while True:
            self.woken.clear()
            with attempts:
                await self._step()
            if attempts.failing:
                self.next_look = 0
                self.recorder.has_the_floor.set()
                await asyncio.sleep(RETRY_SECONDS)
            elif (pause := self._next_step() - time.monotonic()) > 0:
                self.recorder.has_the_floor.set()
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await self.woken.wait()

    def _room(self, queue: Queue) -> int:
        if not self.board.may_claim:
            return 0
        return int(min(BATCH, self.node.slots[queue.lane] - self.busy[queue.lane]))

    def _next_step(self) -> float:
        return min([self.next_look, *(at for q, at in self.alarm.due.items() if self._room(q))])

    async def _step(self) -> None:
        for queue, at in list(self.alarm.due.items()):
            if at <= time.monotonic() and (room := self._room(queue)):
                await self._claim(queue, room)
        if self.next_look <= time.monotonic():
            await self._look()
        if time.monotonic() > self._claim_failed_at + 2 * POLL_SECONDS:
            self.board.shared.claimed_at = time.monotonic()

    async def _claim(self, queue: Queue, room: int) -> None:
        sent, self.is_claiming = time.monotonic(), True
        runs: list[Claimed] = []
        # A failure here holds up no other queue, and the look that follows finds what it left.
        with self._claims[queue]:
            is_behind = queue in self.alarm.behind
            runs, secrets = await self.line.call(
                claim_with_secrets, self.node, queue, room, is_behind
            )
        if self._claims[queue].failing:
            self._claim_failed_at = time.monotonic()
        self.is_claiming = False
        self.alarm.note_claim(queue, sent, was_full=len(runs) == room)
        if len(runs) < room:
            self.next_look = 0
        elif room == BATCH:
            self.recorder.has_the_floor.clear()
        # A node that was frozen since the claim may have been reaped. The next look puts them back.
        for claimed in runs if self.board.lease_left > 0 else ():
            self.running[claimed.id] = execution = Execution(claimed, queue.lane, secrets)
            self.busy[queue.lane] += 1
            self._tasks.add(asyncio.create_task(self._carry_out(execution)))

    async def _carry_out(self, execution: Execution) -> None:
        state, reason = await execution.perform(self.workers)
        self.recorder.add(execution.result(self.node.pk, state, reason, self.alarm.database_time()))
        del self.running[execution.claimed.id]
        self._tasks.discard(asyncio.current_task())  # type: ignore[arg-type]
        if self.busy[execution.lane] == self.node.slots[execution.lane]:
            self.woken.set()
        self.busy[execution.lane] -= 1

    async def _look(self) -> None:
        if not self.has_settled_in:
            await self.line.call(replay_spool)
        # Claims and looks take turns, so during a look the runs held here can only get fewer.
        held = {*self.running, *self.recorder.unwritten}
        self.next_look = time.monotonic() + (BUSY_POLL_SECONDS if held else POLL_SECONDS)
        agenda = await self.line.call(read_agenda, self.node)
        await self._reconcile(agenda, held)
        self.alarm.set(agenda)

    async def _reconcile(self, agenda: Agenda, held: set[int]) -> None:
        unstarted = []
        for run_id, stop_request in agenda.owned.items():
            if stop_request and run_id in self.running:
                self.running[run_id].stop(State.CANCELLED, stop_request)
            elif run_id in held:
                continue
            elif stop_request:
                self._end(run_id, State.CANCELLED, stop_request)
            elif self.has_settled_in:
                unstarted.append(run_id)
            else:  # The dispatcher before this one had it.
                self._end(run_id, State.LOST, "its worker died")
        self.has_settled_in = True
        if unstarted:
            await self.line.call(custody.release, unstarted, self.node.pk)
        reaped = {pk: self.node.pk for pk in self.running if pk not in agenda.owned}
        if reaped and agenda.is_alive:
            taken = await self.line.call(brief_transaction()(custody.take_back), reaped)
            for run_id in (reaped.keys() - taken) & self.running.keys():
                self.running[run_id].stop(State.LOST, "another run took its place")

    def _end(self, run_id: int, state: State, reason: str) -> None:
        self.recorder.add(Result(run_id, self.node.pk, state, self.alarm.database_time(), reason))

    async def _show_progress(self) -> None:
        seen: set[int] = set()
        while True:
            await asyncio.sleep(PROGRESS_SECONDS)
            # A run that ends within one round is not worth a write of its own.
            lasting = [self.running[run_id] for run_id in seen & self.running.keys()]
            seen = set(self.running)
            changed = {e: e.output_size for e in lasting if e.output_size != e.shown}
            snapshots = [execution.progress(self.node.pk) for execution in changed]
            if snapshots and await self.recorder.show(snapshots):
                for execution, size in changed.items():
                    execution.shown = size

    async def _watch(self) -> None:
        """Stop the runs that must stop; returns when the node may exit."""
        announced = False
        while True:
            self.board.shared.dispatcher_pulse += 1
            phase, is_cut_off = self.board.phase, self.board.lease_left < ISOLATION_MARGIN
            for execution in self.running.values() if is_cut_off or phase else ():
                if phase == Phase.ABORTING:
                    execution.stop(State.LOST, "its node was stopped before it could finish")
                elif is_cut_off and execution.stops_if_isolated:
                    execution.stop(State.LOST, "its node lost the database (stop_if_isolated)")
            if phase and not (self.running or self.is_claiming) and self.recorder.is_safe_to_exit:
                return
            if phase and self.running and not announced:
                announced = True
                jobs = sorted({e.attempt.job for e in self.running.values() if e.attempt})
                log.info(
                    "%s is waiting for %s to finish (signal it again to stop them): %s",
                    self.node.name,
                    f"{len(self.running)} run{'s' * (len(self.running) != 1)}",
                    ", ".join(jobs[:10]) + " and more" * (len(jobs) > 10),
                )
            await asyncio.sleep(TICK_SECONDS / (5 if phase else 1))


def dispatch(node: Node, board: Board, lobby: socket.socket) -> None:
    async def serve() -> None:
        await Dispatcher(node, board, lobby).run()

    gc.set_threshold(50_000)  # A burst leaves few cycles, so collecting would only delay it.
    uvloop.new_event_loop().run_until_complete(serve())
