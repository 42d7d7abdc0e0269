"""Which steps start, when, and how the whole ends."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection, transaction

from cluster.duties import pruner
from cluster.monitoring.tallies import tally
from cluster.runner.postgres.ownership import take_back
from cluster.runner.postgres.results import record
from jobs.engine.results import Result
from jobs.engine.sql import database_now
from jobs.engine.tasks import end_unanswered
from jobs.exceptions import Conflict, Invalid
from jobs.models import Job, Pool, Run, Secret, State, Workflow
from jobs.models.retention import RetentionSpec
from jobs.operations.pausing import set_jobs_paused
from jobs.operations.pools import delete_pools, save_pools
from jobs.operations.retention import set_retention
from jobs.operations.running import cancel, rerun
from jobs.operations.saving import delete_jobs
from jobs.operations.secrets import delete_secrets, set_secret
from jobs.operations.tasks import schedule_tasks
from jobs.queries.history import Filters, History
from jobs.queries.workflows import children_of
from jobs.specs.task import TaskSpec
from tests.jobs.workflows.driving import (
    begin,
    die,
    end,
    fate,
    label,
    open_due,
    opened,
    play,
    reasons,
    retried,
    states,
    step,
)
from tests.rig.engine import go_back, node
from tests.rig.jobs import ADMIN, history, save, start

NIGHTLY = (
    step("orders"),
    step("stock", needs=[]),
    step("load", needs=["orders", "stock"]),
    step("report"),
    step("alarm", when="failure"),
    step("tidy", when="always"),
)


def test_a_step_starts_when_all_that_it_needs_have_succeeded(a):
    run = opened(a, *NIGHTLY)

    assert play(a) == [["orders", "stock"], ["load"], ["report"], ["tidy"]]
    assert fate(run) == ("succeeded", "")
    assert reasons(run) == {"alarm": "no step before it failed"}


def test_a_failure_skips_what_needs_it_and_fails_the_whole(a):
    run = opened(a, *NIGHTLY)

    assert play(a, failing=["stock"]) == [["orders", "stock"], ["alarm"], ["tidy"]]
    assert fate(run) == ("failed", "the step stock failed: it broke")
    skipped = dict(children_of(run).filter(state="skipped").values_list("step", "reason"))
    assert skipped == dict.fromkeys(["load", "report"], "it needs stock, which failed")


def test_a_step_that_was_not_needed_holds_up_no_other(a):
    opened(a, step("one"), step("alarm", when="failure"), step("two"))

    assert play(a) == [["one"], ["two"]]


def test_a_join_fires_once_when_its_needs_end_on_two_nodes_at_once(a):
    wide = [step(f"s{n}", needs=[]) for n in range(40)]
    run = opened(a, *wide, step("join", needs=[each["name"] for each in wide]))

    def keep_trying(child):
        while record([Result(child.pk, child.owner, State.SUCCEEDED, database_now())]):
            pass
        connection.close()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(keep_trying, begin(a) * 2))

    assert play(a) == [["join"]]
    assert (fate(run), run.children.count()) == (("succeeded", ""), 41)


def test_it_is_one_run_to_lists_overlap_followers_and_failures_in_a_row(a):
    run = opened(a, step("one"), step("two", needs=[]))
    follower, second = save("next", {"after": "flow", "outcome": "any"}), start(run.job)
    assert open_due(a) == []

    for child in begin(a):
        end(child, "failed")

    assert Job.objects.get(name="flow").failures == len(history(follower)) == 1
    assert History(ADMIN, Filters(job=run.job)).page(None, 9) == ([second, run], None)
    assert open_due(a) == [second]


def test_the_jobs_retries_and_placement_are_each_steps_default(a):
    web = node("web", labels=["web"])
    run = opened(
        a, step("one"), step("two", labels=[], retries=0), retries=1, retry_delay="0s", labels="web"
    )

    assert begin(a) == []
    end(begin(web)[0], "failed")
    [again] = begin(web)
    end(again)

    assert (again.step, again.attempt, again.cause) == ("one", 2, "retry")
    assert play(a, failing=["two"]) == [["two"]]
    assert [(each.pk, each.state) for each in history(run.job)] == [(run.pk, "failed")]


def test_the_whole_holds_one_place_in_its_pool_and_a_step_has_its_own(a):
    save_pools(ADMIN, {"flows": 1, "db": 1})
    opened(a, step("one", pool="db"), step("two", pool="db", needs=[]), pool="flows")
    other = start(save("other", pool="flows"))

    for _ in range(2):
        assert begin(a, pool="flows") == []
        [child] = begin(a, pool="db")
        end(child)

    assert begin(a, pool="flows") == [other]


@pytest.mark.parametrize("change", ["edit", "pause", "delete"])
def test_one_that_is_under_way_goes_on_as_it_began(a, change):
    run = opened(a, step("one", shell="old"), step("two", shell="old", retries=1, retry_delay="0s"))
    if change == "edit":
        save("flow", steps=[step("other", shell="new")], labels="gpu")
    elif change == "pause":
        set_jobs_paused(ADMIN, [run.job], True)
    else:
        delete_jobs(ADMIN, [run.job])

    assert play(a, failing=["two"]) == [["one"], ["two"], ["two"]]
    assert all('"old"' in child.work for child in run.children.all())


def test_what_it_began_with_cannot_be_deleted_meanwhile(a):
    save_pools(ADMIN, {"db": 1}), set_secret(ADMIN, "KEY", "a long secret")
    uses = step("two", pool="db", shell={"command": "x", "env": {"K": "${{ secrets.KEY }}"}})
    run = opened(a, step("one"), uses)
    with pytest.raises(Conflict, match="default/flow uses the pool db"):
        delete_pools(ADMIN, list(Pool.objects.all()))
    save("flow")

    with pytest.raises(Conflict, match=f"run {run.pk} is still going, and uses the pool db"):
        delete_pools(ADMIN, list(Pool.objects.all()))
    with pytest.raises(Conflict, match=f"run {run.pk} uses the secret KEY"):
        delete_secrets(ADMIN, list(Secret.listed()))


def test_a_cancel_stops_the_steps_and_still_runs_those_that_always_do(a):
    run = opened(a, *NIGHTLY)
    orders, stock = begin(a)
    end(orders)

    cancel(ADMIN, [run])

    assert Run.objects.get(pk=stock.pk).stop_request == "cancelled by tester"
    assert begin(a) == []
    end(stock, "cancelled")
    assert play(a) == [["tidy"]]
    assert fate(run) == ("cancelled", "cancelled by tester")
    assert reasons(run)["load"] == "the workflow was stopped: cancelled by tester"


def test_a_second_cancel_stops_those_too(a):
    run = opened(a, step("one"), step("tidy", when="always"), step("more", when="always"))

    cancel(ADMIN, [run])
    assert states(run) == {"one": "cancelled", "tidy": "running", "more": "waiting"}
    cancel(ADMIN, [run])

    assert states(run) == {"one": "cancelled", "tidy": "cancelled", "more": "skipped"}
    assert fate(run)[0] == "cancelled"


def test_the_jobs_timeout_bounds_the_whole_and_is_acted_on_once(a):
    run = opened(a, step("one", retries=5), step("tidy", when="always"), timeout="1m")
    [one] = begin(a)

    for _ in range(2):
        with transaction.atomic():
            end_unanswered(database_now() + timedelta(minutes=2))
    end(one, "failed")

    assert play(a) == [["tidy"]]
    assert fate(run) == ("timed_out", "it ran for longer than 1m")


def test_a_newer_run_that_replaces_it_lets_it_tidy_up(a):
    run = opened(a, step("one"), step("tidy", when="always"), overlap="replace")
    end(begin(a)[0])
    [tidy], newer = begin(a), start(run.job)

    with transaction.atomic():
        end_unanswered(database_now())

    assert not Run.objects.get(pk=tidy.pk).stop_request
    end(tidy)
    assert (fate(run)[0], open_due(a)) == ("cancelled", [newer])


def test_cancelling_one_step_cancels_the_whole_when_the_others_have_ended(a):
    run = opened(a, *NIGHTLY[:4])

    cancel(ADMIN, [run.children.get(step="stock")])

    assert play(a) == [["orders"]]
    assert fate(run) == ("cancelled", "the step stock was cancelled: cancelled by tester")


def test_a_node_that_dies_while_opening_it_costs_nothing(a):
    run, b = start(save("flow", steps=[step("one")])), node("b")
    begin(a, "workflow")

    die(a)

    assert (open_due(b), play(b), fate(run)) == ([run], [["one"]], ("succeeded", ""))


def test_a_lost_step_is_recovered_and_taken_back_only_while_that_waits(a):
    run, b = opened(a, step("safe", recover=True), step("unsafe", needs=[])), node("b")
    safe, unsafe = begin(a)
    die(a)

    with transaction.atomic():
        assert take_back({safe.pk: a.pk, unsafe.pk: a.pk}) == {safe.pk}
    end(unsafe), end(safe)

    assert play(b) == []
    assert fate(run) == ("failed", "the step unsafe was lost: its node died")


def test_one_that_cannot_go_on_fails_and_harms_no_other(a):
    bad, good = opened(a, step("one"), step("two", needs=[])), opened(a, step("one"), name="good")
    Workflow.objects.filter(pk=bad.pk).update(digest="", definition={"name": "flow", "colour": 1})
    one, two, other = begin(a)

    record([Result(r.pk, r.owner, State.SUCCEEDED, database_now()) for r in (one, other)])

    assert fate(good) == ("succeeded", "")
    assert fate(bad)[1].startswith("the workflow can't go on: this version can't read the steps")
    assert Run.objects.get(pk=two.pk).stop_request


def test_a_retry_keeps_what_succeeded_and_runs_the_mended_rest(a):
    first = opened(a, *NIGHTLY)
    play(a, failing=["stock"])
    save("flow", steps=[NIGHTLY[0], step("stock", needs=[], shell="mended"), *NIGHTLY[2:]])

    second = retried(a, first)

    assert play(a) == [["stock"], ["load"], ["report"], ["tidy"]]
    assert (fate(second), second.attempt) == (("succeeded", ""), 2)
    attempts = {child.step: child.attempt for child in children_of(second)}
    assert attempts == {"orders": 1, "stock": 2, "load": 1, "report": 1, "alarm": 1, "tidy": 2}
    assert "mended" in second.children.get(step="stock").work


def test_a_retry_can_start_earlier_and_one_of_a_success_repeats_all(a):
    run = opened(a, *NIGHTLY[:4])
    play(a)

    retried(a, run, start="stock")
    assert play(a) == [["stock"], ["load"], ["report"]]
    retried(a, run.children.get(step="report"))
    assert play(a) == [["report"]]
    retried(a, run)
    assert play(a) == [["orders", "stock"], ["load"], ["report"]]
    with pytest.raises(Invalid, match="has no step 'lod'; did you mean 'load'"):
        rerun(ADMIN, [run], start="lod")


def test_a_retry_that_never_started_loses_nothing_that_was_kept(a):
    run = opened(a, step("one"), step("two"))
    play(a, failing=["two"])
    cancel(ADMIN, rerun(ADMIN, [run]))

    retried(a, run)

    assert play(a) == [["two"]]


def test_its_children_are_pruned_with_it_and_count_as_no_runs(a):
    set_retention(ADMIN, RetentionSpec.parse({"max_runs": 1, "keep_latest": 1, "max_age": "1h"}))
    old = opened(a, step("one"), step("two"))
    play(a)
    go_back(days=8)
    new = opened(a, step("one"), step("two"))
    play(a)
    for _ in range(3):
        tally()

    list(pruner.Sweeper().sweep())

    assert not Run.objects.filter(pk=old.pk).exists()
    assert [*Run.objects.order_by("pk").values_list("parent", flat=True)] == [None, new.pk, new.pk]
    assert [*map(label, new.children.order_by("pk"))] == ["one", "two"]
    assert Workflow.objects.get().pk == new.pk


def test_a_task_adds_its_labels_to_each_steps_and_lifts_none(a):
    save("flow", steps=[step("one"), step("two", needs=[], labels="db")], labels="secure")
    schedule_tasks(ADMIN, [TaskSpec.parse({"job": "flow", "at": database_now(), "labels": "eu"})])

    [run] = open_due(node("b", labels=["eu"]))

    labels = dict(run.children.values_list("step", "labels"))
    assert labels == {"one": ["secure", "eu"], "two": ["db", "eu"]}
