"""A run that is reserved and not marked has not started, and can always wait again."""

from contextlib import closing
from datetime import timedelta

import pytest
from django.db import connection
from django.db.models import F

from cluster.duties import pruner, reaper
from cluster.duties.snapshot import take_snapshot
from cluster.models import Node
from cluster.runner.postgres.claims import mark_started
from cluster.runner.postgres.ownership import abandon, release
from cluster.runner.postgres.results import write_output
from cluster.runner.store import PartialOutput
from jobs.engine.sql import database_now
from jobs.models import Run, StartMark
from jobs.operations.pausing import set_group_paused, set_jobs_paused
from jobs.operations.running import cancel, run_now
from jobs.operations.saving import delete_jobs
from tests.rig.engine import end, go_back, lead, node, reserve, take
from tests.rig.jobs import ADMIN, save, save_all, spec, start

pytestmark = pytest.mark.django_db(transaction=True)


def states():
    return list(Run.objects.order_by("pk").values_list("state", "attempt"))


def age_marks():
    StartMark.objects.update(at=F("at") - timedelta(minutes=1))


def one_started_and_one_reserved(owner):
    run_now(ADMIN, save_all(spec(name, recover=True) for name in "ab"))
    first, second = sorted(reserve(owner))
    assert mark_started(owner, [first]) == {first.id}
    return first, second


def test_a_dead_node_loses_what_it_had_marked_and_its_reservations_wait_again():
    _, reserved = one_started_and_one_reserved(owner := node())
    Node.objects.update(ended_at=database_now())

    reaper.reap_orphans()

    assert states() == [("lost", 1), ("waiting", 1), ("waiting", 2)]
    assert mark_started(owner, [reserved]) == set()
    assert len(take(node("b"))) == 2


def test_a_new_dispatcher_settles_its_predecessors_runs_by_their_marks():
    runs = one_started_and_one_reserved(owner := node())

    abandon([run.id for run in runs], owner.pk)

    assert states() == [("lost", 1), ("waiting", 1), ("waiting", 2)]


def test_a_claim_of_the_first_release_counts_as_started():
    start(save())
    reserve(node())
    Run.objects.update(reservation=None)
    Node.objects.update(ended_at=database_now())

    reaper.reap_orphans()

    assert states() == [("lost", 1)]


def test_a_node_whose_lease_has_ended_marks_nothing():
    start(save())
    runs = reserve(owner := node())
    Node.objects.update(expires_at=database_now())

    assert mark_started(owner, runs) == set()


def test_a_stalled_nodes_reservation_is_freed_unless_it_is_busy_starting_others():
    _, reserved = one_started_and_one_reserved(owner := node())
    go_back(seconds=5)
    StartMark.objects.update(at=database_now() + timedelta(minutes=1))
    assert not take_snapshot()[0].cluster_has_stalled

    StartMark.objects.update(at=database_now() - timedelta(minutes=1))
    assert take_snapshot()[0].cluster_has_stalled
    reaper.free_stalled()

    assert states() == [("running", 1), ("waiting", 1)]
    [again] = reserve(owner)
    assert mark_started(owner, [reserved]) == set()  # A late mark of the old reservation.
    assert mark_started(owner, [again]) == {again.id}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda job, run: save(shell="echo edited"), {"state": "waiting"}),
        (lambda job, run: save(labels=["gpu"]), {"state": "waiting", "labels": ["gpu"]}),
        (lambda job, run: set_jobs_paused(ADMIN, [job], True), {"state": "waiting", "held": True}),
        (lambda job, run: set_group_paused(ADMIN, "", True), {"state": "waiting", "held": True}),
        (lambda job, run: cancel(ADMIN, [run]), {"state": "cancelled", "started_at": None}),
        (lambda job, run: delete_jobs(ADMIN, [job]), {"state": "cancelled", "started_at": None}),
    ],
    ids=["edit", "placement", "pause", "cluster pause", "cancel", "delete"],
)
def test_a_reserved_run_follows_what_people_do(change, expected):
    run = start(job := save())
    Run.objects.update(cause="retry")
    runs = reserve(owner := node())

    change(job, run)

    assert mark_started(owner, runs) == set()
    assert Run.objects.values(*expected).get() == expected


def test_a_slot_that_is_reserved_ahead_of_its_instant_is_withdrawn_with_its_trigger():
    save("job", {"every": "10s", "max_runs": 1})
    lead()
    Run.objects.update(due_at=database_now())
    runs = reserve(owner := node())

    save("job", {"cron": "0 0 1 1 *"})

    assert (len(runs), mark_started(owner, runs), states()) == (1, set(), [])


def test_a_run_that_an_open_transaction_may_be_revoking_is_not_marked():
    start(save())
    runs = reserve(owner := node())
    with closing(connection.copy()) as editor, editor.cursor() as cursor:
        cursor.execute("BEGIN; SELECT FROM jobs_run FOR UPDATE")

        assert mark_started(owner, runs) == set()


def test_a_marked_run_that_never_began_is_released_under_the_jobs_latest_settings():
    start(save())
    [run] = take(owner := node())
    save(labels=["gpu"])

    release([run.pk], owner.pk)

    assert Run.objects.values_list("state", "labels", "reservation").get() == (
        "waiting",
        ["gpu"],
        None,
    )


def test_a_mark_is_pruned_only_once_no_running_run_needs_it():
    owner = node()
    ending, lasting, silent = (take(owner)[0] for name in "abc" if start(save(name)))
    end(ending)
    write_output([PartialOutput(lasting.pk, "", "")], owner.pk)
    age_marks()

    list(pruner.prune_marks())

    assert [mark.runs for mark in StartMark.objects.all()] == [[silent.pk]]
    Node.objects.update(ended_at=database_now())
    reaper.reap_orphans()
    assert states() == [("succeeded", 1), ("lost", 1), ("lost", 1)]
