"""A pool's rate gives out evenly spaced starts, whichever nodes take them."""

import random
import re
import time
from contextlib import contextmanager
from datetime import timedelta
from itertools import pairwise
from unittest.mock import patch

import pytest
from django.db import connection
from django.db.models import F

from cluster.database.statements import in_one_trip
from cluster.node.shared_state import SharedState
from cluster.runner.dispatcher import Dispatcher
from cluster.runner.postgres import claims, pacing
from cluster.runner.postgres.agenda import AGENDA, read_agenda
from cluster.runner.store import ClaimQueue
from jobs.engine.slots import NewRun, insert, slot_of
from jobs.engine.sql import database_now
from jobs.exceptions import Invalid
from jobs.models import Pool, Run
from jobs.operations.connections import save_connections
from jobs.operations.pools import save_pools
from jobs.operations.secrets import set_secret
from jobs.queries.waiting import explain
from jobs.specs.connection import ConnectionSpec
from jobs.specs.pool import slack_of, spacing_of
from tests.cluster.runner.scripted import EPOCH, NODE, Clock, Disk, Row, Spool, Store
from tests.rig.engine import end, node, reserve, take
from tests.rig.jobs import ADMIN, in_seconds, outcome, save
from tests.rig.waiting import wait_for


def waiting_in_pool(count, limits, pool="pool", due=None, **settings):
    save_pools(ADMIN, {pool: limits})
    job, now = save(pool, pool=pool, overlap="allow", **settings), database_now()
    insert([NewRun(job.pk, slot_of(pool, n, now), "manual", due or now) for n in range(count)])
    return job


def time_passes(**span):
    Pool.objects.update(last_turn_at=F("last_turn_at") - timedelta(**span))


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        (4, 4),
        ({"size": 4}, 4),
        ("5/s", {"rate": "5/s"}),
        ({"size": 2, "rate": " 100 per Minute"}, {"size": 2, "rate": "100/m"}),
    ],
)
def test_a_pool_is_a_size_a_rate_or_both(db, written, stored):
    assert save_pools(ADMIN, {"pool": written}) == ["pool"]

    assert Pool.objects.get().spec.in_short() == stored
    assert save_pools(ADMIN, {"pool": stored}) == []


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ({}, "needs a size, a rate or both"),
        ({"rate": "5"}, "such as 5/s"),
        ({"rate": "0/s"}, "such as 5/s"),
        ({"rate": "5/ms"}, "such as 5/s"),
        ({"rate": "20000/s"}, "at most 10,000 a second"),
        ({"rates": "5/s"}, "did you mean 'rate'"),
    ],
)
def test_a_pool_that_makes_no_sense_is_refused(db, written, cause):
    with pytest.raises(Invalid, match=cause):
        save_pools(ADMIN, {"pool": written})


@pytest.mark.parametrize(
    ("rate", "count", "period"), [("1/s", 1, 1), ("5/s", 5, 1), ("100/s", 100, 1), ("1/h", 1, 3600)]
)
def test_a_late_start_does_not_pass_the_rate_and_little_of_it_is_unused(rate, count, period):
    spacing = spacing_of(rate)

    assert period + slack_of(spacing) < count * spacing < 1.05 * period


def test_starts_are_evenly_spaced_across_nodes(transactional_db):
    waiting_in_pool(200, {"rate": "200/s"})
    workers, starts = [node("a"), node("b")], []

    while len(starts) < 200:
        starts += [run.due_at for worker in workers for run in reserve(worker, pool="pool")]

    gaps = [later - earlier for earlier, later in pairwise(sorted(starts))]
    assert min(gaps) == pytest.approx(spacing_of("200/s"), abs=1e-5)
    assert Pool.objects.get().last_turn_at.timestamp() == pytest.approx(max(starts), abs=1e-5)


def test_an_idle_spell_earns_no_burst_and_a_new_rate_counts_at_once(transactional_db):
    waiting_in_pool(5, {"rate": "1/h"})
    worker = node(capacity={"process": 9})

    assert [len(reserve(worker, pool="pool")) for _ in range(2)] == [1, 0]
    turn = Pool.objects.get().last_turn_at.timestamp() + spacing_of("1/h")
    assert read_agenda(worker).last_due == {
        ClaimQueue("process", "pool"): pytest.approx(turn, abs=1e-5)
    }
    time_passes(days=1)
    assert [len(reserve(worker, pool="pool")) for _ in range(2)] == [1, 0]
    time_passes(minutes=2)
    save_pools(ADMIN, {"pool": "1/m"})
    assert [len(reserve(worker, pool="pool")) for _ in range(2)] == [1, 0]


