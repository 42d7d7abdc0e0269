"""A row that is broken or locked holds up its own run at most."""

import threading
from contextlib import closing, contextmanager

import pytest
from django.db import connection, transaction

from cluster.duties import reaper
from cluster.models import Node
from cluster.runner.postgres.ownership import take_back
from cluster.runner.postgres.results import record
from jobs.engine import finishing
from jobs.engine.results import Result
from jobs.engine.sql import database_now
from jobs.models import Job, Run, Trigger
from jobs.operations.running import run_now
from tests.rig.engine import node, take
from tests.rig.jobs import ADMIN, save, start
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.django_db(transaction=True)


def running(*jobs):
    run_now(ADMIN, jobs)
    return sorted(take(node()), key=lambda run: run.job_id)


def results(runs, state="succeeded"):
    return [Result(run.pk, run.owner, state, database_now()) for run in runs]


def reap():
    Node.objects.update(ended_at=database_now())
    reaper.reap_orphans()


def states(job):
    return list(job.runs.order_by("pk").values_list("state", flat=True))


@contextmanager
def locked(table, pk):
    with closing(connection.copy()) as editor, editor.cursor() as cursor:
        cursor.execute(f"BEGIN; SELECT FROM {table} WHERE id = {pk} FOR NO KEY UPDATE")
        yield
        cursor.execute("ROLLBACK")


@pytest.mark.parametrize(
    ("damage", "expected"),
    [({"from_the_future": 1}, ["lost", "waiting"]), ({"retries": "some"}, ["lost"])],
)
def test_a_run_whose_definition_cannot_be_read_is_reaped_like_the_others(damage, expected):
    bad, good = save("bad", recover=True), save("good", recover=True)
    running(bad, good)
    Job.objects.filter(pk=bad.pk).update(definition=bad.definition | damage)

    reap()

    assert (states(bad), states(good)) == (expected, ["lost", "waiting"])


def test_a_follower_that_cannot_be_read_stops_no_other():
    runs = running(save("first"))
    bad, good = (save(name, {"after": "first"}) for name in ("bad", "good"))
    Trigger.objects.filter(job=bad).update(definition={"after": "default/first", "new": 1})

    record(results(runs))

    assert (states(runs[0].job), states(bad), states(good)) == (["succeeded"], [], ["waiting"])


def test_a_run_ends_even_if_what_follows_from_it_fails(monkeypatch, caplog):
    jobs = [save(name, retries=1) for name in "abcde"]
    alert_about = finishing.alert_about

    def fail_for_one(runs, settled):
        alert_about(runs, settled)
        if jobs[2] in [run.job for run in runs]:
            connection.cursor().execute("SELECT 1 / 0")

    monkeypatch.setattr(finishing, "alert_about", fail_for_one)

    record(results(running(*jobs), "failed"))

    assert [len(states(job)) for job in jobs] == [2, 2, 1, 2, 2]
    assert Run.objects.filter(attempt=1, state="failed").count() == 5
    assert "division by zero" in caplog.text


@pytest.mark.parametrize("row", ["its job", "its run", "a follower's trigger"])
def test_only_the_result_behind_a_lock_waits(row):
    blocked, free = runs = running(save("blocked"), save("free"))
    follower = save("follower", {"after": "blocked"})
    table, pk = {
        "its job": ("jobs_job", blocked.job_id),
        "its run": ("jobs_run", blocked.pk),
        "a follower's trigger": ("jobs_trigger", follower.triggers.get().pk),
    }[row]

    with locked(table, pk):
        assert record(results(runs)) == {blocked.pk}
        assert (states(blocked.job), states(free.job)) == (["running"], ["succeeded"])

    assert record(results([blocked])) == set()
    assert (states(blocked.job), states(follower)) == (["succeeded"], ["waiting"])


def test_a_locked_job_keeps_no_other_from_being_reaped():
    blocked, free = running(save("blocked"), save("free"))

    with locked("jobs_job", blocked.job_id):
        reap()
        assert (states(blocked.job), states(free.job)) == (["running"], ["lost"])

    reap()
    assert states(blocked.job) == ["lost"]


def test_a_result_is_kept_when_its_run_is_being_taken_back_at_that_moment(monkeypatch):
    monkeypatch.setattr("cluster.runner.postgres.results.LONGEST_LOCK_WAIT", "0")
    start(save())
    [run] = take(node())
    reap()
    waiting = "SELECT FROM pg_locks WHERE NOT granted AND locktype = 'transactionid'"

    def record_its_success():
        record(results([run]))
        connection.close()

    with transaction.atomic(), connection.cursor() as cursor:
        assert take_back({run.pk: run.owner}) == {run.pk}
        (recorder := threading.Thread(target=record_its_success)).start()
        wait_for(lambda: cursor.execute(waiting).rowcount, "the recorder waits for the row")
    recorder.join()

    assert states(run.job) == ["succeeded"]
