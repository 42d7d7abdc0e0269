"""Slots that pile up within the misfire threshold, with no run in their way."""

from collections import Counter
from datetime import timedelta

import pytest
from django.db import transaction
from django.db.models.functions import Now

from cluster.duties import planner
from cluster.duties.notifier import watch
from cluster.models import Node
from jobs.engine.finishing import finish
from jobs.engine.results import Result
from jobs.engine.sql import database_now
from jobs.models import Run, Trigger
from tests.rig.alerts import raised, rule
from tests.rig.engine import end, go_back, lead, node, take
from tests.rig.jobs import history, in_seconds, save, start
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.django_db(transaction=True)

# Far enough apart that no further slot falls due during a test.
TRIGGER = {"every": "1m", "misfire_threshold": "1h"}


def outage(slots=10):
    go_back(minutes=slots)
    planner.plan_batch()


def work_off(worker):
    while runs := take(worker):
        end(runs[0])


def slots(job):
    return Counter(run.state for run in history(job) for _ in range(run.count))


@pytest.mark.parametrize("overlap", ["queue", "skip", "replace"])
@pytest.mark.parametrize("first_back", ["leader", "worker", "worker, and then the leader"])
@pytest.mark.parametrize("misfire", ["run_all", "run_once", "skip"])
def test_they_are_run_or_missed_and_never_skipped(misfire, first_back, overlap):
    worker, job = node(), save("job", TRIGGER | {"misfire": misfire}, overlap=overlap)
    outage()

    running = take(worker) if first_back != "leader" else []
    if first_back != "worker":
        lead()
    for run in running:
        end(run)
    work_off(worker)

    found = slots(job)
    if misfire == "run_all":
        assert found == {"succeeded": 10}
        assert history(job) == list(Run.objects.order_by("started_at"))
    else:
        assert found in ({"succeeded": 1, "missed": 9}, {"succeeded": 2, "missed": 8})
        assert len(history(job, state="missed")) <= 2


def test_the_last_of_them_counts_though_it_fell_due_just_before_the_return():
    worker, job = node(), save("job", TRIGGER | {"misfire": "run_all"})
    outage(3)

    work_off(worker)

    assert slots(job) == {"succeeded": 3}


def test_so_does_one_that_falls_due_between_two_runs_that_work_them_off():
    worker, job = node(), save("job", TRIGGER | {"misfire": "run_all"})
    outage(3)
    go_back(seconds=2)
    [first] = take(worker)
    lead()
    outage(1)
    just_before = history(job)[-1].due_at - timedelta(seconds=0.5)

    with transaction.atomic():
        finish([Result(first.pk, first.owner, "succeeded", just_before)])
    work_off(worker)

    assert slots(job) == {"succeeded": 4}


def test_an_alert_tells_of_them():
    node()
    rule(when="missed")
    save("job", TRIGGER)
    outage()
    go_back(seconds=2)

    lead()
    watch()

    assert raised() == [("missed", "default/job", 1)]


def test_run_all_keeps_no_more_than_its_limit_waiting():
    job = save("job", TRIGGER | {"misfire": "run_all", "misfire_limit": 3})

    for _ in range(10):
        outage(1)
        go_back(seconds=1)
        lead()

    assert [run.state for run in history(job)] == ["waiting"] + ["missed"] * 6 + ["waiting"] * 3


def test_they_do_not_count_towards_max_runs():
    worker, job = node(), save("job", TRIGGER | {"max_runs": 3})
    outage(3)
    go_back(seconds=2)

    for _ in range(4):
        lead()
        work_off(worker)
        go_back(minutes=1)

    assert (slots(job), Trigger.objects.get().next_at) == ({"succeeded": 3, "missed": 2}, None)


@pytest.mark.parametrize("overlap", ["queue", "skip"])
def test_a_run_whose_result_the_outage_held_up_was_in_the_way_only_while_it_ran(overlap):
    worker, job = node(), save("job", TRIGGER | {"misfire": "run_all"}, overlap=overlap)
    start(job)
    take(worker)
    outage()
    run = Run.objects.get(state="running")
    Node.objects.update(steady_since=Now())

    lead()
    with transaction.atomic():
        finish([Result(run.pk, run.owner, "succeeded", run.started_at + timedelta(minutes=3.5))])
    work_off(worker)

    skipped = {"queue": 2, "skip": 3}[overlap]
    assert slots(job) == {"succeeded": 11 - skipped, "skipped": skipped}


@pytest.mark.parametrize(("overlap", "skipped"), [("queue", 4), ("skip", 5), ("replace", 4)])
def test_slots_behind_a_long_run_are_still_skipped(overlap, skipped):
    worker, job = node(), save("job", TRIGGER | {"misfire": "run_all"}, overlap=overlap)
    outage(1)
    take(worker)
    outage(5)
    go_back(seconds=2)

    lead()

    assert (slots(job)["skipped"], slots(job)["missed"]) == (skipped, 0)


def test_two_triggers_of_one_instant_overlap():
    worker, job = node(), save("job", TRIGGER, TRIGGER | {"name": "twin"}, overlap="skip")
    Trigger.objects.update(anchor=Now() - timedelta(minutes=1), next_at=Now())
    planner.plan_batch()

    work_off(worker)

    assert slots(job) == {"succeeded": 1, "skipped": 1}


@pytest.mark.slow
def test_real_nodes_whose_database_is_away_for_several_slots(nodes, proxy, target):
    nodes.start("a", env=proxy.env)
    trigger = {"every": "2s", "starts_at": (first := in_seconds(1))}
    policies = ("run_all", "run_once", "skip")
    jobs = [save(name, trigger | {"misfire": name}, http=target.url) for name in policies]
    wait_for(lambda: all(history(job, state="succeeded") for job in jobs), "they fire")

    proxy.refuse()
    wait_for(lambda: database_now() > first + timedelta(seconds=21), "ten slots pass", 30)
    proxy.restore()

    def states(job):
        runs = history(job, scheduled_for__lt=first + timedelta(seconds=21))
        return Counter(run.state for run in runs for _ in range(run.count))

    def are_judged():
        found = [*map(states, jobs)]
        return all(one.total() == 11 and not (one["waiting"] or one["running"]) for one in found)

    wait_for(are_judged, "each slot has an outcome")
    assert states(jobs[0]) == {"succeeded": 11}
    assert [set(states(job)) for job in jobs[1:]] == [{"succeeded", "missed"}] * 2
