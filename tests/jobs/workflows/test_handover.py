"""The next step may start on the node that records the last, and is watched as any run is."""

import math

import pytest

from cluster.models import Node
from cluster.runner.postgres.claims import read_agenda
from cluster.runner.postgres.results import record
from jobs.engine.results import Result
from jobs.engine.sql import database_now
from jobs.engine.workflows.handover import Offer
from jobs.models import Run, State
from jobs.operations.pools import save_pools
from jobs.operations.secrets import set_secret
from tests.jobs.workflows.driving import begin, opened, step
from tests.rig.jobs import ADMIN, start

WITH_SECRET = {"command": "true", "env": {"KEY": "${{ secrets.KEY }}"}}


def handed_after(run, by):
    offer = Offer({"process": 1}, by.pk, by.name)
    record([Result(run.pk, run.owner, State.SUCCEEDED, database_now())], offer)
    return offer.taken


def test_one_that_any_node_could_run_is_started_there_and_the_rest_wait(a):
    run = opened(a, step("one"), step("two"), step("three", needs="one"))

    [handed] = handed_after(begin(a)[0], a)

    two = Run.objects.get(pk=handed.id)
    assert (two.step, two.state, two.node, two.reservation) == ("two", "running", "a", None)
    assert (handed.slot, handed.scheduled_for) == (str(two.slot), run.scheduled_for.timestamp())
    assert [each.step for each in begin(a)] == ["three"]


@pytest.mark.parametrize(
    "settings",
    [
        {"pool": "db"},
        {"labels": "web"},
        {"nodes": "b"},
        {"shell": WITH_SECRET},
        {"http": "http://h/"},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_one_with_a_limit_a_credential_or_no_room_is_not(a, settings):
    save_pools(ADMIN, {"db": 1}), set_secret(ADMIN, "KEY", "a long secret")
    run = opened(a, step("one"), step("two", **settings))

    assert handed_after(begin(a)[0], a) == []
    assert run.children.get(step="two").state == "waiting"


def test_a_draining_node_is_handed_nothing(a):
    opened(a, step("one"), step("two"))
    [one] = begin(a)
    Node.objects.update(draining=True)

    assert handed_after(one, a) == []


@pytest.mark.parametrize("overlap", ["queue", "allow"])
def test_a_node_knows_when_its_step_would_be_in_the_next_runs_way(a, overlap):
    run = opened(a, step("one"), step("other", needs=[], labels="web"), overlap=overlap)
    [one] = begin(a)
    assert read_agenda(a).owned[one.pk].rival_at == math.inf

    due = start(run.job).due_at.timestamp() if overlap == "queue" else math.inf

    assert read_agenda(a).owned[one.pk].rival_at == pytest.approx(due, abs=1e-3)
