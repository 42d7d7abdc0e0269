"""A long line behind one job is parked, and goes on in order whatever happens to its front."""

from datetime import timedelta

import pytest
from django.db import transaction

from cluster.runner.postgres.results import record
from jobs.engine import lines
from jobs.engine.lines import FRONT, move_up
from jobs.engine.results import Result
from jobs.engine.slots import NewRun, insert, slot_of
from jobs.engine.sql import database_now
from jobs.engine.workflows.handover import Offer
from jobs.models import Run
from jobs.models.values import Values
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


def test_a_slot_that_waited_in_the_middle_of_a_long_line_has_not_misfired():
    worker, job, now = node(), save("busy", overlap="queue"), database_now()
    instants = [now - timedelta(minutes=SLOTS - n) for n in range(SLOTS)]
    runs = [NewRun(job.pk, slot_of(at, instant=at), "webhook", at) for at in instants]
    runs[10].cause, runs[10].misfire_at = "clock", instants[11]
    insert(runs)

    for expected in line():
        assert take(worker) == [expected]
        end(Run.objects.get(pk=expected.pk))


def test_a_run_that_is_handed_over_starts_from_the_last_success():
    worker, now = node(), database_now()
    job = save("sync", shell={"command": "true", "env": {"A": "${{ run.last_success }}"}})
    insert([NewRun(job.pk, slot_of(n), "webhook", now) for n in range(SLOTS)])
    [first] = take(worker)

    [handed] = record_with_room(first, worker)

    inputs = handed.claim.runs[0].inputs
    assert Values.unpacked(inputs).values["run"] == {"last_success": now.isoformat()}
    assert Run.objects.get(pk=handed.id).inputs == inputs  # For its retries.


def test_a_run_that_an_edit_has_just_moved_to_another_lane_is_not_handed_over(monkeypatch):
    def move_up_then_edit(run_ids):
        next_in_line = move_up(run_ids)
        save("old", {"cron": "0 0 1 1 *"}, steps=[{"name": "only"}])
        return next_in_line

    worker, _ = node(), backfilled()
    [first] = take(worker)
    monkeypatch.setattr(lines, "move_up", move_up_then_edit)

    assert record_with_room(first, worker) == []
