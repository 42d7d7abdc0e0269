"""For tests whose cluster lives in a database other than the test run's."""

import subprocess
from collections import Counter
from contextlib import closing, contextmanager, suppress

from django.db import OperationalError, connections
from django.db.utils import ConnectionHandler

from cluster.database.url import database_settings
from tests.rig.nodes import Nodes
from tests.rig.processes import TICKWELL
from tests.rig.waiting import wait_for


@contextmanager
def models_in(url):
    usual = connections["default"]
    with closing(ConnectionHandler({"default": database_settings(url)})["default"]) as other:
        connections["default"] = other
        other.limit_waits(10)
        try:
            yield
        finally:
            connections["default"] = usual


@contextmanager
def two_nodes(env, folder):
    subprocess.run([TICKWELL, "migrate", "-v0"], env=env, check=True)
    with closing(Nodes(env, folder)) as nodes:
        nodes.start_all("one", "two")
        yield nodes


def eventually(condition, what, seconds=20):
    """As `wait_for`, through a change of server."""

    def tried():
        with suppress(OperationalError):
            return condition()
        return None

    return wait_for(tried, what, seconds)


def first_call_after(instant, target, seconds=20):
    def later():
        return [call for call in target.calls_to("/") if call.slot > instant]

    return wait_for(later, "a later slot fires", seconds)[0]


def doubled(target):
    starts = Counter(call.headers["idempotency-key"] for call in target.calls_to("/"))
    return [slot for slot, times in starts.items() if times > 1]
