"""A store, a spool, workers and a clock that do what a seed says, for the real dispatcher."""

import asyncio
import heapq
import itertools
import json
import math
import selectors
from dataclasses import dataclass

from cluster.runner import spool
from cluster.runner.claim_timer import CLAIM_AHEAD, RATE_AHEAD
from cluster.runner.store import Agenda, Claim, Claimed, ClaimQueue, Owned, Unavailable
from jobs.actions.attempt import NoWorkerFree
from jobs.engine.workflows.handover import Handed

NODE = 1
EPOCH = 1_800_000_000  # The database's clock less the monotonic one.
WORK = json.dumps({"name": "job", "step": "step", "python": {"function": "scripted.work"}})


class Clock:
    """Time passes only while the event loop has nothing to do, and then at once."""

    def __init__(self):
        self.now = 1000.0
        self._events, self._order = [], itertools.count()

    def after(self, seconds, event):
        heapq.heappush(self._events, (self.now + seconds, next(self._order), event))

    def advance(self, seconds):
        """As far as the next event, at most."""
        if self._events and self._events[0][0] <= self.now + seconds:
            at, _, event = heapq.heappop(self._events)
            self.now = max(self.now, at)
            event()
        else:
            self.now += seconds

    def new_loop(self):
        clock = self

        class Selector(selectors.SelectSelector):
            def select(self, timeout=None):
                # Even a busy loop takes a little time, as a real one does.
                clock.advance(1e-5 if super().select(0) else max(timeout, 1e-5))
                return super().select(0)

        return asyncio.SelectorEventLoop(Selector())

    def close(self, loop):
        """Its tasks unwind while time stands still, so nothing more reaches the store."""
        self.advance = lambda _: None
        while tasks := asyncio.all_tasks(loop):
            for task in tasks:
                task.cancel()
            loop.stop()
            loop.run_forever()
        del self.advance
        loop.close()


@dataclass
class Row:
    id: int
    queue: ClaimQueue
    due_at: float
    state: str = "waiting"
    owner: int | None = None
    stop_request: str = ""
    is_reaped: bool = False
    has_rival: bool = False  # Another attempt has started, so it can't be taken back.
    recorded: str = ""
    reservation: int | None = None
    is_marked: bool = False
    locked_until: float = 0  # Its job is being edited.
    refuses_output: bool = False
    rival_at: float = math.inf

    def put_back(self):
        self.state, self.owner, self.reservation, self.is_marked = "waiting", None, None, False

    @property
    def is_ours(self):
        return (self.state, self.owner) == ("running", NODE)


