"""A store, a spool, workers and a clock that do what a seed says, for the real dispatcher."""

import asyncio
import heapq
import itertools
import json
import selectors
from dataclasses import dataclass

from cluster.runner.claim_timer import CLAIM_AHEAD
from cluster.runner.store import Agenda, Claim, Claimed, Queue, Unavailable
from jobs.actions.attempt import NoWorkerFree

NODE = 1
EPOCH = 1_800_000_000  # The database's clock less the monotonic one.
WORK = json.dumps({"name": "job", "python": {"function": "scripted.work"}})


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


@dataclass
class Row:
    id: int
    queue: Queue
    due_at: float
    state: str = "waiting"
    owner: int | None = None
    stop_request: str = ""
    is_reaped: bool = False
    has_rival: bool = False  # Another attempt has started, so it can't be taken back.
    recorded: str = ""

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
                    due[row.queue] = max(row.due_at, due.get(row.queue, 0))
            bursts = {queue: at for queue, at in later.items() if queue.lane == "call"}
            owned = {row.id: row.stop_request for row in self.rows.values() if row.is_ours}
            return now, self.is_alive, later, bursts, due, owned

        now, *rest = await self._call(read)
        return Agenda(now - self.clock.now, *rest)

    async def claim(self, queue, demand):
        def take():
            by = max(self.clock.now + EPOCH + CLAIM_AHEAD, demand.reach)
            due = [row for row in self._waiting() if row.queue == queue and row.due_at <= by]
            rows = due[: demand.limit] if self.is_alive else []
            for row in rows:
                row.state, row.owner = "running", NODE
            return [Claimed(r.id, "", 1, r.due_at, "UTC", r.due_at, None, WORK) for r in rows]

        return Claim(await self._call(take), {})

    async def release(self, run_ids):
        def give_back():
            for row in map(self.rows.get, run_ids):
                if row.is_ours and not row.stop_request:
                    row.state, row.owner = "waiting", None

        await self._call(give_back)

    def _take_back(self, run_ids):
        rows = [row for row in map(self.rows.get, run_ids) if row.is_reaped and not row.has_rival]
        for row in rows:
            row.state, row.is_reaped = "running", False
        return {row.id for row in rows}

    async def take_back(self, run_ids):
        return await self._call(lambda: self._take_back(run_ids))

    async def record(self, results):
        def write():
            self._take_back([result.id for result in results if result.state != "lost"])
            for result in results:
                if (row := self.rows[result.id]).is_ours:
                    row.state = row.recorded = result.state

        await self._call(write)

    async def progress(self, _outputs):
        await self._call(lambda: None)

    def reap(self):
        """What another node does once this one's lease has ended."""
        self.is_alive = False
        for row in self.rows.values():
            if row.is_ours:
                row.state, row.is_reaped = "lost", True
                row.has_rival = self.chance.random() < 0.3


class Spool:
    """Its results outlast the dispatcher that kept them."""

    def __init__(self, chance):
        self.chance, self.results = chance, []

    def load(self):
        return list(self.results)

    async def keep(self, results):
        await asyncio.sleep(self.chance.uniform(0, 0.05))
        self.results += results

    def clear(self):
        self.results.clear()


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
