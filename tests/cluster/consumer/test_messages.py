import json
from datetime import timedelta

import psutil
import pytest

from cluster.consumer.models import BrokerLink, DeadLetter, Inbox, Receipt
from jobs.engine.sql import database_now
from jobs.models import Run, Task
from tests.cluster.consumer.conftest import order, reader
from tests.rig.jobs import ended, in_seconds, save, start
from tests.rig.processes import family_of
from tests.rig.waiting import wait_for

FUTURE, RESULT = "trendyol.scheduler.future.job", "trendyol.scheduledJob.result"


def outcomes():
    return list(Task.objects.order_by("pk").values_list("outcome", flat=True))


def handled(count):
    wait_for(lambda: Receipt.objects.count() >= count, f"{count} messages are handled")


def test_a_message_schedules_a_task_that_is_called_on_time(broker, pair, target):
    at, past = in_seconds(2), database_now() - timedelta(seconds=1)
    broker.send(
        "schedule",
        order(url=f"{target.url}/due", at=at),
        order(url=f"{target.url}/unscheduled", at=at, key="a/b"),
        order(-5, f"{target.url}/expired", expires_at=past),
    )
    broker.send("unschedule", {"key": "a/b"})

    wait_for(lambda: outcomes() == ["succeeded", "cancelled", "expired"], "all have ended")

    [call] = target.calls
    assert call.path == "/due"
    assert call.at >= call.slot == at.timestamp()
    assert Run.objects.get(state="succeeded").cause == "task"
    assert set(BrokerLink.objects.values_list("address", "error")) == {
        (f"127.0.0.1:{broker.server.port}", "")
    }
    assert [node.stop() for node in pair] == [0, 0]


def test_an_unschedule_wins_over_the_schedule_before_it_and_not_the_one_after(broker, pair):
    for number in range(300):
        broker.write(f"{broker.queue}.schedule", order(key=f"k{number}"))
        broker.write(f"{broker.queue}.unschedule", {"key": f"k{number}"})
        if number % 100 == 0:
            broker.write(f"{broker.queue}.schedule", order(key=f"k{number}"))
    broker.send("schedule")

    handled(603)

    assert sorted(Task.objects.filter(outcome="").values_list("key", flat=True)) == [
        "k0",
        "k100",
        "k200",
    ]
    assert Task.objects.filter(outcome="cancelled").count() == 300
    assert not DeadLetter.objects.exists()


def test_bad_messages_are_dead_lettered_with_their_cause_and_block_nothing(broker, pair):
    at = order()["at"]
    bad = {
        b"\xff{": "can't be read as JSON",
        b"[]": "must be a JSON object",
        b" " * (1 << 20) + b"{}": "larger than 1 MB",
        b'{"key": "\\u0000"}': "key: holds a NUL",
        json.dumps(order(att=1)).encode(): "att: unknown key; did you mean 'at'",
        json.dumps({"at": at, "job": "nope"}).encode(): "job: there is no job default/nope",
        json.dumps({"at": at, "shell": {"command": "true"}}).encode(): "needs the admin role",
        json.dumps(order(url="http://127.0.0.1:1/${{ secrets.A }}")).encode(): "the admin role",
    }
    for body in bad:
        broker.write(f"{broker.queue}.schedule", order())
        broker.write(f"{broker.queue}.schedule", body, message_id=b"\xff\0")
    broker.write("", order(), key=broker.queue)
    broker.send("unschedule", {"key": "unknown"})
    broker.send("schedule", order(), correlation_id=b"\xfe")
    causes = [*bad.values(), "publish it to one of", "has no task with the key 'unknown'"]
    dead = f"{broker.queue}.dead-letter"

    wait_for(Inbox.objects.filter(dead=len(causes)).exists, "they are dead-lettered")

    assert outcomes() == [""] * (len(bad) + 1)
    for letter, cause in zip(DeadLetter.objects.order_by("pk"), causes, strict=True):
        assert cause in letter.cause
    assert set(bad) < {body for _, body in broker.take(dead)}


