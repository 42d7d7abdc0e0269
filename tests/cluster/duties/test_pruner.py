from datetime import timedelta
from uuid import uuid4

import pytest
from django.contrib.sessions.models import Session
from django.db import connection
from django.db.models import Sum

from cluster.duties import pruner
from cluster.models import Event, Leadership, Node, Tally
from cluster.monitoring.tallies import tally
from jobs.engine.sql import database_now
from jobs.models import Message, Run, Task
from jobs.models.retention import RetentionSpec
from jobs.operations.retention import set_retention
from jobs.operations.running import run_now
from jobs.operations.saving import delete_jobs
from tests.rig import engine
from tests.rig.alerts import channel
from tests.rig.jobs import ADMIN, save, save_all, spec, start
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.django_db(transaction=True)


def ago(days):
    return database_now() - timedelta(days=days)


def past(job, days, state="succeeded", **fields):
    at = ago(days)
    times = {"scheduled_for": at, "due_at": at, "finished_at": None if state == "waiting" else at}
    return Run.objects.create(
        **{"job": job, "slot": uuid4(), "cause": "clock", "state": state} | times | fields
    )


def keep(**limits):
    set_retention(ADMIN, RetentionSpec(**{"keep_latest": 1} | limits))


def prune():
    """The size of each batch."""
    for _ in range(3):
        tally()
    return [removed for removed in pruner.Sweeper().sweep() if removed]


def ages_left(**conditions):
    now, runs = database_now(), Run.objects.filter(**conditions)
    return sorted((now - at).days for at in runs.values_list("scheduled_for", flat=True))


def test_by_default_runs_stay_30_days_failures_90_and_the_latest_20_for_good():
    busy, rare = save("busy"), save("rare")
    for days in [*[0] * 20, 29, 31]:
        past(busy, days)
    for days, state in {32: "failed", 33: "missed", 34: "skipped", 89: "lost", 91: "lost"}.items():
        past(busy, days, state)
    for days in range(400, 425):
        past(rare, days)
    prune()
    assert ages_left(job=busy)[20:] == [29, 32, 33, 89]
    assert ages_left(job=rare) == list(range(400, 420))


def test_runs_and_older_failures_each_have_a_count_and_future_slots_use_neither():
    keep(max_runs=3, max_failures=2)
    job = save()
    for days in range(1, 12):
        past(job, days, "failed" if days % 2 == 0 else "succeeded")
    past(job, -1, "waiting")
    prune()
    assert ages_left() == [-1, 1, 2, 3, 4, 6]


def test_a_live_slot_keeps_its_attempts_and_a_job_its_last_success():
    keep()
    job = save()
    past(job, 1, "failed")
    first = past(job, 200, "failed")
    past(job, 200, "waiting", slot=first.slot, attempt=2)
    past(job, 201, "failed")
    past(job, 300)
    past(job, 301)
    prune()
    assert ages_left() == [1, 200, 200, 300]


def test_a_retry_that_succeeded_stays_as_long_as_the_failure_before_it():
    keep()
    job = save()
    past(job, 1)
    past(job, 50, slot=past(job, 50, "failed").slot, attempt=2)
    prune()
    assert ages_left() == [1, 50, 50]


def test_the_row_of_a_pause_stays_for_as_long_as_the_pause():
    keep()
    job = save("job", {"every": "1h", "paused": True})
    engine.go_back(hours=1)
    engine.lead()
    engine.go_back(days=40)
    past(job, 0)

    prune()

    assert ages_left() == [0, 40]


def test_age_counts_from_the_end_of_a_backfilled_run_or_a_stretch():
    keep()
    job = save()
    past(job, 1)
    past(job, 100, finished_at=ago(2))
    past(job, 101, "skipped", last_slot=ago(-5))
    assert prune() == []


def test_a_deleted_jobs_history_ages_out_whole():
    job = save()
    past(job, 1, "failed")
    past(job, 40)
    delete_jobs(ADMIN, [job])
    prune()
    assert ages_left() == [1]


