from datetime import timedelta

import pytest

from cluster.consumer.models import Inbox
from jobs.engine.sql import database_now
from tests.rig.waiting import wait_for


def order(seconds=3600, url="http://127.0.0.1:1", **fields):
    at = database_now() + timedelta(seconds=seconds)
    return {"at": at.isoformat(), "http": {"url": url}, **fields}


def reader(broker, nodes, other_than=None):
    inbox = Inbox.objects.filter(queue=broker.queue).exclude(reader=other_than and other_than.name)
    name = wait_for(inbox.first, "a node reads the queue", 60).reader
    return [node for node in nodes.started if node.name == name][-1]


@pytest.fixture
def pair(broker, nodes):
    """Two nodes, one of which reads the queue."""
    started = nodes.start_all("a", "b")
    reader(broker, nodes)
    return started
