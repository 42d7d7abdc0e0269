"""A run names the version that it really ran, wherever an edit falls."""

import json

import pytest

from cluster.runner.postgres import claims
from cluster.runner.postgres.claims import mark_started
from cluster.runner.postgres.results import record
from jobs.engine.results import Result
from jobs.engine.sql import database_now
from jobs.models import Run, State
from jobs.operations.pools import save_pools
from jobs.operations.reschedule import EDIT_LOCK
from jobs.operations.running import cancel
from tests.jobs.engine.test_interleaving import open_transaction, someone_waits_for_a_lock
from tests.jobs.workflows import driving
from tests.rig.engine import end, go_back, node, reserve, take
from tests.rig.jobs import ADMIN, save, start

pytestmark = pytest.mark.django_db(transaction=True)


def versions():
    return list(Run.objects.filter(parent=None).order_by("pk").values_list("version", flat=True))


def test_a_run_that_waited_through_an_edit_has_the_new_version():
    start(save(shell="one"))
    assert versions() == [None]
    save(shell="two")

    [claimed] = reserve(node())

    assert (versions(), json.loads(claimed.work)["shell"]["command"]) == ([2], "two")


def test_an_edit_takes_back_a_reservation_with_its_version():
    start(save(shell="one"))
    stale = reserve(owner := node())

    save(shell="two")

    assert (mark_started(owner, stale), versions()) == (set(), [None])
    assert [run.version for run in take(owner)] == [2]


@pytest.mark.parametrize("pool", ["", "db"])
def test_a_claim_that_began_before_an_edits_commit_never_starts_the_old_work(monkeypatch, pool):
    save_pools(ADMIN, {"db": 1})
    start(save(shell="one", pool=pool or None))
    owner, started, prepared = node(), [], claims.prepared
    # The claim takes its snapshot, and then reads no run until the edit has committed.
    stall = f"SKIP LOCKED LIMIT (SELECT 0 FROM pg_advisory_xact_lock({EDIT_LOCK})) +"

    def stalling(statement):
        return prepared(statement.replace("SKIP LOCKED LIMIT", stall))

    def claim_and_start():
        claimed = reserve(owner, pool=pool)
        started.extend(run.work for run in claimed if mark_started(owner, [run]))

    monkeypatch.setattr(claims, "prepared", stalling)
    with open_transaction() as meanwhile:
        save(shell="two", pool=pool or None)
        meanwhile(claim_and_start)
        assert someone_waits_for_a_lock()
    claim_and_start()

    assert ([json.loads(work)["shell"]["command"] for work in started], versions()) == (
        ["two"],
        [2],
    )


def test_a_run_that_was_cancelled_while_reserved_ran_no_version():
    run = start(save())
    reserve(node())

    cancel(ADMIN, [run])

    assert versions() == [None]


def test_a_started_run_keeps_its_version_and_its_retry_has_the_new_one():
    start(save(shell="one", retries=1))
    [run] = take(owner := node())
    save(shell="two", retries=1)
    end(run, "failed")
    go_back(hours=1)

    take(owner)

    assert versions() == [1, 2]


def test_a_workflow_has_the_version_whose_steps_it_was_opened_with():
    """A claim that began just before an edit's commit has read the version before."""
    save("flow", steps=[driving.step("old")])
    start(save("flow", steps=[driving.step("new")]))
    [run] = driving.begin(owner := node(), "workflow")
    Run.objects.update(version=1)

    record([Result(run.pk, owner.pk, State.RUNNING, database_now(), opens_workflow=True)])

    assert (versions(), driving.play(owner)) == ([2], [["new"]])


def test_a_workflow_keeps_its_version_through_an_edit_and_its_retry_has_the_new_one():
    run = driving.opened(owner := node(), driving.step("a"), driving.step("b"))
    save("flow", steps=[driving.step("a"), driving.step("b", shell="mended")])
    driving.play(owner, failing=["b"])

    driving.retried(owner, run)

    assert versions() == [1, 2]
    assert set(run.children.values_list("version", flat=True)) == {None}