def all_slots_start(job, count, due):
    """Gives their turns, if each claim is on time."""
    worker, turns = node(f"node {Run.objects.count()}"), []
    trigger = job.triggers.values_list("pk", flat=True).first()
    slots = [NewRun(job.pk, slot_of(due, n, due), "clock", due, 1, trigger) for n in range(count)]
    insert(slots)
    for _ in slots:
        last, spacing = Pool.objects.values_list("last_turn_at", "spacing").get()
        turn = max(due, last + timedelta(seconds=spacing)) if last else due
        with claims_at(turn):
            turns += [run.due_at for run in reserve(worker, 1, pool="pool")]
    return turns


@contextmanager
def claims_at(instant):
    """The claim reads this as the time, 10 ms before the instant."""
    now = f"timestamptz '{instant - timedelta(milliseconds=10)}'"
    statement = claims._claim_statement(True).replace("statement_timestamp()", now)
    with patch.object(claims, "_claim_statement", return_value=statement):
        yield


@pytest.mark.parametrize(
    ("rate", "count", "period"), [("1/s", 1, 1), ("5/s", 5, 1), ("50/s", 50, 1), ("1/m", 1, 60)]
)
def test_slots_that_are_exactly_at_the_rate_keep_up(transactional_db, rate, count, period):
    job, start = waiting_in_pool(0, rate), in_seconds(5)
    times = [start + timedelta(seconds=n * period) for n in range(3)]

    turns = [turn for due in times for turn in all_slots_start(job, count, due)]

    assert turns[::count] == pytest.approx([due.timestamp() for due in times], abs=1e-4, rel=0)
    assert all(b - a > period - 0.0051 for a, b in zip(turns, turns[count:], strict=False))


def test_a_late_slot_puts_off_the_next_and_the_delay_is_made_up_by_degrees(transactional_db):
    job, start = waiting_in_pool(0, "1/m"), in_seconds(5)
    all_slots_start(job, 1, start)

    pacing.note_late_start(Run.objects.get().pk, start.timestamp() + 0.022)

    times = [start + timedelta(minutes=n) for n in range(1, 6)]
    delays = [all_slots_start(job, 1, due)[0] - due.timestamp() for due in times]
    assert delays == pytest.approx([0.012, 0.007, 0.002, 0, 0], abs=1e-4)


def test_a_backlog_of_slots_leaves_room_for_late_starts(transactional_db):
    turns = all_slots_start(waiting_in_pool(0, "1/s"), 4, in_seconds(5))

    gaps = [later - earlier for earlier, later in pairwise(turns)]
    assert gaps == pytest.approx([1, spacing_of("1/s"), spacing_of("1/s")], abs=1e-4)


def test_slots_that_keep_coming_fall_no_further_behind_after_an_outage(transactional_db):
    save_pools(ADMIN, {"pool": "1/s"})
    job, start = save("job", {"every": "1m"}, pool="pool", overlap="allow"), in_seconds(5)
    Pool.objects.update(last_turn_at=start + timedelta(seconds=3))

    turns = all_slots_start(job, 4, start)

    assert [b - a for a, b in pairwise(turns)] == pytest.approx([1] * 3, abs=1e-4)


def test_a_size_and_a_rate_both_hold(transactional_db):
    waiting_in_pool(5, {"size": 2, "rate": "1000/s"})
    first, _ = take(worker := node(), pool="pool")
    assert take(worker, pool="pool") == []

    end(first)

    assert len(take(worker, pool="pool")) == 1


def test_a_run_says_when_its_turn_is_expected(transactional_db):
    waiting_in_pool(4, {"rate": "1/h"})
    take(node(), pool="pool")
    Run.objects.filter(pk=Run.objects.last().pk).update(priority=9)

    runs = list(Run.objects.filter(state="waiting").order_by("pk"))
    reasons = [why for _, why in explain(runs, Pool.objects.get().last_turn_at)]

    expected = "the pool pool starts 1/h: its turn is expected in {}"
    assert [why[: len(expected) - 1] for why in reasons] == [expected.format(n) for n in (2, 3, 1)]


