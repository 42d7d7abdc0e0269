"""The next step may start on the node that records the last, and is watched as any run is."""

import math

import pytest
from django.db import OperationalError, connection
from django.db.models.functions import Now
from django.test.utils import CaptureQueriesContext

from cluster.database.statements import in_one_trip
from cluster.duties import reaper
from cluster.models import Node
from cluster.runner.postgres.agenda import read_agenda
from cluster.runner.postgres.results import record
from cluster.runner.postgres.store import PostgresStore
from jobs.engine.results import Result
from jobs.engine.sql import database_now
from jobs.engine.workflows.handover import Offer
from jobs.models import Run, State
from jobs.models.values import Values
from jobs.operations.pools import save_pools
from jobs.operations.running import cancel
from jobs.operations.secrets import set_secret
from tests.jobs.workflows.driving import begin, fate, inputs, opened, states, step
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


class Recording:
    """A node's real store, which is told of each step's success as soon as it is handed over."""

    def __init__(self, by, run):
        self.by, self.store, self.run = by, PostgresStore(by), run

    def succeed(self, **outputs):
        """Gives how many round trips it took."""
        packed, self.offer = Values(outputs).packed() if outputs else None, Offer({"process": 1})
        result = Result(self.run.id, self.by.pk, State.SUCCEEDED, database_now(), outputs=packed)
        with CaptureQueriesContext(connection) as queries:
            self.store._record([result], self.offer)
        self.run = self.offer.taken[0] if self.offer.taken else None
        return len(queries)


@pytest.fixture
def chain(a):
    wants = {"command": "true", "env": {"N": "${{ steps.two.n }}"}}
    steps = step("one"), step("two"), step("three", shell=wants), step("four")
    run = opened(a, *steps, step("tidy", when="always"), recover=True)
    recording = Recording(a, begin(a)[0])
    recording.succeed()
    return run, recording


def test_steps_in_a_row_take_one_round_trip_each_and_leave_the_same_history(chain):
    run, recording = chain

    assert recording.succeed(n=5) == 1
    assert inputs(Run(pk=recording.run.id)) == {"steps": {"two": {"n": 5}}}
    assert [recording.succeed(), recording.succeed()] == [1, 1]
    recording.succeed()

    assert fate(run) == ("succeeded", "")
    assert Values.unpacked(Run.objects.get(pk=run.pk).outputs).values == {"n": 5}
    assert list(run.children.order_by("pk").values_list("step", "state", "node")) == [
        (name, "succeeded", "a") for name in ("one", "two", "three", "four", "tidy")
    ]


def test_a_cancel_since_the_last_step_is_seen(chain):
    run, recording = chain
    cancel(ADMIN, [run])

    recording.succeed(n=5)

    assert Run.objects.get(pk=recording.run.id).step == "tidy"
    assert len(recording.offer.taken) == 1
    assert states(run)["three"] == "skipped"


@pytest.mark.parametrize("fate_of_node", ["draining", "dead"])
def test_a_node_that_has_since_been_drained_or_declared_dead_starts_no_next_step(
    chain, fate_of_node
):
    run, recording = chain
    Node.objects.update(**{"draining": True} if fate_of_node == "draining" else {"ended_at": Now()})
    reaper.reap_orphans()

    recording.succeed(n=5)

    assert recording.run is None
    assert list(run.children.order_by("pk").values_list("step", "state")) == [
        ("one", "succeeded"),
        ("two", "succeeded"),
        ("three", "waiting"),
    ]


def test_the_next_step_is_known_even_if_the_reply_is_lost(chain, monkeypatch):
    run, recording = chain

    def lose_reply(*statements):
        in_one_trip(*statements)
        raise OperationalError

    monkeypatch.setattr("cluster.runner.postgres.next_step.in_one_trip", lose_reply)
    with pytest.raises(OperationalError):
        recording.succeed(n=5)

    assert [each.id for each in recording.offer.taken] == [run.children.get(step="three").pk]
