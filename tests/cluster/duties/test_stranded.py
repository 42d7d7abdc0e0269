"""A `same_node` follower whose node has gone."""

import pytest
from django.db.models.functions import Now

from cluster.duties.notifier import watch
from cluster.models import Node
from cluster.operations import dismiss
from jobs.engine.sql import database_now
from jobs.models import Run
from jobs.queries.waiting import explain
from tests.cluster.runner.test_bad_rows import locked
from tests.rig.alerts import raised, rule
from tests.rig.engine import end, go_back, lead, node, take
from tests.rig.jobs import ADMIN, save, start

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(params=["follower", "retry"])
def stranded(request):
    gone = node("gone")
    save("parent")
    save("job", {"after": "parent", "same_node": True}, retries=1, retry_delay="1s")
    follow(gone)
    if request.param == "retry":
        end(take(gone)[0], "failed")
    Node.objects.update(ended_at=Now(), stopped=True)
    node("other")
    go_back(seconds=5)
    lead()
    return Run.objects.get(state="waiting")


def follow(worker):
    start(save("parent"))
    end(take(worker)[0])


def test_it_blocks_nothing_and_names_its_node(stranded):
    other = Node.objects.get(name="other")

    follow(other)
    [later] = take(other)
    end(later)
    manual = start(stranded.job)

    assert take(other) == [manual]
    assert later.job == stranded.job
    assert "it needs gone" in explain([stranded], database_now())[0][1]


def test_it_goes_first_if_its_node_returns_within_a_day(stranded):
    go_back(hours=23)
    lead()
    start(stranded.job)
    back = node("gone")

    lead()
    go_back(hours=2)
    lead()

    assert take(back) == [stranded]


@pytest.mark.parametrize("is_dismissed", [False, True])
def test_it_is_missed_after_a_day_or_once_its_node_is_dismissed(stranded, is_dismissed):
    rule(when="missed")
    if is_dismissed:
        dismiss(ADMIN, "gone")
    else:
        go_back(hours=24)

    lead()
    watch()

    stranded.refresh_from_db()
    assert stranded.state == "missed"
    assert "gone" in stranded.reason
    assert raised() == [("missed", "default/job", 1)]


def test_a_lock_on_its_job_puts_off_only_its_own_end(stranded):
    go_back(hours=24)

    with locked("jobs_job", stranded.job_id):
        lead()
    lead()

    assert Run.objects.get(pk=stranded.pk).state == "missed"


def test_the_day_counts_from_when_its_node_was_found_to_be_away():
    gone = node("gone")
    save("parent")
    save("job", {"after": "parent", "same_node": True})
    follow(gone)
    Node.objects.update(ended_at=Now())
    go_back(days=3)  # The whole cluster was down.

    lead()
    lead()

    assert Run.objects.filter(state="waiting").exists()
