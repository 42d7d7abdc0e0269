"""Workflows on the pages, driven through the real engine."""

import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from cluster.models import Event
from cluster.monitoring.tallies import tally
from cluster.monitoring.totals import totals
from jobs.engine.sql import database_now
from jobs.models import Role, Run, Task
from jobs.operations.pools import save_pools
from jobs.operations.tasks import schedule_tasks
from jobs.queries.workflows import watermark_rows
from jobs.specs.task import TaskSpec
from tests.jobs.pages.conftest import add_run, collapsed, question_in, signed_in
from tests.jobs.workflows.driving import begin, end, open_due, opened, play, retried, step
from tests.rig import engine
from tests.rig.jobs import ADMIN, save, start

MARKUP = "<img src=x>"


@pytest.fixture
def a(transactional_db):
    return engine.node("a")


def view(run, query="", client=None):
    return (client or signed_in()).get(f"/runs/{run.pk}/{query}").context["workflow"]


def drawn(graph):
    return {box.step.name: (box.step.state, box.note) for box in graph.boxes}


def test_the_failed_step_is_shown_first_and_any_other_on_request(a):
    run = opened(a, step("read"), step("load"), step("mail"))
    play(a, failing=["load"], outputs={"read": {"items": MARKUP}})
    assert view(run).step.row["name"] == view(run, "?step=gone").step.row["name"] == "load"
    assert drawn(view(run).graph)["mail"] == ("skipped", "skipped")
    response = signed_in().get(f"/runs/{run.pk}/?step=read")
    assert response.context["workflow"].child.outputs == {"items": MARKUP}
    assert (response.text.count("&lt;img src=x"), MARKUP in response.text) == (2, False)
    assert "Retry failed" in response.text
    assert response.context["workflow"].progress == "1 of 3 steps"


def test_retrying_from_a_step_twice_starts_one_attempt_that_marks_what_it_kept(a):
    run = opened(a, step("read"), step("load"), step("mail"))
    play(a)
    client = signed_in(Role.OPERATOR)
    assert 'formaction="/runs/retry/?from=load"' in client.get(f"/runs/{run.pk}/?step=load").text
    question = question_in(client.post("/runs/retry/?from=load", {"run": run.pk}, follow=True))
    assert (question.text, open_due(a)) == ("Run load again?", [])
    for _ in range(2):
        client.post("/runs/retry/?from=load", {"run": run.pk, "confirmed": question.fingerprint})
    [again] = open_due(a)
    assert play(a) == [["load"], ["mail"]]
    shown = view(again, "?step=read")
    assert drawn(shown.graph)["read"] == ("succeeded", "kept")
    assert shown.child.run.parent_id == run.pk
    assert "from=" not in client.get(f"/runs/{run.pk}/").text
    assert "from=" not in signed_in(Role.VIEWER).get(f"/runs/{again.pk}/").text


def test_the_timeline_says_what_each_step_waited_for(a):
    save_pools(ADMIN, {"db": 1})
    run = opened(a, step("read", retries=1, retry_delay="5s"), step("load", pool="db"))
    end(*begin(a), "failed")
    assert view(run).timeline.rows[0].words.startswith("retry due in")
    assert drawn(view(run).graph)["read"] == ("waiting", "waiting")
    engine.go_back(seconds=60)
    play(a)
    add_run(save("other"), "running", pool="db")
    assert view(run).timeline.rows[1].words == "the pool db is full (1 at once)"
    Run.objects.filter(job__name="other").delete()
    engine.go_back(seconds=30)
    end(*begin(a, pool="db"))

    for name, *seconds in [("read", 1, 0, 1, 2), ("read", 2, 7, 7, 9), ("load", 1, 9, 12, 13)]:
        zero = Run.objects.get(pk=run.pk).started_at
        times = [zero + timedelta(seconds=each) for each in seconds[1:]]
        child = Run.objects.filter(step=name, attempt=seconds[0])
        child.update(due_at=times[0], started_at=times[1], finished_at=times[2])
    assert [row.words for row in view(run).timeline.rows] == [
        "waited 1 s for a node, 5 s to retry",
        "waited 9 s for read, 3 s for the pool db and a node",
    ]


