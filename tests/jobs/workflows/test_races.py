"""Two things that happen to one workflow at once."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection, transaction

from cluster.runner.postgres import claims
from cluster.runner.postgres.ownership import take_back
from cluster.runner.store import ClaimQueue, Demand
from jobs.engine import reservations, tasks
from jobs.engine.sql import database_now
from jobs.models import Run
from jobs.operations.running import cancel
from jobs.operations.watermarks import reset_watermarks
from tests.jobs.workflows.driving import begin, die, fate, inputs, open_due, opened, play, step
from tests.rig import engine
from tests.rig.jobs import ADMIN, save, start
from tests.rig.waiting import wait_for

BLOCKED_BY_US = "SELECT FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"


@pytest.fixture
def meanwhile():
    """Does something in another transaction, until that ends or waits for a lock of this one."""

    def apart(action):
        try:
            with transaction.atomic():
                return action()
        finally:
            connection.close()

    def is_blocked():
        with connection.cursor() as cursor:
            return cursor.execute(BLOCKED_BY_US).rowcount > 0

    def do(action):
        future = thread.submit(apart, action)
        wait_for(lambda: future.done() or is_blocked(), "it ends or waits")
        return future

    with ThreadPoolExecutor(1) as thread:
        yield do


def test_a_step_that_ends_during_a_cancel_starts_no_other(a, meanwhile):
    run = opened(a, step("prepare", when="always"), step("work"))
    [prepare] = begin(a)

    with transaction.atomic():
        cancel(ADMIN, [run])
        ending = meanwhile(lambda: engine.end(prepare))
    ending.result()

    assert (play(a), fate(run)) == ([], ("cancelled", "cancelled by tester"))


def test_a_step_that_is_taken_back_during_a_cancel_does_not_escape_it(a, meanwhile, monkeypatch):
    run = opened(a, step("one", recover=True))
    [lost] = begin(a)
    die(a)
    revoke, taking = reservations.revoke, []

    def after_a_take_back(runs):
        if runs.filter(parent=run).exists():
            taking.append(meanwhile(lambda: take_back({lost.pk: a.pk})))
        revoke(runs)

    monkeypatch.setattr(reservations, "revoke", after_a_take_back)
    cancel(ADMIN, [run])

    assert (taking[0].result(), fate(run)[0]) == (set(), "cancelled")


def test_two_nodes_that_see_one_timeout_leave_it_to_tidy_up(a, monkeypatch):
    run = opened(a, step("one"), step("tidy", when="always"), timeout="1m")
    # The second reads the run's new row, as it locks that, and the workflow's old one.
    monkeypatch.setattr(tasks, "unanswered", lambda _: Run.objects.filter(pk=run.pk))

    for _ in range(2):
        with transaction.atomic():
            tasks.end_unanswered(database_now() + timedelta(minutes=2))

    assert (play(a), fate(run)[0]) == ([["tidy"]], "timed_out")


def test_a_node_that_stalled_amid_a_claim_leaves_the_watermarks_that_were_read(a, monkeypatch):
    reads = {"command": "true", "env": {"FROM": "${{ last.cursor }}"}}
    run = start(job := save(steps=[step("one"), step("two", shell=reads)]))
    queue, demand = ClaimQueue("workflow", ""), Demand(1, out_of_turn=True)
    stale = claims.claim(a, queue, demand)
    reset_watermarks(ADMIN, job, "cursor", "first")
    open_due(engine.node("b"))
    reset_watermarks(ADMIN, job, "cursor", "second")

    monkeypatch.setattr(claims, "claim", lambda *_: stale)
    claims.claim_with_secrets(a, queue, demand)

    assert inputs(run)["last"] == {"cursor": "first"}
