"""A long line behind one job is parked, and goes on in order whatever happens to its front."""

from datetime import timedelta

import pytest
from django.db import transaction

from cluster.runner.postgres.results import record
from jobs.engine.lines import FRONT
from jobs.engine.results import Result
from jobs.engine.slots import NewRun, insert, slot_of
from jobs.engine.sql import database_now
from jobs.engine.workflows.handover import Offer
from jobs.models import Run
from jobs.operations.running import backfill, stop_runs
from tests.rig.engine import end, go_back, lead, node, take
from tests.rig.jobs import ADMIN, save

pytestmark = pytest.mark.django_db(transaction=True)
SLOTS = 30


def backfilled(**settings):
    job, now = save("old", {"cron": "0 0 1 1 *"}, **settings), database_now()
    assert backfill(ADMIN, job, now.replace(year=now.year - SLOTS, day=2), now) == SLOTS
    return job


def line():
    return list(Run.objects.filter(state="waiting").order_by("scheduled_for"))


def parked():
    return [run.parked for run in line()]


def record_with_room(run, worker):
    offer = Offer({"process": 1}, worker.pk, worker.name)
    record([Result(run.pk, worker.pk, "succeeded", database_now())], offer)
    return offer.taken


def test_a_backfill_keeps_only_its_front_in_the_claims_way_and_runs_in_order():
    worker, _ = node(), backfilled()
    assert parked() == [False] * FRONT + [True] * (SLOTS - FRONT)

    for expected in line():
        [run] = take(worker)
        assert run == expected
        end(run)

    assert not line()


def test_a_line_goes_on_when_more_than_its_front_is_cancelled():
    worker, _ = node(), backfilled()
    runs = line()

    with transaction.atomic():
        stop_runs(Run.objects.filter(pk__in=[run.pk for run in runs[:12]]), "not wanted")

    assert take(worker) == [runs[12]]


def test_the_leader_parks_what_has_piled_up_and_mends_wrong_marks():
    worker, job, now = node(), save("busy"), database_now()
    instants = [now - timedelta(seconds=SLOTS + 2 - n) for n in range(SLOTS)]
    insert([NewRun(job.pk, slot_of(at, instant=at), "webhook", at) for at in instants])
    Run.objects.filter(scheduled_for__lt=instants[8]).update(parked=True)
    assert take(worker) == []

    lead()

    assert parked() == [False] * FRONT + [True] * (SLOTS - FRONT)
    assert [run.scheduled_for for run in take(worker)] == instants[:1]


def test_allowing_overlap_frees_a_parked_line_at_once():
    worker, job, now = node(), save("busy"), database_now()
    insert([NewRun(job.pk, slot_of(n), "webhook", now) for n in range(SLOTS)])
    go_back(seconds=2)
    lead()
    assert sum(parked()) == SLOTS - FRONT

    save("busy", overlap="allow")

    assert len(take(worker)) == SLOTS


def test_the_node_that_ends_a_run_starts_the_next_in_the_same_commit():
    worker, _ = node(), backfilled()
    first, second, *_ = line()
    take(worker)

    [handed] = record_with_room(first, worker)

    second.refresh_from_db()
    assert (handed.id, handed.claim.runs[0].slot) == (second.pk, str(second.slot))
    assert (second.state, second.owner, second.reservation) == ("running", worker.pk, None)


@pytest.mark.parametrize("obstacle", ["draining", "held", "labels"])
def test_it_starts_none_that_a_claim_would_not(obstacle):
    worker, _ = node(), backfilled()
    [first] = take(worker)
    if obstacle == "draining":
        type(worker).objects.update(draining=True)
    else:
        change = {"held": True} if obstacle == "held" else {"labels": ["gpu"]}
        Run.objects.filter(state="waiting").update(**change)

    assert record_with_room(first, worker) == []
    assert len(line()) == SLOTS - 1


def test_a_slot_that_falls_due_during_a_run_of_a_long_line_is_skipped_at_its_end():
    worker, job = node(), backfilled(overlap="skip")
    [first] = take(worker)
    now = database_now()
    insert([NewRun(job.pk, slot_of("now"), "clock", now, misfire_at=now + timedelta(minutes=1))])

    end(first)

    assert Run.objects.get(cause="clock").reason.startswith("the previous run was still going")
