import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection

from cluster.duties.pruner import tidy
from cluster.models import Event
from jobs.engine.sql import database_now
from jobs.exceptions import Conflict, Forbidden, Invalid, NotFound
from jobs.models import Job, Role, Run, Task
from jobs.operations.access import Actor
from jobs.operations.pausing import set_group_paused
from jobs.operations.results import report_result
from jobs.operations.running import cancel
from jobs.operations.saving import delete_jobs
from jobs.operations.tasks import cancel_each, cancel_tasks, replace_task, schedule_tasks
from jobs.specs.task import TaskSpec
from tests.rig.engine import end, node, take
from tests.rig.jobs import ADMIN, ended, history, in_seconds, reaches, save, start
from tests.rig.nodes import QUICK
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.django_db(transaction=True)

CALL = {"http": {"url": "http://127.0.0.1:1"}}


def task(seconds=3600, **fields):
    action = {} if fields.keys() & {"job", "http", "shell"} else CALL
    return TaskSpec.parse({"at": database_now() + timedelta(seconds=seconds), **action, **fields})


def schedule(*specs):
    return schedule_tasks(ADMIN, specs)


def outcomes():
    return list(Task.objects.order_by("pk").values_list("outcome", flat=True))


def test_tasks_run_at_their_time_and_stay_out_of_the_job_list(nodes, target):
    nodes.start_all("a", "b")
    save("report", http=target.url + "/job/${{ params.who }}", params={"who": "all"})
    at = in_seconds(0)
    own, *_ = schedule(
        task(at=at, http={"url": target.url + "/own/${{ params.n }}"}, params={"n": 1}),
        task(at=at, job="report", params={"who": "one"}),
        task(at=at, shell={"command": "sleep 600"}, timeout="200ms"),
        task(http={"url": f"{target.url}/far"}),
    )
    Task.objects.filter(planned=False).update(at=at + timedelta(seconds=1))  # For the leader.

    wait_for(lambda: "" not in outcomes(), "all have ended")

    assert outcomes() == ["succeeded", "succeeded", "timed_out", "succeeded"]
    assert sorted(call.path for call in target.calls) == ["/far", "/job/one", "/own/1"]
    assert all(call.at >= call.slot >= at.timestamp() for call in target.calls)
    assert target.calls_to("/own")[0].headers["idempotency-key"] == str(own.slot)
    assert [job.name for job in Job.objects.all()] == ["report"]


def test_a_task_that_cannot_start_in_time_expires_and_so_does_its_retry(nodes, target):
    past = database_now() - timedelta(seconds=1)
    failing = {"url": f"{target.url}/status/500"}
    schedule(task(-5, expires_at=past, http={"url": target.url}))
    nodes.start("a")
    schedule(task(0, expires_at=in_seconds(5), http=failing, retries=1))

    wait_for(lambda: outcomes() == ["expired", "expired"], "both expire")

    assert [call.path for call in target.calls] == ["/status/500"]


@pytest.mark.parametrize("seconds", [5, 3600], ids=["planned", "unplanned"])
def test_a_key_replaces_a_waiting_task_in_its_group(seconds):
    schedule(task(seconds, key="k"), task(seconds, key="k", group="other"))

    schedule(task(seconds, key="k"), task(seconds, key="k"))

    assert outcomes() == ["cancelled", "", "cancelled", ""]
    assert cancel_tasks(ADMIN, [("default", "k")]) == cancel_tasks(ADMIN, [("default", "k")]) == {}
    assert outcomes() == ["cancelled", "", "cancelled", "cancelled"]
    assert Run.objects.filter(state="waiting").count() == (seconds == 5)


def test_one_task_is_left_when_many_take_a_key_at_once():
    def take_key(_):
        schedule(task(key="k"))
        connection.close()

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(take_key, range(12)))

    assert sorted(outcomes()) == [""] + ["cancelled"] * 11


def test_a_task_that_has_started_is_neither_cancelled_nor_replaced():
    schedule(task(0, key="k"))
    [run] = take(node(), lane="call")

    refusals = cancel_tasks(ADMIN, [("default", "k"), ("default", "unknown")])
    schedule(task(key="k"))

    assert [type(refusal) for refusal in refusals.values()] == [Conflict, NotFound]
    assert Run.objects.filter(pk=run.pk, state="running", stop_request="").exists()
    assert outcomes() == ["", ""]


def waiting_for_a_retry():
    [first] = schedule(task(0, key="k", retries=1))
    end(take(node(), lane="call")[0], "failed")
    return first


def test_a_task_that_waits_for_its_retry_is_cancelled():
    waiting_for_a_retry()

    assert cancel_tasks(ADMIN, [("default", "k")]) == {}

    assert outcomes() == ["cancelled"]
    assert [run.state for run in Run.objects.order_by("attempt")] == ["failed", "cancelled"]


