import pytest
from django.db import connection, transaction
from django.db.models.functions import Now
from django.test.utils import CaptureQueriesContext

from jobs.engine.finishing import finish
from jobs.engine.results import Result
from jobs.engine.sql import database_now
from jobs.models import Alert, Run
from jobs.operations.saving import save_job
from tests.rig import engine
from tests.rig.alerts import channel, raised, rule, run_to
from tests.rig.jobs import ADMIN, EVERY_SECOND, save, spec, start


@pytest.mark.parametrize("state", ["failed", "timed_out"])
def test_a_failure_is_told_only_after_the_last_retry(node, state):
    rule()
    run_to(save(retries=1), state, node)
    assert raised() == []
    Run.objects.filter(state="waiting").update(due_at=Now())
    engine.end(*engine.take(node), state)
    assert Alert.objects.get().text.startswith("failed after 2 attempts")
    assert raised() == [("failed", "default/job", 1)]


def test_a_streak_is_told_once_and_so_is_its_end(node):
    rule(failures_in_a_row=2, when="recovered")
    job, told = save(), []
    for state in ["failed", "succeeded", "failed", "failed", "failed", "succeeded", "succeeded"]:
        run_to(job, state, node)
        told.append([kind for kind, _, _ in raised()])
    assert told == [[], [], [], ["failures_in_a_row"], [], ["recovered"], []]


def test_a_streak_inside_one_batch_of_results_is_seen(node):
    rule(failures_in_a_row=2, when="recovered")
    job = save(overlap="allow")
    for _ in range(3):
        start(job)
    ends = zip(engine.take(node), ["failed", "failed", "succeeded"], strict=True)
    results = [Result(run.pk, run.owner, state, database_now()) for run, state in ends]
    with transaction.atomic():
        finish(results)
    assert [kind for kind, _, _ in raised()] == ["failures_in_a_row", "recovered"]


@pytest.mark.parametrize(
    ("when", "recover", "told"),
    [(["lost"], True, ["lost"]), (["failed"], True, []), (["failed"], False, ["failed"]),
     (["failed", "lost"], False, ["lost"])],
)  # fmt: skip
def test_a_lost_run_is_told_once(node, when, recover, told):
    rule(when=when)
    run_to(save(recover=recover), "lost", node)
    assert [kind for kind, _, _ in raised()] == told


def test_a_cancelled_run_is_no_news(node):
    rule()
    run_to(save(), "cancelled", node)
    assert raised() == []


def test_a_rule_covers_its_job_its_group_or_everything(node):
    jobs = [save("a", group="x"), save("b", group="x"), save("c", group="y")]
    for name, scope in {"job": {"job": "x/a"}, "group": {"group": "x"}, "all": {}}.items():
        rule(name, channel=channel(name).name, **scope)
    for job in jobs:
        run_to(job, "failed", node)
    assert sorted(Alert.objects.values_list("channel__name", "subject")) == [
        ("all", "x/a"), ("all", "x/b"), ("all", "y/c"),
        ("group", "x/a"), ("group", "x/b"), ("job", "x/a"),
    ]  # fmt: skip


def test_a_rule_follows_its_job_to_a_new_name(node):
    job = save()
    rule(job="job")
    run_to(save_job(ADMIN, spec("renamed"), job), "failed", node)
    assert raised() == [("failed", "default/renamed", 1)]


def test_two_rules_tell_one_channel_once_and_repeats_share_a_row(node):
    job = save()
    rule("one")
    rule("other", job="job")
    for _ in range(3):
        last = run_to(job, "failed", node)
    assert Alert.objects.get().run_id == last.pk
    assert raised() == [("failed", "default/job", 3)]


def test_a_result_that_is_rolled_back_takes_its_alert_with_it(node):
    rule()
    start(save())
    [run] = engine.take(node)
    with transaction.atomic():
        engine.end(run, "failed")
        assert Alert.objects.exists()
        transaction.set_rollback(True)
    assert raised() == []


def test_a_success_reads_no_rule(node):
    rule()
    start(save("job", EVERY_SECOND))
    [run] = engine.take(node, limit=1)
    with CaptureQueriesContext(connection) as queries:
        assert engine.end(run) == {run.pk}
    assert not [query for query in queries if "jobs_alert" in query["sql"]]
