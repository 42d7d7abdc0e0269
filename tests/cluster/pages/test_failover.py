import pytest

from cluster.duties import reaper
from cluster.models import Event, Node
from cluster.operations import dismiss
from cluster.pages import failover
from jobs.models import Role, Run
from tests.cluster.pages.test_cluster import add_node, ago
from tests.jobs.pages.conftest import ROOT, add_job, add_run, signed_in

pytestmark = pytest.mark.django_db


def dies(name, silent_for, runs=0):
    node = add_node(name, silent_for=silent_for)
    for number in range(runs):
        add_run(add_job(f"{name}-{number}"), "running", 600, owner=node.pk, node=name)
    reaper.declare_dead([node.pk])
    reaper.reap_orphans()
    return node


def steps(*role):
    return [step.title for step in signed_in(*role).get("/cluster/").context["failover"]]


def rejoins(node):
    Node.objects.filter(pk=node.pk).update(ended_at=None, expires_at=ago(-600))
    Event.record(Event.Kind.REJOINED, node.name, "is back")


@pytest.mark.parametrize("then", [rejoins, lambda node: dismiss(ROOT, node.name)])
def test_the_last_failover_stays_the_last_whatever_becomes_of_its_node(then):
    dies("older", 300, runs=1)
    then(dies("b", 30, runs=2))
    assert steps()[:3] == ["b went silent", "b was declared dead", "2 runs lost"]


def test_a_node_that_took_the_lead_after_its_last_heartbeat_was_the_leader():
    dies("b", 30)
    Event.objects.create(kind=Event.Kind.TOOK_LEAD, node="b", at=ago(29))
    Event.objects.create(kind=Event.Kind.TOOK_LEAD, node="c", at=ago(20))
    assert steps()[:2] == ["b went silent", "c took the lead"]


def test_runs_that_a_node_took_back_were_not_lost():
    rejoins(dies("b", 30, runs=1))
    Run.objects.update(state="running", finished_at=None)
    assert steps()[2:] == ["No run was lost", "b came back"]


def test_it_claims_nothing_of_runs_that_the_user_can_not_see_or_that_are_gone():
    dies("b", 30, runs=1)
    assert steps(Role.VIEWER, "other")[-1] == "No run of your groups was lost"
    assert steps(Role.VIEWER, "default")[-1] == "1 run of your groups lost"
    Run.objects.all().delete()
    assert steps()[-1] == "b lost 1 run"


def test_it_says_when_it_has_stopped_counting(monkeypatch):
    monkeypatch.setattr(failover, "MOST_LOST_RUNS", 2)
    dies("b", 30, runs=3)
    assert steps()[-1] == "2+ runs lost"