def test_a_retry_outlasts_a_replacement_and_can_still_be_cancelled_by_itself():
    first = waiting_for_a_retry()
    with pytest.raises(Conflict, match="already started"):
        replace_task(ADMIN, first, task())
    schedule(task(key="k"))
    assert outcomes() == ["", ""]

    cancel_each(ADMIN, [first])

    assert outcomes() == ["cancelled", ""]


def test_a_paused_group_holds_its_tasks_and_a_deleted_job_cancels_its_own():
    worker, job = node(), save()
    set_group_paused(ADMIN, "default", True)
    schedule(task(0), task(0, job="job"), task(job="job"))
    assert not take(worker, lane="call")

    delete_jobs(ADMIN, [job])
    set_group_paused(ADMIN, "default", False)

    assert len(take(worker, lane="call")) == 1
    assert outcomes() == ["", "cancelled", "cancelled"]


def test_an_operator_may_only_schedule_an_existing_job():
    save()
    operator, editor = (Actor("o", "tests", ((role, ""),)) for role in (Role.OPERATOR, Role.EDITOR))
    schedule_tasks(operator, [task(job="job")])

    for actor, spec in ((operator, task()), (editor, task(shell={"command": "true"}))):
        with pytest.raises(Forbidden):
            schedule_tasks(actor, [spec])
    with pytest.raises(Invalid, match=r"\[1\]\.job: there is no job default/jobb; did you mean"):
        schedule(task(), task(job="jobb"))
    assert Task.objects.count() == 1


def test_only_old_tasks_that_have_ended_and_have_no_run_left_are_pruned():
    year = 365 * 86400
    schedule(task(-year, key="kept by its run"), task(-year, key="gone"))
    for run in take(node(), lane="call"):
        end(run)
    Run.objects.filter(task__key="gone").delete()
    schedule(task(year, key="waiting"), task(year, key="far"))
    Task.objects.update(created_at=database_now() - timedelta(seconds=year))
    schedule(task(year, key="recent"))
    cancel_tasks(ADMIN, [("default", "far"), ("default", "recent")])

    list(tidy())

    assert {task.key for task in Task.objects.all()} == {"kept by its run", "waiting", "recent"}


def awaiting(job):
    run = start(job)
    return wait_for(Run.objects.filter(pk=run.pk, awaits_until__isnull=False).first, "it is open")


def test_an_open_run_holds_no_slot_survives_its_node_and_ends_with_its_result(nodes, target):
    first = nodes.start("a", "--calls", "1", env=QUICK)
    bean = {"url": target.url + "/", "bean": "sampleJobService", "method": "invoke"}
    before = database_now()
    job = save("bean", remote_method=bean, await_result=True)
    follower = save("next", {"after": "bean", "outcome": "failure"})
    run = awaiting(job)
    assert before <= run.awaits_until - timedelta(hours=1) <= database_now()
    assert ended(start(save("other", http=f"{target.url}/other"))).state == "succeeded"
    nodes.start("b", env=QUICK)
    first.kill()
    wait_for(Event.objects.filter(kind="died").exists, "it is declared dead")

    failed = report_result(ADMIN, run, False, "out of stock\nat line 3")

    assert (failed.state, failed.reason, failed.code) == ("failed", "out of stock", 200)
    assert failed.output == "ok\nout of stock\nat line 3"
    assert report_result(ADMIN, run, False, "again").reason == "out of stock"
    with pytest.raises(Conflict, match="has ended: failed"):
        report_result(ADMIN, run, True)
    assert len(history(follower)) == 1
    [call] = target.calls_to("/scheduler/invoke")
    task_id = str(run.slot)
    assert json.loads(call.body) == {
        "bean": "sampleJobService",
        "method": "invoke",
        "taskId": task_id,
    }
    assert (call.method, call.headers["content-type"]) == ("POST", "application/json")
    assert call.headers["x-task-id"] == call.headers["x-correlationid"] == task_id
    assert call.headers["x-agentname"] == "tickwell"


def test_a_result_may_come_before_the_reply_or_never(nodes, target):
    node = nodes.start("a")
    early = reaches(start(save("early", http=f"{target.url}/hold", await_result=True)), "running")
    report_result(ADMIN, early, True)
    target.release()
    silent = awaiting(save("silent", http=target.url, await_result=True, timeout="2s"))
    unwanted = awaiting(save("unwanted", http=target.url, await_result=True))
    cancel(ADMIN, [unwanted])

    assert (ended(silent).state, ended(silent).reason) == (
        "timed_out",
        "no result was reported in time",
    )
    assert node.stop() == 0
    assert (ended(early).state, ended(unwanted).state) == ("succeeded", "cancelled")
    with pytest.raises(Conflict, match="has ended: timed_out"):
        report_result(ADMIN, silent, True)
