"""New queues are classic, and those that 0.1.0 left to the broker's default type go on working."""

import signal
from contextlib import closing, contextmanager

import pytest
from django.db import connection
from pika.exceptions import ChannelClosedByBroker

from cluster.consumer.models import BrokerLink, Inbox
from jobs.models import Task
from tests.cluster.consumer.conftest import order, reader
from tests.cluster.consumer.test_failures import drained
from tests.rig.broker import Broker, RabbitMQ
from tests.rig.proxy import Proxy
from tests.rig.waiting import wait_for

QUORUM = {"x-queue-type": "quorum"}


def queues_of(broker):
    queue, dead = broker.queue, f"{broker.queue}.dead-letter"
    route = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead}
    return {queue: route, dead: {}, f"{queue}.bookmark": {"x-max-length": 1}}


def declare(broker, kind):
    for queue, arguments in queues_of(broker).items():
        broker.channel.queue_declare(queue, durable=True, arguments=arguments | kind)


@pytest.fixture(params=[{}, QUORUM], ids=["untyped", "quorum"])
def old_queues(request, broker):
    declare(broker, request.param)


@pytest.fixture
def quorum_queues(broker):
    """As they came out under `default_queue_type = quorum`, which RabbitMQ 3.10 does not have."""
    declare(broker, QUORUM)


def consumers(broker):
    return broker.channel.queue_declare(broker.queue, passive=True).method.consumer_count


def schedule_and_unschedule(broker, count):
    for number in range(count):
        broker.write(f"{broker.queue}.schedule", order(key=f"k{number}"))
    broker.send("unschedule", *({"key": f"k{number}"} for number in range(count)))


def test_new_queues_are_classic_whatever_the_default_is(rabbitmq, nodes):
    rabbitmq.start()
    setting = "default_queue_type = quorum" if rabbitmq.major_version >= 4 else ""
    # A virtual host keeps the default that it was made with, so this takes a new server.
    with RabbitMQ(setting) as server, closing(Broker(server)) as broker:
        node = nodes.start("a", env=broker.env)
        reader(broker, nodes)

        assert not drained(broker).exists()
        assert "can't use" not in node.log
        for queue, arguments in queues_of(broker).items():
            with pytest.raises(ChannelClosedByBroker, match="inequivalent arg 'x-queue-type'"):
                broker.connection.channel().queue_declare(
                    queue, durable=True, arguments=arguments | QUORUM
                )


def test_old_queues_have_one_reader_when_all_nodes_connect_at_once(broker, old_queues, nodes):
    with closing(Proxy(broker.server.port)) as proxy:
        url = broker.server.url.replace(f":{broker.server.port}", f":{proxy.port}")
        nodes.start_all("a", "b", "c", env={"TICKWELL_AMQP_URL": url})
        wait_for(lambda: BrokerLink.objects.filter(error="").count() == 3, "all are connected")
        proxy.refuse()
        wait_for(lambda: not BrokerLink.objects.filter(error=""), "all are cut off")
        schedule_and_unschedule(broker, 700)
        proxy.delay = 0.3  # Each sees no consumer, before any has become one.
        proxy.restore()
        wait_for(lambda: BrokerLink.objects.filter(error="").count() == 3, "all are back", 60)
        proxy.delay = 0

        assert set(drained(broker).values_list("outcome", flat=True)) == {"cancelled"}
        assert (Task.objects.count(), consumers(broker)) == (701, 1)
    assert broker.count(f"{broker.queue}.dead-letter") == 0
    assert "taken over" not in "".join(node.log for node in nodes.started)


def test_a_quorum_queue_keeps_its_order_when_its_reader_freezes(broker, quorum_queues, nodes):
    nodes.start_all("a", "b")
    reader(broker, nodes).signal_family(signal.SIGSTOP)

    schedule_and_unschedule(broker, 700)

    assert list(drained(broker).values_list("outcome", flat=True)) == ["cancelled"] * 700


@contextmanager
def no_room_for_tasks():
    with connection.cursor() as cursor:
        cursor.execute("""
            CREATE SEQUENCE tries;
            CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$
                BEGIN PERFORM nextval('tries'); RAISE disk_full; END $$;
            CREATE TRIGGER no_room BEFORE INSERT ON jobs_task EXECUTE FUNCTION no_room()""")
        try:
            yield lambda: cursor.execute("SELECT last_value FROM tries").fetchone()[0]
        finally:
            cursor.execute("DROP FUNCTION no_room CASCADE; DROP SEQUENCE tries")


def test_a_full_database_uses_up_none_of_a_messages_deliveries(broker, quorum_queues, nodes):
    node = nodes.start("a")
    reader(broker, nodes)
    batch = Inbox.objects.get().batch
    with no_room_for_tasks() as tries:
        broker.send("schedule", order())
        wait_for(lambda: tries() > 22, "it has tried more often than RabbitMQ 4 would deliver", 40)
        assert Inbox.objects.get().batch == batch  # Each new reader takes a number.

    assert drained(broker).count() == 1
    assert "can't take messages: disk_full" in node.log


def test_a_queue_that_would_drop_refused_messages_is_not_read(broker, nodes):
    broker.channel.queue_declare(broker.queue, durable=True)
    nodes.start("a")
    assert "x-dead-letter" in wait_for(BrokerLink.objects.first, "it reports").error