def test_an_id_counts_once_even_after_pruning_and_a_refused_one_may_come_again(broker, pair):
    body, later = order(), {"at": order()["at"], "job": "job"}
    broker.send("schedule", body, body, later, message_id="one")
    handled(3)
    assert Task.objects.all().delete()[0] == 1
    save()

    broker.send("schedule", body, later, message_id="one")

    handled(5)
    assert [task.job.name for task in Task.objects.all()] == ["job"]


def test_exchanges_can_be_named_and_may_already_exist(broker, nodes):
    name = f"{broker.queue}-scheduleDeployment"
    broker.listen(name)
    nodes.start("a", "--role", "scheduler", env={"TICKWELL_AMQP_SCHEDULE": name})
    reader(broker, nodes)

    broker.write(name, order(), key="any.key")
    broker.publish(name)

    wait_for(Task.objects.exists, "it is scheduled")


@pytest.fixture
def trendyol(broker, nodes, target):
    for queue in (FUTURE, RESULT):
        broker.channel.queue_delete(queue)
    env = {"TICKWELL_TRENDYOL": "1", "TICKWELL_TRENDYOL_APPLICATIONS": f"orders={target.url}/"}
    nodes.start_all("a", "b", env=env)
    wait_for(lambda: Inbox.objects.count() == 3, "the queues are read")


def future_job(kind, at, path, **fields):
    job = {"name": "expire", "application": "orders", "method": "POST", "path": path}
    return {"futureJobSchedulingType": kind, "startDate": at, **job, **fields}


def test_single_replaces_and_multiple_adds(broker, trendyol, target):
    at = in_seconds(2)
    millis, payload = int(at.timestamp() * 1000), '{"text": "${{ secrets.A }} ü"}'
    twin = future_job("MULTIPLE", millis, "/multiple")
    broker.publish(
        FUTURE,
        future_job("SINGLE", millis + 3_600_000, "/single", payload=payload),
        future_job("SINGLE", at.isoformat(), "/single", payload=payload, unknown=None),
        future_job("SINGLE", millis, "/single", payload="other"),
        twin,
        twin,
        future_job("MULTIPLE", millis - 9000, "/late", expireDate=millis - 8000),
        headers={"x-correlationId": "c-1"},
    )

    expected = ["cancelled", *["succeeded"] * 4, "expired"]
    wait_for(lambda: outcomes() == expected, "all have ended")

    assert sorted(call.body.decode() for call in target.calls_to("/single")) == ["other", payload]
    assert len(target.calls_to("/multiple")) == 2
    for call in target.calls:
        assert (call.method, call.slot) == ("POST", at.timestamp())
        assert (call.headers["x-correlationid"], call.headers["x-agentname"]) == ("c-1", "tickwell")


def test_a_result_message_closes_a_bean_call(broker, trendyol, target):
    bean = {"url": target.url, "bean": "sampleJobService", "method": "invoke"}
    job = save("bean", remote_method=bean, await_result=True, overlap="allow")
    theirs, ours = start(job), start(job)
    wait_for(lambda: len(target.calls) == 2, "the beans are called")
    assert {json.loads(c.body)["taskId"] for c in target.calls} == {
        str(theirs.slot),
        str(ours.slot),
    }

    result = {"taskId": theirs.slot, "success": True, "message": None}
    broker.publish(RESULT, result, result, result | {"success": False})
    broker.send("result", {"run": ours.slot, "success": False, "message": "out of stock"})

    assert ended(theirs).state == "succeeded"
    assert (ended(ours).state, ended(ours).reason) == ("failed", "out of stock")
    wait_for(lambda: broker.count(f"{RESULT}.dead-letter"), "the contradiction is refused")
    assert "has ended: succeeded" in DeadLetter.objects.get().cause


def test_the_broker_of_these_tests_listens_only_on_loopback(broker):
    family = family_of(broker.server.epmd.pid) + family_of(broker.server.process.pid)
    pids = {member.pid for member in family}
    sockets = [one for one in psutil.net_connections() if one.pid in pids]
    listening = [one.laddr for one in sockets if one.status == psutil.CONN_LISTEN]

    assert {address.ip for address in listening} <= {"127.0.0.1", "::1"}
    assert len({address.port for address in listening}) == 3
