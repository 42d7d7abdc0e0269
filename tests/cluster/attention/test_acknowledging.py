import json
from datetime import timedelta

import pytest
from django.core.management import call_command

from cluster.attention import jobs as job_checks
from cluster.attention.acknowledging import acknowledge, forget_ended
from cluster.models import Acknowledgement
from cluster.operations import set_draining
from jobs.engine.sql import database_now
from jobs.exceptions import Conflict
from jobs.models import AuditEntry, Job, Role
from jobs.operations.pausing import set_group_paused
from tests.cluster.attention.conftest import listed, task_ends
from tests.cluster.pages.test_cluster import add_node
from tests.jobs.pages.conftest import add_run, signed_in
from tests.rig.alerts import run_to
from tests.rig.api import Caller
from tests.rig.jobs import ADMIN, save, save_all, spec
from tests.rig.waiting import wait_for

KEY = "failing:billing/job"


def acknowledge_all(seen_at=None):
    acknowledge(ADMIN, [row["key"] for row in listed().values()], seen_at)


@pytest.fixture
def failing(node):
    job = save(group="billing")
    run_to(job, "failed", node)
    return job


@pytest.mark.parametrize("through", ["browser", "API", "command line"])
def test_each_interface_lists_acknowledges_once_and_takes_it_back(failing, through, capsys):
    browser, api = signed_in(Role.OPERATOR, "billing"), Caller("operator", "billing")

    def send(verb):
        if through == "browser":
            assert browser.post(f"/attention/{verb}/", {"keys": KEY}).status_code == 302
        elif through == "API":
            assert api.post(f"attention/{verb}", {"keys": [KEY]}).status_code in (200, 204)
        else:
            call_command("acknowledge", KEY, undo=verb == "unacknowledge")

    send("acknowledge"), send("acknowledge")

    [entry] = AuditEntry.objects.filter(verb="acknowledged")
    assert (entry.job, entry.interface) == (failing, through)
    assert entry.subject == "“billing/job failed its last run”"
    capsys.readouterr()
    call_command("attention", json=True)
    [row] = json.loads(capsys.readouterr().out)
    assert (row["key"], row["acknowledged_by"]) == (KEY, entry.actor)
    assert api.every("attention") == [row]
    text = browser.get("/").text
    assert "Nothing new needs attention" in text
    assert "All is well" not in text
    send("unacknowledge")
    assert len(listed()) == 1


def test_a_failing_job_stays_acknowledged_until_it_has_recovered_and_fails_again(node, failing):
    acknowledge_all()
    run_to(failing, "failed", node)
    forget_ended()
    assert listed() == {}
    run_to(failing, "succeeded", node)
    run_to(failing, "failed", node)
    assert list(listed()) == ["billing/job failed its last run"]


def test_acknowledged_tasks_are_gone_and_a_later_failure_is_new_whatever_its_date(node):
    task_ends(node, "failed"), task_ends(node, "failed")
    acknowledge_all()
    forget_ended()
    assert "All is well" in signed_in().get("/").text
    task_ends(node, "failed", name="old", at=database_now() - timedelta(days=400))
    assert list(listed()) == ["The task billing/old failed"]


def test_only_what_was_seen_is_acknowledged(node, failing):
    task_ends(node, "failed", name="seen")
    seen_at = database_now()
    task_ends(node, "failed", name="unseen")
    run_to(failing, "succeeded", node), run_to(failing, "failed", node)
    with pytest.raises(Conflict, match="happened again"):
        acknowledge(ADMIN, [KEY], seen_at)
    acknowledge_all(seen_at)
    assert set(listed()) == {"The task billing/unseen failed", "billing/job failed its last run"}


@pytest.mark.parametrize(
    "switch",
    [lambda on: set_draining(ADMIN, "b", on), lambda on: set_group_paused(ADMIN, "billing", on)],
)
def test_a_drain_or_a_pause_that_is_made_again_is_new_at_once(node, switch):
    add_node("b")
    switch(True)
    acknowledge_all()
    assert listed() == {}
    switch(False), switch(True)
    assert len(listed()) == 1


def test_trouble_with_no_known_start_comes_back_after_the_leader_has_seen_it_end(node, strain):
    strain("It is slow to answer.")
    acknowledge_all()
    forget_ended()
    assert listed() == {}
    strain("It is running out of connections.")
    assert len(listed()) == 1
    forget_ended()
    strain("It is slow to answer.")
    assert len(listed()) == 1


@pytest.mark.slow
def test_a_real_leader_forgets_what_has_ended(nodes):
    Acknowledgement.objects.create(kind="failing", subject="a/b", through=database_now())
    nodes.start("a")
    wait_for(lambda: not Acknowledgement.objects.exists(), "it is forgotten")


def test_an_acknowledged_backlog_hides_no_other_groups(node, monkeypatch):
    monkeypatch.setattr(job_checks, "MOST_COUNTED", 2)
    busy = save(group="busy")
    for _ in range(3):
        add_run(busy, "waiting", ago=600)
    assert list(listed()) == ["2+ overdue runs in busy"]
    acknowledge_all()
    add_run(save(group="quiet"), "waiting")
    assert list(listed()) == ["1 overdue run in quiet"]


def test_more_than_are_listed_at_once_can_all_be_acknowledged(node):
    save_all(spec(f"job-{number}") for number in range(130))
    Job.objects.update(failures=1)
    acknowledge_all()
    forget_ended()
    assert len(listed()) == 29
    acknowledge_all()
    assert listed() == {}


def test_a_group_sees_and_acknowledges_only_its_own(node, failing):
    task_ends(node, "failed", group="billing")
    save("late", {"at": "2020-01-01T00:00Z"}, group="billing")
    add_node("b", silent_for=60)
    outsider, viewer = Caller("operator", "imports"), Caller("viewer", "billing")
    assert [row["key"] for row in outsider.every("attention")] == ["dead:b"]
    assert len(viewer.every("attention")) == 4
    refusals = [
        (outsider, KEY),
        (outsider, "failing:billing/no"),
        (outsider, "dead:b"),
        (viewer, KEY),
    ]
    replies = [who.post("attention/acknowledge", {"keys": [key]}) for who, key in refusals]
    assert [reply.status_code for reply in replies] == [404, 404, 403, 403]
    assert replies[0].json() == replies[1].json()
    assert not Acknowledgement.objects.exists()
    assert signed_in(Role.OPERATOR, "billing").get("/").text.count(">Acknowledge<") == 3