def test_a_requests_key_holds_for_a_week_under_the_shortest_retention():
    keep(max_age="1h", max_runs=1)
    job, node = save(overlap="allow"), engine.node()
    [keyed] = run_now(ADMIN, [job], key="invoice-7")
    start(job)
    for run in engine.take(node):
        engine.end(run)
    Run.objects.update(finished_at=ago(1))
    past(job, 0)
    assert prune() == [1]
    assert run_now(ADMIN, [job], key="invoice-7") == [keyed]
    engine.go_back(days=6)
    assert prune() == []
    engine.go_back(days=2)
    assert prune() == [1]


def test_no_run_goes_before_the_charts_have_it():
    keep()
    job = save()
    for days in (1, 40, 41):
        past(job, days)
    tally()
    assert sum(pruner.Sweeper().sweep()) == 0
    assert prune() == [2]
    assert Tally.objects.filter(span=3600).aggregate(runs=Sum("runs")) == {"runs": 3}


def test_batches_are_bounded_and_leave_nothing_behind_among_many_jobs(monkeypatch):
    monkeypatch.setattr(pruner, "BATCH", 7)
    keep()
    same_instant = ago(50)
    for number, job in enumerate(save_all(spec(f"job-{n}") for n in range(40))):
        past(job, 1)
        for _ in range(20 if number % 10 == 0 else 1):
            past(job, 50, scheduled_for=same_instant)
    batches = prune()
    assert (max(batches), sum(batches), ages_left()) == (7, 116, [1] * 40)


def test_other_old_records_go_too():
    job, ops = save(), channel()
    engine.node("alive", started_at=ago(400))
    for days in (1, 100):
        gone = engine.node(f"ended {days}", ended_at=ago(days))
        Event.objects.create(at=ago(days), node=days)
        ops.messages.create(title=days, created_at=ago(days), next_try=None)
        Session.objects.create(session_key=days, expire_date=ago(days - 2))
    Leadership.objects.create(pk=1, holder=gone)
    tasks = {"recent": (1, "succeeded"), "old": (40, "succeeded"), "failed": (40, "failed")}
    for key, (days, outcome) in (tasks | {"held": (200, ""), "shown": (200, "failed")}).items():
        facts = {"key": key, "at": ago(days), "outcome": outcome, "definition": {}, "work": {}}
        task = Task.objects.create(slot=uuid4(), job=job, **facts)
    past(job, 200, slot=task.slot)
    list(pruner.tidy())
    columns = {Node: "name", Event: "node", Message: "title", Session: "pk", Task: "key"}
    assert [set(model.objects.values_list(key, flat=True)) for model, key in columns.items()] == [
        {"alive", "ended 1"}, {"1"}, {"1"}, {"1"}, {"recent", "failed", "held", "shown"},
    ]  # fmt: skip


def test_the_runs_are_vacuumed_by_a_count_of_dead_rows():
    with connection.cursor() as cursor:
        cursor.execute("SELECT reloptions FROM pg_class WHERE relname = 'jobs_run'")
        assert "autovacuum_vacuum_scale_factor=0" in cursor.fetchone()[0]


def test_a_tally_that_is_behind_goes_on_and_stays_clear_of_the_newest_runs(monkeypatch):
    monkeypatch.setattr("cluster.monitoring.tallies.BATCH", 2)
    job = save()
    for _ in range(5):
        past(job, 0)
    assert [tally(), tally()] == [False, False]  # It makes its mark, and notes the newest run.
    past(job, 0)  # Runs with lower ids than this one may not have committed yet.

    assert [tally(), tally(), tally()] == [True, True, False]
    assert Tally.objects.filter(span=3600).aggregate(runs=Sum("runs")) == {"runs": 5}


def test_the_leader_prunes_unasked(nodes):
    keep()
    job = save()
    past(job, 1)
    past(job, 40)
    for _ in range(3):
        tally()
    nodes.start("a", "--role", "scheduler")
    wait_for(lambda: ages_left() == [1], "the old run goes")
