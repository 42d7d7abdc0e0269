"""An edit or a pause that meets other work on the same job."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.db.models import F

from cluster.duties import planner
from jobs.engine import tasks
from jobs.engine.sql import database_now
from jobs.exceptions import Refusal
from jobs.models import Run, Task, Trigger
from jobs.operations.pausing import set_jobs_paused
from jobs.operations.reschedule import lock_jobs
from jobs.operations.running import backfill, cancel, rerun
from jobs.operations.saving import delete_jobs
from jobs.operations.tasks import schedule_tasks
from jobs.specs.task import TaskSpec
from tests.rig.engine import end, go_back, lead, node, take
from tests.rig.jobs import ADMIN, history, in_seconds, save, start
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.django_db(transaction=True)


def someone_waits_for_a_lock():
    with connection.cursor() as cursor:
        cursor.execute("SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted)")
        return cursor.fetchone()[0]


@contextmanager
def open_transaction():
    """Gives a way to begin a step on another connection, and take it as far as it can get."""

    def elsewhere(step):
        try:
            with transaction.atomic():
                step()
        finally:
            connection.close()

    def meanwhile(step):
        begun.append(future := pool.submit(elsewhere, step))
        wait_for(lambda: future.done() or someone_waits_for_a_lock(), "it ends or waits")

    begun = []
    with ThreadPoolExecutor() as pool, transaction.atomic():
        yield meanwhile
    for future in begun:
        future.result()


@pytest.mark.parametrize("paused", [True, False])
@pytest.mark.parametrize("planner_is_first", [True, False])
def test_a_task_planned_during_a_pause_or_a_resume_follows_it(paused, planner_is_first):
    job = save(paused=not paused)
    schedule_tasks(ADMIN, [TaskSpec.model_validate({"job": "job", "at": in_seconds(3600)})])
    steps = [
        lambda: tasks.plan(list(Task.objects.all()), database_now()),
        lambda: set_jobs_paused(ADMIN, [job], paused),
    ]
    first, second = steps if planner_is_first else reversed(steps)

    with open_transaction() as meanwhile:
        first()
        meanwhile(second)
    with transaction.atomic():
        tasks.plan(list(Task.objects.filter(planned=False)), database_now())

    assert Run.objects.get().held == paused


def task_of(job, seconds=0):
    return schedule_tasks(ADMIN, [TaskSpec.parse({"job": job.name, "at": in_seconds(seconds)})])


def planned_task(job):
    task_of(job, 3600)
    Task.objects.update(at=database_now())
    return planner.plan_tasks


def slot(job):
    go_back(minutes=59, seconds=55)
    return planner.plan_batch


def retry(job):
    start(job)
    [run] = take(node())
    return lambda: end(run, "failed")


def follower(job):
    start(save("parent"))
    [run] = take(node())
    return lambda: end(run)


def run_again(job):
    start(job)
    [run] = take(node())
    end(run)
    return lambda: rerun(ADMIN, [run])


def backfilled(job):
    go_back(minutes=90)
    now = database_now()
    return lambda: backfill(ADMIN, job, now - timedelta(hours=1), now)


# Each prepares the job, and gives the step that makes a run of it.
MAKERS = {
    "task": lambda job: lambda: task_of(job),
    "far task": lambda job: lambda: task_of(job, 3600),
    "manual": lambda job: lambda: start(job),
    **{
        each.__name__: each for each in (planned_task, slot, retry, follower, run_again, backfilled)
    },
}


@pytest.mark.parametrize("maker", MAKERS)
@pytest.mark.parametrize("is_deleted", [False, True])
@pytest.mark.parametrize("edit_is_first", [False, True])
def test_a_run_that_is_made_during_an_edit_follows_it(maker, is_deleted, edit_is_first):
    save("parent")
    triggers = ({"every": "1h"}, {"after": "parent"})
    job = save("job", *triggers, overlap="allow", retries=1)
    make_a_run = MAKERS[maker](job)

    def make():
        with suppress(Refusal), transaction.atomic():
            make_a_run()

    def edit():
        if is_deleted:
            delete_jobs(ADMIN, [job])
        else:
            save("job", *triggers, overlap="queue", labels=["gpu"], retries=1)

    first, second = (edit, make) if edit_is_first else (make, edit)
    with open_transaction() as meanwhile:
        first()
        meanwhile(second)
    Task.objects.update(at=database_now())
    planner.plan_tasks()
    planner.plan_batch()

    waiting = Run.objects.filter(job=job, state="waiting").values_list("labels", "exclusive")
    assert list(waiting.distinct()) == ([] if is_deleted else [(["gpu"], True)])
    assert not (is_deleted and Task.objects.filter(outcome="").exists())


def test_an_edit_of_one_job_does_not_hold_up_the_tasks_of_another(monkeypatch):
    monkeypatch.setattr(planner, "BATCH", 1)
    edited, other = save("edited"), save("other")
    task_of(edited, 3600)
    task_of(other, 3700)
    Task.objects.update(at=F("at") - timedelta(hours=2))

    with open_transaction() as meanwhile:
        set_jobs_paused(ADMIN, [edited], True)
        meanwhile(planner.plan_tasks)

        assert [run.job for run in Run.objects.all()] == [other]


def test_a_cancel_and_an_edit_of_its_job_both_succeed():
    job = save()
    run = start(job)

    with open_transaction() as meanwhile:
        lock_jobs([job.pk])
        meanwhile(lambda: cancel(ADMIN, [run]))
        save(priority=9)

    assert Run.objects.values_list("state", "priority").get() == ("cancelled", 9)


@pytest.mark.parametrize(("paused", "state"), [(False, "running"), (True, "skipped")])
def test_a_queued_slot_outlives_its_trigger_but_not_a_pause(paused, state):
    worker, job = node(), save("job", {"every": "1h"})
    start(job)
    [long_run] = take(worker)
    go_back(hours=1)
    lead()
    go_back(minutes=30)
    save("job", {"every": "2h"}, paused=paused)

    end(long_run)
    lead()
    take(worker)

    assert [run.state for run in history(job, cause="clock")] == [state]


def test_a_pause_skips_a_fixed_delays_waiting_slot_and_a_resume_starts_the_chain_again():
    worker, job = node(), save("job", {"delay": "1h"})
    go_back(hours=1)
    lead()

    set_jobs_paused(ADMIN, [job], True)
    assert not take(worker)
    set_jobs_paused(ADMIN, [job], False)
    go_back(hours=1)
    lead()
    end(take(worker)[0])

    assert [run.state for run in history(job)] == ["skipped", "succeeded"]
    assert Trigger.objects.get().next_at > database_now()
