"""An edit or a pause that meets other work on the same job."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from django.db import connection, transaction

from jobs.engine import tasks
from jobs.engine.sql import database_now
from jobs.models import Run, Task, Trigger
from jobs.operations.pausing import set_jobs_paused
from jobs.operations.reschedule import lock_jobs
from jobs.operations.running import cancel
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

    assert Run.objects.get().held == paused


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
