"""A task's own pool, priority and labels, and moving a task."""

import json
from datetime import timedelta

import pytest

from cluster.consumer.applying import apply
from cluster.consumer.formats import Delivery, parse
from cluster.duties.planner import plan_tasks
from jobs.engine.sql import database_now
from jobs.exceptions import Conflict, Invalid, NotFound, Refusal
from jobs.models import AuditEntry, Pool, Run, Task
from jobs.operations.pools import delete_pools, save_pools
from jobs.operations.tasks import cancel_tasks, move_each, move_task, schedule_tasks
from jobs.specs.task import Move, TaskSpec
from tests.rig.engine import end, node, reserve, take
from tests.rig.jobs import ADMIN, save

pytestmark = pytest.mark.django_db(transaction=True)

DAY = timedelta(days=1)


def schedule(**settings):
    action = {} if "job" in settings else {"shell": {"command": "true"}}
    written = {"at": database_now(), "key": "k", **action, **settings}
    return schedule_tasks(ADMIN, [TaskSpec.parse(written)])[0]


def move(**times):
    return move_task(ADMIN, "default", "k", Move.parse(times))


def routing():
    return list(Run.objects.order_by("pk").values_list("pool", "priority", "labels"))


def test_a_tasks_runs_and_retries_have_its_own_settings():
    save_pools(ADMIN, {"partner": 1})
    schedule(pool="partner", priority=9, labels="eu", retries=1, retry_delay="1h")

    assert take(node("a"), pool="partner") == []
    end(take(node("b", labels=["eu"]), pool="partner")[0], "failed")

    assert routing() == [("partner", 9, ["eu"])] * 2
    assert Run.objects.get(attempt=2).due_at > database_now() + timedelta(minutes=59)


def test_a_task_adds_to_its_jobs_limits_and_lifts_none_even_through_an_edit():
    save_pools(ADMIN, {"one": 1, "two": 1})
    save(labels=["gpu"])
    schedule(job="job", pool="two", priority=1, labels=["eu"])
    assert routing() == [("two", 1, ["gpu", "eu"])]

    save(pool="one", priority=7)

    assert routing() == [("one", 1, ["eu"])]
    with pytest.raises(Invalid, match="default/job is in the pool one"):
        schedule(job="job", pool="two")


def test_a_tasks_pool_must_exist_and_stays_while_the_task_waits():
    save_pools(ADMIN, {"partner": 1})
    with pytest.raises(Invalid, match="no pool 'patner'; did you mean 'partner'"):
        schedule(pool="patner")
    schedule(pool="partner", at=database_now() + DAY)

    with pytest.raises(Conflict, match="the task default/k waits for the pool partner"):
        delete_pools(ADMIN, list(Pool.objects.all()))
    cancel_tasks(ADMIN, [("default", "k")])
    delete_pools(ADMIN, list(Pool.objects.all()))


def test_a_task_is_moved_either_way_and_runs_once_under_its_key():
    task, worker = schedule(), node()
    assert len(reserve(worker)) == 1

    move(at=database_now() + DAY)
    plan_tasks()
    assert (Run.objects.count(), Task.objects.get().planned) == (0, False)
    asked_at = database_now()
    move(at=asked_at - DAY)

    [run] = take(worker)
    assert (run.slot, run.scheduled_for) == (task.slot, asked_at - DAY)
    assert run.due_at >= asked_at
    assert AuditEntry.objects.filter(verb="moved").count() == 2
    with pytest.raises(Conflict, match="has already started"):
        move(at=asked_at + DAY)


def test_a_move_keeps_the_expiry_unless_it_gives_one():
    now = database_now()
    with pytest.raises(NotFound):
        move(at=now)
    schedule(expires_at=now + DAY)

    with pytest.raises(Invalid, match="is after the task's expires_at"):
        move(at=now + 2 * DAY)

    assert Run.objects.get().state == "waiting"
    assert move(at=now + DAY / 2).expires_at == now + DAY
    assert move(at=now + 2 * DAY, expires_at=None).expires_at is None


def test_messages_move_a_task_in_the_order_they_were_sent():
    def message(**body):
        sent = Delivery(1, "tickwell.schedule", False, None, {}, json.dumps(body).encode())
        return parse("tickwell", sent)

    def on(day):
        return message(key="k", at=f"2100-01-0{day}", http={"url": "http://127.0.0.1:1"})

    def to(day):
        return message(move="k", at=f"2100-01-0{day}")

    refusals = apply(dict(enumerate([to(1), on(2), to(3), on(4), to(5), message(move="k")])))

    assert {tag: type(why) for tag, why in refusals.items()} == {0: NotFound, 5: Invalid}
    tasks = Task.objects.order_by("pk").values_list("at__day", "outcome")
    assert list(tasks) == [(3, "cancelled"), (5, "")]


def test_the_command_moves_a_task_and_its_expiry(call):
    task = schedule(group="shop", expires_at=database_now() + DAY)
    command = ("move", "k", "--group=shop", "--to=2100-01-01T09:00+01:00")
    with pytest.raises(Refusal, match="--to: is after the task's expires_at"):
        call(*command)

    call(*command, "--expires-at=never")

    assert Task.objects.values_list("slot", "at__hour", "expires_at").get() == (task.slot, 8, None)


def test_a_task_that_was_replaced_does_not_move_its_successor():
    old, new = (schedule(at=database_now() + days * DAY) for days in (1, 2))

    with pytest.raises(Conflict, match="a later task has taken the key"):
        move_each(ADMIN, [old], Move.parse({"at": "2100-01-01"}))

    assert Task.objects.get(pk=new.pk).at == new.at