class Store:
    """Each call may be slow, fail before it takes effect, or lose its reply after."""

    def __init__(self, clock, chance):
        self.clock, self.chance = clock, chance
        self.rows = {}
        self.is_away = False
        self.is_alive = True
        self.spacing, self._next_turn = None, 0  # For one rate, which then limits every run.
        self._reservations = itertools.count(1)
        self.error_rate = 0.0

    async def _travel(self):
        is_slow = self.chance.random() < self.error_rate / 2
        await asyncio.sleep(self.chance.uniform(0, 7 if is_slow else 0.01))
        if self.is_away or self.chance.random() < self.error_rate:
            raise self.chance.choice([Unavailable, Unavailable, RuntimeError])("scripted")

    async def _call(self, effect):
        await self._travel()
        answer = effect()
        await self._travel()
        return answer

    def _waiting(self):
        return [row for row in self.rows.values() if row.state == "waiting"]

    async def agenda(self):
        def read():
            now, later, due = self.clock.now + EPOCH, {}, {}
            for row in self._waiting():
                if row.due_at > now + CLAIM_AHEAD:
                    later[row.queue] = min(row.due_at, later.get(row.queue, row.due_at))
                else:
                    due[row.queue] = max(row.due_at, self._next_turn, due.get(row.queue, 0))
            bursts = {queue: at for queue, at in later.items() if queue.lane == "call"}
            owned = {
                r.id: Owned(r.stop_request, r.rival_at) for r in self.rows.values() if r.is_ours
            }
            return now, self.is_alive, later, bursts, due, owned

        now, *rest = await self._call(read)
        return Agenda(now - self.clock.now, *rest)

    async def claim(self, queue, demand):
        def take():
            by = max(self.clock.now + EPOCH + CLAIM_AHEAD, demand.also_due_by)
            due = [row for row in self._waiting() if row.queue == queue and row.due_at <= by]
            rows = due[: demand.limit] if self.is_alive else []
            number, claimed = next(self._reservations), []
            for row in rows:
                at = row.due_at
                if self.spacing:
                    at = max(self._next_turn, self.clock.now + EPOCH)
                    if at > self.clock.now + EPOCH + RATE_AHEAD:
                        break
                    self._next_turn = at + self.spacing
                row.state, row.owner, row.reservation = "running", NODE, number
                claimed.append(
                    Claimed(row.id, "", 1, at, "UTC", at, None, WORK, number, self.spacing)
                )
            return claimed

        return Claim(await self._call(take), {})

    async def start(self, runs):
        def mark():
            rows = [self.rows[r.id] for r in runs if self.rows[r.id].reservation == r.reservation]
            rows = [row for row in rows if row.is_ours and not row.stop_request and self.is_alive]
            for row in rows:
                row.is_marked = True
            return {row.id for row in rows}

        return await self._call(mark)

    async def note_late_start(self, _run_id, began):
        def put_off():
            self._next_turn = max(self._next_turn, began + self.spacing)

        await self._call(put_off)

    async def release(self, run_ids):
        def give_back():
            for row in map(self.rows.get, run_ids):
                if row.is_ours and not row.stop_request:
                    row.put_back()

        await self._call(give_back)

    async def abandon(self, run_ids):
        await self._call(lambda: self._settle(map(self.rows.get, run_ids)))

    def _settle(self, rows):
        """Gives those that are lost."""
        ours = [row for row in rows if row.is_ours]
        for row in ours:
            if row.is_marked or row.stop_request:
                row.state = "lost"
            else:
                row.put_back()
        return [row for row in ours if row.state == "lost"]

    def revoke(self):
        """What an edit does, and another node that finds this one stalled."""
        for row in self.rows.values():
            if row.is_ours and not (row.is_marked or row.stop_request):
                row.put_back()

    def _take_back(self, run_ids):
        rows = [row for row in map(self.rows.get, run_ids) if row.is_reaped and not row.has_rival]
        for row in rows:
            row.state, row.is_reaped = "running", False
        return {row.id for row in rows}

    async def take_back(self, run_ids):
        return await self._call(lambda: self._take_back(run_ids))

    async def record(self, results, offer=None):
        def write():
            if any(self.rows[r.id].refuses_output and r.command is not None for r in results):
                raise ValueError("the output can't be stored")
            locked = {r.id for r in results if self.rows[r.id].locked_until > self.clock.now}
            free = [result for result in results if result.id not in locked]
            self._take_back([result.id for result in free if result.state != "lost"])
            for result in free:
                if (row := self.rows[result.id]).is_ours:
                    row.state = row.recorded = result.state
                    if self.chance.random() < 0.4:
                        self._add_next_step(row.queue, offer)
            return locked

        return await self._call(write)

    def _add_next_step(self, queue, offer):
        number = len(self.rows) + 1
        row = self.rows[number] = Row(number, queue, self.clock.now + EPOCH)
        if offer and offer.room.get(queue.lane) and self.is_alive and not queue.pool:
            offer.room[queue.lane] -= 1
            row.state, row.owner, row.is_marked = "running", NODE, True
            offer.taken.append(
                Handed(number, queue.lane, "", 1, row.due_at, "UTC", None, WORK, None)
            )

    async def write_output(self, _outputs):
        await self._call(lambda: None)

    def reap(self):
        """What another node does once this one's lease has ended."""
        self.is_alive = False
        for row in self._settle(self.rows.values()):
            row.is_reaped, row.has_rival = True, self.chance.random() < 0.3


class Spool(spool.Spool):
    """Its files, in `disk`, outlast the dispatcher that wrote them."""

    def __init__(self, chance, disk):
        super().__init__()
        self.chance, self.disk = chance, disk

    def load(self):
        self._files = {file: {result.id for result in file.results} for file in self.disk.files}
        return [result for file in self.disk.files for result in file.results]

    async def keep(self, results):
        await asyncio.sleep(self.chance.uniform(0, 0.05))
        if self.disk.is_full:
            raise OSError("No space left on device")
        self.disk.files.append(file := File(self.disk, results))
        self._files[file] = {result.id for result in results}


class Disk:
    def __init__(self, is_full):
        self.files, self.is_full = [], is_full

    @property
    def run_ids(self):
        return {result.id for file in self.files for result in file.results}


@dataclass(eq=False)
class File:
    disk: Disk
    results: list

    def unlink(self):
        self.disk.files.remove(self)


class Workers:
    """Stands for every kind of action, and tells when each begins and how it ends."""

    def __init__(self, chance, on_begin, on_end):
        self.chance, self.on_begin, self.on_end = chance, on_begin, on_end

    async def call(self, _request, attempt):
        if self.chance.random() < 0.05:
            await asyncio.sleep(0.25)
            raise NoWorkerFree
        self.on_begin(attempt.id)
        await asyncio.sleep(self.chance.choice([0, 0.01, 0.3, 3, 12]) * self.chance.random())
        failure = self.chance.choice([None, None, "it failed"])
        self.on_end(attempt.id, "failed" if failure else "succeeded")
        return failure