@pytest.mark.parametrize("statistics", ["of an empty table", "fresh"])
def test_a_pools_backlog_is_not_read_by_the_agenda_or_by_other_claims(transactional_db, statistics):
    with connection.cursor() as cursor:
        cursor.execute("TRUNCATE jobs_run")
        cursor.execute("VACUUM ANALYZE jobs_run")
        waiting_in_pool(3000, {"rate": "1/h"})
        later = database_now() + timedelta(hours=1)
        waiting_in_pool(2, 5, "other", later)
        waiting_in_pool(2, 5, "third", priority=7)
        cursor.execute("ANALYZE jobs_run" if statistics == "fresh" else "SELECT")
    worker = node(capacity={"process": 9})

    agenda = read_agenda(worker)

    assert {queue.pool for queue in agenda.last_due} == {"pool", "third"}
    assert agenda.next_due == {ClaimQueue("process", "other"): later.timestamp()}
    values = {"lanes": ["process"], "bulk": ["process"], "id": worker.pk, "name": "a", "pool": ""}
    values |= {"lane": "process", "limit": 9, "out_of_turn": True, "also_due_by": 0}
    for statement in (AGENDA, claims._claim_statement(False)):
        [plan] = in_one_trip([f"EXPLAIN ANALYZE {statement}"], values)
        text = "\n".join(line for (line,) in plan)
        read = re.findall(r"(?:Removed by [\w ]+: |actual time=\S+ rows=)(\d+)", text)
        assert max(map(int, read)) < 20, text


def beginnings(monkeypatch, count, spacing, held_up_at):
    """When a node begins its runs, if it stands still for 0.2 s after so many have begun."""
    clock, chance, began = Clock(), random.Random(1), []
    store, shared = Store(clock, chance), SharedState.create()
    shared.node_id, shared.lease_ends, store.spacing = NODE, 9999, spacing
    store.rows = {n: Row(n, ClaimQueue("call", "pool"), EPOCH) for n in range(count)}
    store._add_next_step = lambda *_: None  # These are all the runs.

    class Workers:
        async def call(self, _request, _attempt):
            began.append(clock.now)

    async def dispatch():
        await Dispatcher(shared, {"call": 99}, store, Spool(chance, Disk(False)), Workers()).run()

    async def start(runs, mark=store.start):
        marked = await mark(runs)
        clock.now += 0.2 * (len(began) in held_up_at)
        held_up_at.discard(len(began))
        return marked

    with monkeypatch.context() as patched:
        patched.setattr(time, "monotonic", lambda: clock.now)
        loop, store.start = clock.new_loop(), start
        clock.after(20 + count * spacing, loop.stop)
        task = loop.create_task(dispatch())
        loop.run_forever()
        assert not task.done()
        clock.close(loop)
    return began


def test_a_start_that_is_late_but_allowed_is_not_followed_too_soon(monkeypatch):
    began = beginnings(monkeypatch, 4, 60, held_up_at={1})

    assert len(began) == 4
    assert began[1] - began[0] > 60.15
    assert began[2] - began[1] > 60 - 0.05  # A scripted call takes up to 0.02 s.


def test_a_node_that_is_held_up_gives_back_what_would_pass_the_rate(monkeypatch):
    began = beginnings(
        monkeypatch, 300, 0.01, held_up_at={*range(50, 300, 50), *range(51, 300, 50)}
    )

    assert len(began) == 300
    slack = slack_of(0.01) + 3 * 0.02  # A scripted call takes up to 0.02 s.
    assert all(last - first > 0.3 - slack for first, last in zip(began, began[30:], strict=False))
    assert max(sum(0 <= at - start < 0.002 for at in began) for start in began) <= 4


def test_real_nodes_keep_to_the_rate_and_run_other_jobs_meanwhile(nodes, target):
    nodes.start_all("a", "b")
    waiting_in_pool(40, {"rate": "20/s"}, http=target.url)
    waiting_in_pool(500, {"rate": "1/h"}, "slow", http=f"{target.url}/slow")

    assert outcome(http=f"{target.url}/other").state == "succeeded"
    done = Run.objects.filter(pool="pool", state="succeeded")
    wait_for(lambda: done.count() == 40, "all are called", 60)

    due = done.first().due_at.timestamp()
    arrivals = sorted(call.at for call in target.calls if call.path == "/")
    assert all(at >= due + n / 20 for n, at in enumerate(arrivals))
    assert (len(arrivals), len(target.calls_to("/slow")) <= 1) == (40, True)


def test_a_node_on_a_slow_link_is_in_time_for_a_turn_that_needs_a_secret(nodes, proxy, target):
    nodes.start("a", env=proxy.env)
    set_secret(ADMIN, "KEY", "key")
    partner = {"name": "partner", "url": target.url, "headers": {"X-Key": "${{ secrets.KEY }}"}}
    save_connections(ADMIN, [ConnectionSpec.parse(partner)])
    save_pools(ADMIN, {"pool": "20/s"})
    proxy.delay = 0.03

    assert outcome(http={"connection": "partner", "url": "/"}, pool="pool").state == "succeeded"
