import signal

import pytest
from django.db import connection, transaction

from cluster.consumer.models import BrokerLink, Inbox
from jobs.models import Task
from jobs.operations.tasks import KEY_LOCKS
from tests.cluster.consumer.conftest import order, reader
from tests.rig.jobs import ended, outcome, save, start
from tests.rig.nodes import QUICK
from tests.rig.proxy import Proxy
from tests.rig.waiting import wait_for

ACK, COMMIT = b"\x00\x3c\x00\x50", b"\x00\x5a\x00\x14"  # AMQP's basic.ack and tx.commit.


def drained(broker):
    """The queue is in order, so all before this message have been dealt with."""
    broker.send("schedule", order(key="last", group="last"))
    wait_for(Task.objects.filter(group="last").exists, "the last message is taken", 90)
    return Task.objects.exclude(group="last")


def passes(count):
    wait_for(lambda: Task.objects.count() >= count, f"there are {count} tasks", 60)


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL], ids=["restart", "crash"])
def test_each_of_5000_messages_is_one_task_through_a_restart_and_a_kill(
    broker, nodes, target, stop
):
    nodes.start_all("a", "b", env=QUICK)
    first, body = reader(broker, nodes), order()
    for number in range(5000):
        identity = {"message_id": f"m{number}"} if number % 2 else {}
        broker.write(f"{broker.queue}.schedule", body | {"name": str(number)}, **identity)
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("LOCK TABLE jobs_task IN SHARE MODE")  # None is taken until all are sent.
        broker.send("schedule")
    passes(300)
    first.kill()
    at_the_kill = Task.objects.count()
    passes(at_the_kill + 600)
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("LOCK TABLE jobs_task IN SHARE MODE")
        assert Task.objects.count() < 5000
        broker.server.stop(stop)

    wait_for(BrokerLink.objects.exclude(error="").exists, "the broker is missed")
    assert outcome(http=target.url).state == "succeeded"
    nodes.start("c")
    broker.server.start()
    broker.reconnect()

    names = drained(broker).values_list("name", flat=True)
    assert sorted(map(int, names)) == list(range(5000))
    assert broker.server.password not in "".join(node.log for node in nodes.started)


@pytest.mark.parametrize(
    ("marker", "then"), [(ACK, "cut"), (COMMIT, "lose_reply")], ids=["before", "after"]
)
def test_identical_messages_count_once_each_if_the_link_breaks_around_an_acknowledgement(
    broker, nodes, marker, then
):
    proxy = Proxy(broker.server.port)
    url = broker.server.url.replace(f":{broker.server.port}", f":{proxy.port}")
    nodes.start("a", env={"TICKWELL_AMQP_URL": url})
    reader(broker, nodes)
    wait_for(BrokerLink.objects.exists, "it has settled in")
    sprung = proxy.on(marker, then=then)

    broker.send("schedule", *[order()] * 400)

    assert drained(broker).count() == 400
    assert sprung.is_set()
    proxy.close()


def test_a_commit_whose_reply_is_lost_is_not_repeated_and_an_outage_loses_nothing(
    broker, nodes, proxy
):
    nodes.start("a", env=proxy.env)
    reader(broker, nodes)
    sprung = proxy.on(b"INSERT INTO cluster_receipt", b"COMMIT", then="lose_reply")
    broker.send("schedule", order(key="k"), *[order()] * 100)
    broker.send("unschedule", {"key": "k"})
    assert sprung.wait(20)
    proxy.refuse()
    broker.send("schedule", order())
    wait_for(
        lambda: not broker.channel.queue_declare(broker.queue, True).method.consumer_count,
        "it lets go",
    )

    proxy.restore()

    assert sorted(drained(broker).values_list("outcome", flat=True)) == [""] * 101 + ["cancelled"]


def test_a_frozen_reader_that_wakes_cannot_undo_an_unschedule(broker, nodes):
    nodes.start_all("a", "b", env={"TICKWELL_AMQP_URL": f"{broker.server.url}?heartbeat=2"})
    frozen = reader(broker, nodes)
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(%s, hashtext('default'))", [KEY_LOCKS])
        broker.send("schedule", order(key="k"))
        wait_for(lambda: cursor.execute("SELECT FROM pg_locks WHERE NOT granted").rowcount, "held")
        frozen.signal_family(signal.SIGSTOP)
    broker.send("unschedule", {"key": "k"})
    wait_for(Task.objects.filter(outcome="cancelled").exists, "the other takes over", 60)

    frozen.signal_family(signal.SIGCONT)

    wait_for(lambda: "can't take messages" in frozen.log or "can't use" in frozen.log, "it wakes")
    assert [task.outcome for task in drained(broker)] == ["cancelled"]


def test_another_node_reads_soon_after_the_reader_freezes(broker, nodes):
    nodes.start_all("a", "b", env=QUICK)
    wait_for(lambda: BrokerLink.objects.filter(error="").count() == 2, "both are connected")
    drained(broker)
    reader(broker, nodes).signal_family(signal.SIGSTOP)

    broker.send("schedule", order(key="k"))

    # With a heartbeat of 10 s, the broker would wait for at least 20.
    wait_for(Task.objects.filter(key="k").exists, "the other takes over", 15)


@pytest.mark.slow
def test_a_broker_that_is_short_of_memory_still_has_its_queue_read(broker, nodes):
    node = nodes.start("a")
    reader(broker, nodes)
    node.stop()
    broker.send("schedule", *[order()] * 1500)
    broker.server.stop()
    try:
        broker.server.start("vm_memory_high_watermark.absolute = 1000")
        node = nodes.start("b")

        passes(1500)

        assert "memory or disk alarm" in node.log
        job = save(message={"routing_key": broker.queue, "type": "T"}, timeout="2s")
        first, second = (ended(start(job)) for _ in range(2))
        assert first.state == "timed_out"
        assert second.reason == "the broker takes no messages: low on memory"
    finally:
        broker.server.stop(signal.SIGKILL)


def test_a_consumer_that_dies_is_started_again(broker, nodes):
    node = nodes.start("a", "--role", "scheduler")
    reader(broker, nodes)
    consumer = node.part("consumer")

    consumer.kill()

    assert not drained(broker).exists()
    assert Inbox.objects.get().reader == "a"
    assert node.stop() == 0


def test_a_wrong_password_is_reported_without_it_and_stops_no_job(broker, nodes, target):
    url = broker.server.url.replace(broker.server.password, "wrong-horse")
    node = nodes.start("a", env={"TICKWELL_AMQP_URL": url})

    link = wait_for(BrokerLink.objects.first, "it reports")

    assert "ACCESS_REFUSED" in link.error
    assert "wrong-horse" not in link.error + link.address + node.log
    assert outcome(http=target.url).state == "succeeded"