def test_items_are_paged_with_failures_first_and_each_counts_once(a):
    run = opened(a, for_each=45, retries=1, retry_delay="1s")
    for _ in range(2):
        play(a, failing=["[30]", "[44]"])
        engine.go_back(seconds=60)

    def items(run, query=""):
        return [child.position for child, _ in view(run, query).items.rows]

    assert view(run).items.counts == {"failed": 2, "succeeded": 43}
    assert items(run) == items(run, "?page=odd&state=odd") == [30, 44, *range(18)]
    assert items(run, "?page=3") == items(run, "?page=99") == [39, 40, 41, 42, 43]
    assert items(run, "?state=failed") == [30, 44]
    assert items(run, "?state=lost") == []
    again = retried(a, run)
    assert view(again).items.counts == {"waiting": 2, "succeeded": 43}
    assert view(again).step.started_at is None


def test_a_childs_page_has_its_workflow_item_and_outputs_and_outlasts_the_workflow(a):
    run = opened(a, step("each", for_each=[{"shop": MARKUP, "password": "hunter2-hunter2"}]))
    end(child := begin(a)[0], token="swordfish-swordfish", rows=17)
    text = signed_in().get(url := f"/runs/{child.pk}/").text
    assert f"/runs/{run.pk}/?step=each" in text
    assert all(word in text for word in ("&lt;img src=x", "hunter2", "swordfish", "<pre>17<"))
    for page in (url, f"/runs/{run.pk}/"):
        text = signed_in(Role.OPERATOR).get(page).text
        assert not any(word in text for word in (MARKUP, "hunter2", "swordfish"))
    Run.objects.filter(pk=run.pk).delete()
    assert "Its workflow is no longer kept" in signed_in().get(url).text


def test_a_workflow_that_has_not_started_has_a_page(a):
    run = start(save(steps=[step("only")]))
    for url in (f"/runs/{run.pk}/", "/jobs/default/job/", "/runs/"):
        assert signed_in().get(url).status_code == 200


def test_a_cancel_says_what_it_leaves_running(a):
    run, client = opened(a, step("work"), step("tidy", when="always")), signed_in()
    assert "A second cancel stops them too" in client.get(f"/runs/{run.pk}/").text
    client.post("/runs/cancel/", {"run": run.pk})
    assert "Stop every step" in client.get(f"/runs/{run.pk}/").text


def test_the_pages_make_as_many_queries_for_many_steps_and_items_as_for_few(a):
    client, counts = signed_in(), []
    for size in (2, 40):
        steps = [step(f"s{n}", needs=[]) for n in range(size)]
        run = opened(a, step("each", for_each=size), *steps, name=f"flow-{size}")
        for url in (f"/runs/{run.pk}/", f"/jobs/default/flow-{size}/"):
            with CaptureQueriesContext(connection) as queries:
                assert client.get(url).status_code == 200
            counts.append(len(queries))
    assert counts[:2] == counts[2:]


def test_the_grid_shows_which_step_keeps_failing(a):
    for failing in (["load"], [], ["load"]):
        run = opened(a, step("read"), step("load"))
        play(a, failing)
    retried(a, run)
    rows = signed_in().get("/jobs/default/flow/").context["grid"].rows
    assert [(r.name, re.findall(r'class="(\w+)"', r.cells), r.failures) for r in rows] == [
        ("read", ["succeeded", "succeeded", "succeeded", "kept"], 0),
        ("load", ["failed", "succeeded", "failed", "running"], 2),
    ]


def test_the_map_goes_both_ways_and_stops_at_what_the_user_may_not_view(db):
    save("first", group="g")
    save("this", {"after": "g/first"}, group="g")
    save("sibling", {"after": "g/first"}, group="g")
    save("hidden", {"after": "g/this", "outcome": "failure"}, group="other")
    save("beyond", {"after": "other/hidden"}, group="g")
    everything = drawn(signed_in().get("/jobs/g/this/").context["map"])
    assert everything.keys() == {"g/first", "g/this", "other/hidden", "g/beyond"}
    assert everything["other/hidden"] == ("active", "on failure")
    own = signed_in(Role.VIEWER, "g").get("/jobs/g/this/").context["map"]
    assert drawn(own).keys() == {"g/first", "g/this"}


