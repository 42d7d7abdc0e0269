"""Nodes that get a new name at each deploy."""

import pytest

from cluster.models import Node
from cluster.monitoring.nodes import node_rows
from tests.cluster.attention.conftest import listed as needing_attention
from tests.cluster.pages.test_cluster import add_node, ago

MINUTE, HOUR = 60, 3600
pytestmark = pytest.mark.django_db


def ran(name, since, until=None, stopped=True, **more):
    """In seconds ago."""
    ending = {"silent_for": until, "ended_at": ago(until), "stopped": stopped} if until else {}
    node = add_node(name, leads=not until, **ending, **more)
    Node.objects.filter(pk=node.pk).update(started_at=ago(since))


def states():
    return {row["name"]: row["state"] for row in node_rows()}


def about_nodes():
    return [title for title in needing_attention() if "node" in title or "dead" in title]


def test_a_long_rollout_with_an_extra_node_throughout_leaves_only_the_live_ones():
    for n in range(50):  # Each runs for three minutes, and another starts every minute.
        ran(f"pod-{n}", since=(54 - n) * MINUTE, until=(51 - n) * MINUTE)
    ran("new-1", since=4 * MINUTE)
    ran("new-2", since=3 * MINUTE)

    assert states() == {"new-1": "alive", "new-2": "alive"}
    assert about_nodes() == []


def test_a_node_that_took_long_to_finish_its_runs_was_no_extra_node():
    ran("old", since=9 * HOUR, until=MINUTE, stopping_since=ago(HOUR))
    ran("new", since=HOUR + 5)

    assert states() == {"new": "alive"}
    assert about_nodes() == []


def test_only_as_many_are_listed_as_are_missing():
    ran("old-1", since=9 * HOUR, until=HOUR)
    ran("old-2", since=9 * HOUR, until=HOUR - 30)
    ran("new-1", since=HOUR + 5)

    assert states() == {"new-1": "alive", "old-2": "stopped"}
    assert about_nodes() == ["Only 1 of the usual 2 nodes is running"]


def test_a_node_is_not_replaced_by_one_that_it_outlived():
    ran("b", since=60, until=30)
    ran("a", since=40, until=35)
    ran("a", since=20)

    assert states() == {"a": "alive", "b": "stopped"}


@pytest.mark.parametrize(("died", "is_listed"), [(10 * MINUTE, True), (2 * HOUR, False)])
def test_a_dead_node_that_was_replaced_is_listed_for_an_hour(died, is_listed):
    ran("old", since=9 * HOUR, until=died, stopped=False)
    ran("new", since=died - MINUTE)

    assert ("old" in states()) == is_listed
    assert about_nodes() == ["old is dead"] * is_listed


def test_a_dead_node_is_not_replaced_by_another_ones_successor():
    ran("dead", since=9 * HOUR, until=3 * HOUR, stopped=False)
    ran("old", since=9 * HOUR, until=2 * HOUR)
    ran("new", since=2 * HOUR + 5)

    assert states() == {"dead": "dead", "new": "alive"}


def test_a_dead_node_is_not_replaced_by_a_restart_of_another_however_long_ago():
    ran("dead", since=99 * HOUR, until=50 * HOUR, stopped=False)
    ran("other", since=99 * HOUR, until=40 * HOUR)
    ran("other", since=40 * HOUR - 5)

    assert states() == {"dead": "dead", "other": "alive"}
