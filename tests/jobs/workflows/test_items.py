"""`for_each`, and the outputs that pass between steps."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from cluster.duties import reaper
from cluster.models import Node
from jobs.engine.sql import database_now
from jobs.engine.workflows import flow, outputs
from jobs.models import Run
from jobs.models.values import Values
from jobs.operations.running import cancel
from jobs.queries.workflows import children_of
from tests.jobs.workflows.driving import (
    begin,
    end,
    fate,
    inputs,
    label,
    open_due,
    opened,
    play,
    reasons,
    retried,
    step,
)
from tests.rig.engine import go_back, lead, node
from tests.rig.jobs import ADMIN, save, start


def using(text):
    return {"command": "true", "env": {"VALUE": text}}


def outputs_of(run):
    return Values.unpacked(Run.objects.get(pk=run.pk).outputs).values


def test_only_so_many_items_go_at_once(a):
    run = opened(a, for_each=5, at_once=2)

    assert play(a) == [["[0]", "[1]"], ["[2]", "[3]"], ["[4]"]]
    assert fate(run) == ("succeeded", "")


def test_an_item_that_fails_stops_no_other_and_a_retry_repeats_only_it(a):
    run = opened(a, step("mail", for_each=["x", "y", "x", "z"], at_once=3), step("done"))

    assert play(a, failing=["mail[y]"]) == [["mail[x]", "mail[y]", "mail[x]"], ["mail[z]"]]
    assert fate(run) == ("failed", "the step mail failed: 1 of 4 items failed: it broke")
    retried(a, run)
    assert play(a, failing=["mail[y]"]) == [["mail[y]"]]
    last = retried(a, run)
    assert play(a) == [["mail[y]"], ["done"]]
    assert sorted(child.position for child in children_of(last).filter(step="mail")) == [0, 1, 2, 3]
    assert len({child.slot for child in Run.objects.filter(item='"y"')}) == 1


def test_a_retry_follows_a_mended_list_and_starts_afresh_after_an_earlier_step(a):
    run = opened(a, step("list"), step("mail", for_each=["x", "bad", "y"]))
    play(a, failing=["mail[bad]"])
    save("flow", steps=[step("list"), step("mail", for_each=["new", "x", "y"])])

    retried(a, run)
    assert play(a) == [["mail[new]"]]
    retried(a, run, start="list")
    assert play(a) == [["list"], ["mail[new]", "mail[x]", "mail[y]"]]


def test_a_cancel_leaves_the_other_items_unmade_and_a_retry_does_them(a):
    run = opened(a, for_each=4, at_once=1)
    end(begin(a)[0])

    cancel(ADMIN, [run])

    assert (fate(run)[0], run.children.count()) == ("cancelled", 2)
    retried(a, run)
    assert play(a) == [["[1]"], ["[2]"], ["[3]"]]


def test_items_come_from_an_earlier_step_and_their_outputs_are_a_list_in_order(a):
    run = opened(
        a,
        step("list"),
        step("mail", for_each="${{ steps.list.shops }}"),
        step("sum", shell=using("${{ steps.mail.sent }} ${{ steps.list.day }}")),
    )
    end(begin(a)[0], shops=[{"id": 7}, {"id": 8}], day="Monday", unused=1)
    first, second = begin(a)
    end(second, sent=2), end(first, sent=1, only_here=True)
    [last] = begin(a)
    end(last, day="Tuesday")

    assert inputs(second) == {"item": {"id": 8}}
    assert inputs(last) == {"steps": {"mail": {"sent": [1, 2]}, "list": {"day": "Monday"}}}
    assert outputs_of(run) == {
        "shops": [{"id": 7}, {"id": 8}],
        "day": "Tuesday",
        "unused": 1,
        "sent": [1, 2],
    }


def test_a_retry_has_the_outputs_of_the_steps_and_items_that_it_kept(a):
    wants = using("${{ steps.one.n }} ${{ steps.each.n }}")
    run = opened(a, step("one"), step("each", for_each=2), step("sum", shell=wants))
    given = {"one": {"n": 1}, "each[0]": {"n": 2}, "each[1]": {"n": 3}}
    play(a, failing=["each[1]"], outputs=given)
    retried(a, run)
    play(a, failing=["sum"], outputs=given)

    retried(a, run)

    assert inputs(begin(a)[0]) == {"steps": {"one": {"n": 1}, "each": {"n": [2, 3]}}}


@pytest.mark.parametrize(
    ("shops", "rounds", "reason"),
    [
        ('["x"]', [["mail[x]"], ["sum"]], None),
        ("2", [["mail[0]", "mail[1]"], ["sum"]], None),
        ([], [["sum"]], "there was no item"),
        ("x,y", [], "steps.list.shops, for for_each, must be a list or a whole number"),
        (10_001, [], "steps.list.shops, for for_each, can have up to 10,000 items, not 10,001"),
        (None, [], "the step list gave no output shops"),
    ],
)
def test_what_a_step_gives_as_a_list(a, shops, rounds, reason):
    mail = step("mail", for_each="${{ steps.list.shops }}")
    run = opened(a, step("list"), mail, step("sum", shell=using("${{ steps.mail.n }}")))
    end(begin(a)[0], **({} if shops is None else {"shops": shops}))

    assert play(a, outputs={f"mail[{item}]": {"n": 1} for item in "x01"}) == rounds
    assert reasons(run).get("mail") == reason


def test_an_output_that_is_missing_fails_the_step_that_wants_it_by_name(a):
    run = opened(a, step("one"), step("two", shell=using("${{ steps.one.rows }}"), retries=3))

    assert play(a, outputs={"one": {"row": 1}}) == [["one"]]
    assert fate(run) == ("failed", "the step two failed: the step one gave no output rows")


def test_outputs_that_are_too_large_together_fail_only_a_workflow_that_is_asked_for_them(a):
    large = {"one": {"x": "x" * 200_000}, "two": {"y": "y" * 200_000}}
    quiet = opened(a, step("one"), step("two"))
    play(a, outputs=large)
    save("next", {"after": "flow"}, shell=using("${{ after.x }}"))
    read = opened(a, step("one"), step("two"))
    play(a, outputs=large)

    assert fate(quiet) == ("succeeded", "")
    assert fate(read) == ("failed", "its outputs are over 256 KiB: they are those of all its steps")


def test_every_eligible_node_gets_one_item_and_one_that_dies_fails_only_its_own(a):
    b, c, d = (node(name, labels=["web"]) for name in "bcd")
    node("drained", labels=["web"], draining=True)
    run = opened(b, for_each="nodes", labels="web")
    assert (begin(a), play(b), [*map(label, begin(c))]) == ([], [["[b]"]], ["[c]"])

    Node.objects.filter(pk__in=[c.pk, d.pk]).update(ended_at=database_now())
    reaper.reap_orphans()
    for _ in range(2):
        go_back(seconds=11)
        lead()

    assert fate(run) == ("failed", "2 of 3 items failed: its node died")
    assert run.children.get(position=2).reason == "it had to run on d, which never took it"
    c, _ = node("c", labels=["web"]), node("new", labels=["web"])
    again = retried(c, run)
    assert [*map(label, again.children.order_by("pk"))] == ["[c]", "[d]"]


def test_a_step_for_every_node_fails_if_there_is_none(a):
    run = opened(a, step("clean", for_each="nodes", labels="web"))

    assert fate(run) == ("failed", "the step clean failed: no live node is eligible")


def test_many_wide_steps_are_made_a_part_at_a_time(a, monkeypatch):
    monkeypatch.setattr(flow, "MOST_ITEMS_IN_ONE_GO", 8)
    wide = [step(f"s{n}", needs=[], for_each=5) for n in range(6)]

    run = opened(a, *wide, step("plain", needs=[]))

    assert set(run.children.values_list("step", flat=True)) == {"s0", "s1", "plain"}
    play(a)
    assert (fate(run), run.children.count()) == (("succeeded", ""), 31)


def test_a_runs_own_params_count_towards_what_its_items_take_in(a):
    run = start(save(for_each=100), body="x" * 2**20)

    open_due(a)

    assert run.children.count() == 7


def test_the_outputs_of_too_many_items_are_not_gathered(a, monkeypatch):
    monkeypatch.setattr(outputs, "MOST_ITEMS_GATHERED", 3)
    both = using("${{ steps.one.n }} ${{ steps.two.n }}")
    run = opened(a, step("one", for_each=2), step("two", for_each=2), step("sum", shell=both))

    play(a, outputs={name: {"n": 1} for name in ("one[0]", "one[1]", "two[0]", "two[1]")})

    assert reasons(run) == {"sum": "it takes in the outputs of over 3 items"}


def test_wide_workflows_that_open_together_are_saved_one_by_one(a):
    for name in ("one", "two"):
        start(save(name, for_each=200))

    with CaptureQueriesContext(connection) as queries:
        open_due(a)

    assert sum("INSERT INTO jobs_run" in query["sql"] for query in queries) == 2