def test_an_operator_resets_a_watermark(db):
    job = save(shell={"command": "true", "env": {"FROM": "${{ last.cursor }}"}})
    client, form = signed_in(Role.OPERATOR), {"watermark": "last.cursor"}
    client.post("/jobs/default/job/reset/", form | {"to-last.cursor": "4711"})
    assert "4711" in client.get("/jobs/default/job/").text
    client.post("/jobs/default/job/reset/", form)
    assert watermark_rows(ADMIN, job)[0]["value"] is None


def test_the_lists_say_how_far_a_workflow_is_and_the_cluster_draws_its_steps(a):
    save_pools(ADMIN, {"db": 1})
    opened(a, step("read"), step("load"), step("mail", pool="db"))
    end(read := begin(a)[0])
    [load], client = begin(a), signed_in()
    for url in ("/", "/runs/", "/jobs/default/flow/"):
        assert "1 of 3 steps" in client.get(url).text, url
    marks = client.get("/cluster/").context["timeline"].tracks["a"].marks
    assert [(int(mark.id), mark.title) for mark in marks] == [
        (read.pk, "default/flow, read: succeeded"),
        (load.pk, "default/flow, load: running"),
    ]
    assert "<td>1 job</td>" in client.get("/pools/").text


def test_a_lost_step_is_in_the_failover_and_its_recovery_has_an_arrow(a):
    opened(a, step("read", recover=True))
    [read], since = begin(a), database_now()
    Event.objects.create(kind="died", node="a", since=since, at=database_now())
    end(read, "lost")
    begin(engine.node("b"))
    response = signed_in().get("/cluster/")
    assert "1 run lost, 1 recovered" in collapsed(response)
    assert len(response.context["timeline"].handovers) == 1


def test_a_task_of_a_workflow_has_its_pages(a):
    save("flow", steps=[step("only")])
    schedule_tasks(ADMIN, [TaskSpec.parse({"job": "flow", "at": database_now()})])
    engine.lead()
    assert open_due(a)
    client = signed_in()
    assert client.get("/tasks/").status_code == 200
    assert "0 of 1 step" in client.get(f"/tasks/{Task.objects.get().pk}/").text


def test_a_nodes_share_and_its_runs_have_the_steps_that_it_ran(a):
    run, client = opened(a, step("read"), step("each", for_each=2)), signed_in()
    b, _ = engine.node("b"), engine.node("c")
    [read] = begin(b)
    for _ in range(3):  # They pass the step by while it runs, and must come back to it.
        tally()
    end(read)
    play(b)
    for _ in range(3):
        tally()
    cards = client.get("/cluster/").context["cards"]
    assert {card.node.name: card.runs for card in cards} == {"a": 1, "b": 3, "c": 0}
    assert sum(runs for *_, runs in totals()) == 1
    for node, found in [("a", [run]), ("b", [run]), ("c", [])]:
        assert [each for each, _ in client.get(f"/runs/?node={node}").context["runs"]] == found


def test_after_a_retry_the_item_that_ran_again_is_shown_before_those_kept(a):
    run = opened(a, step("each", for_each=3))
    play(a, failing=["each[1]"])
    again = retried(a, run)
    play(a)
    assert [child.position for child, _ in view(again).items.rows] == [1, 0, 2]
    assert view(again).child.run.parent_id == again.pk


def test_cancelled_items_are_not_drawn_as_failed(a):
    run = opened(a, step("each", for_each=2))
    signed_in().post("/runs/cancel/", {"run": run.pk})
    assert drawn(view(run).graph)["each"] == ("cancelled", "cancelled")


def test_a_step_that_the_job_no_longer_has_offers_no_retry_from_it(a):
    run, client = opened(a, step("read"), step("load")), signed_in()
    play(a)
    save("flow", steps=[step("read"), step("store")])
    for name, is_offered in [("read", True), ("load", False)]:
        for url in (f"/runs/{run.pk}/?step={name}", f"/runs/{Run.objects.get(step=name).pk}/"):
            assert ("Retry from here" in client.get(url).text) == is_offered, url
