from datetime import timedelta

import pytest
from django.db.models import F

from cluster.duties import reaper
from cluster.duties.notifier import watch
from cluster.models import Event
from jobs.engine.overdue import skip
from jobs.engine.overlap import STILL_RUNNING
from jobs.engine.sql import database_now
from jobs.models import Alert, AlertRule, AuditEntry, Run
from jobs.operations.pausing import set_group_paused, set_jobs_paused, set_triggers_paused
from tests.jobs.pages.conftest import add_run
from tests.jobs.workflows.driving import opened, step
from tests.rig import engine
from tests.rig.alerts import raised, rule, run_to
from tests.rig.jobs import ADMIN, save, start

YEARLY = {"cron": "0 0 1 7 *"}


def seen_in_five_looks():
    for _ in range(5):
        watch()
    return raised()


def hours_pass(hours):
    engine.go_back(hours=hours)
    AuditEntry.objects.update(at=F("at") - timedelta(hours=hours))
    AlertRule.objects.update(since=F("since") - timedelta(hours=hours))


def test_slots_missed_days_ago_are_told_once_with_their_number(node):
    rule(when="missed")
    save("job", {"every": "1d", "misfire": "skip"})
    engine.go_back(days=4, hours=12)
    engine.lead()
    watch()
    assert Alert.objects.get().text.startswith("missed 4 slots")
    assert seen_in_five_looks() == [("missed", "default/job", 1)]


def test_what_was_missed_before_the_rule_is_not_told(node):
    save("job", {"every": "1d", "misfire": "skip"})
    engine.go_back(days=4, hours=12)
    engine.lead()
    rule(when="missed")
    assert seen_in_five_looks() == []


def test_a_run_that_waited_and_was_then_missed_is_told(node):
    rule(when="missed")
    start(save())
    assert seen_in_five_looks() == []
    with reaper.brief_transaction():
        skip(Run.objects.all(), "no node could start it", "missed")
    assert seen_in_five_looks() == [("missed", "default/job", 1)]


def test_each_run_that_goes_on_too_long_is_told_once(node):
    rule(running_for="90m")
    job = save()
    for _ in range(2):
        start(job)
        [run] = engine.take(node)
        hours_pass(1)
        assert seen_in_five_looks() == []
        hours_pass(1)
        assert seen_in_five_looks() == [("running_for", "default/job", 1)]
        engine.end(run)


def test_a_workflow_that_goes_on_too_long_is_one_run_on_no_node(node):
    rule(running_for="90m")
    opened(node, step("one"))
    engine.take(node)
    hours_pass(2)

    watch()

    assert Alert.objects.get().text == "has been running for over 90m"


def test_each_silence_is_told_once(node):
    job = save("job", YEARLY)
    save("only-on-request")
    rule(no_success_for="90m")
    for _ in range(2):
        hours_pass(1)
        run_to(job, "failed", node)
        assert seen_in_five_looks() == []
        hours_pass(1)
        assert seen_in_five_looks() == [("no_success_for", "default/job", 1)]
        run_to(job, "succeeded", node)


def test_a_new_job_has_its_whole_time_to_succeed(node):
    rule(no_success_for="90m")
    hours_pass(5)
    save("job", YEARLY)
    assert seen_in_five_looks() == []


@pytest.mark.parametrize(
    "pause",
    [
        lambda job, paused: set_jobs_paused(ADMIN, [job], paused),
        lambda job, paused: set_group_paused(ADMIN, job.group, paused),
        lambda job, paused: set_group_paused(ADMIN, "", paused),
        lambda job, paused: set_triggers_paused(ADMIN, job.triggers.all(), paused),
    ],
)
def test_a_pause_is_no_silence(node, pause):
    job = save("job", YEARLY)
    rule(job="job", no_success_for="90m")
    pause(job, True)
    hours_pass(5)
    assert seen_in_five_looks() == []
    pause(job, False)
    assert seen_in_five_looks() == []
    hours_pass(2)
    assert seen_in_five_looks() == [("no_success_for", "default/job", 1)]


def test_a_death_and_a_takeover_are_told_once_and_only_by_a_rule_for_everything(node):
    Event.record(Event.Kind.DIED, "before-the-rule", "is dead")
    rule("of-a-group", group="default")
    rule()
    reaper.declare_dead([engine.node("b", expires_at=database_now()).pk])
    Event.record(Event.Kind.TAKEOVER, "The database", "was taken over")
    Event.record(Event.Kind.STOPPED, "c", "stopped")
    assert seen_in_five_looks() == [("node_dead", "b", 1), ("takeover", "The database", 1)]
    assert AlertRule.objects.get(name="of-a-group").told == []


@pytest.mark.parametrize(("when", "times"), [([], 1), ("missed", 1), ("failed", 0)])
def test_a_hung_run_is_told_once_by_an_alert_with_no_when(node, when, times):
    rule(when=when)
    job = save(overlap="skip")
    add_run(job, "running", ago=70)
    assert seen_in_five_looks() == []
    add_run(job, "skipped", ago=69, count=66, reason=STILL_RUNNING)
    watch()
    assert all("66 slots could not start" in alert.text for alert in Alert.objects.all())
    assert seen_in_five_looks() == [("running_for", "default/job", 1)] * times
