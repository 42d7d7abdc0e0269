import re
from datetime import timedelta

import pytest
from django.utils import timezone

from cluster.models import Event, Leadership, Node, Tally
from cluster.pages import timeline
from jobs.models import Job, Trigger
from tests.jobs.pages.conftest import add_job, add_run, signed_in


@pytest.fixture
def browser(db):
    return signed_in()


def ago(seconds):
    return timezone.now() - timedelta(seconds=seconds)


def add_node(name, leads=False, silent_for=0, **more):
    beat = ago(silent_for)
    expiry = beat + timedelta(seconds=5 if silent_for > 5 else 600)
    node = Node.objects.create(
        name=name, pid=1, started_at=ago(900), last_heartbeat=beat, expires_at=expiry, **more
    )
    if leads:
        Leadership.objects.update_or_create(pk=1, defaults={"holder": node})
    return node


def test_all_is_well_only_when_it_is(browser):
    assert "No node is running" in browser.get("/").text
    add_node("a")
    assert "No node is leading" in browser.get("/").text
    add_node("b", leads=True)
    assert "All is well" in browser.get("/").text
    add_node("c", silent_for=60)
    job = add_job(triggers=[{"every": "1h"}])
    add_run(job, "failed", reason="HTTP 503")
    add_run(job, "waiting", reason="no node has the label gpu")
    Job.objects.update(failures=3)
    Trigger.objects.update(error="a broken zone")
    text = browser.get("/").text
    for item in (
        "c is dead",
        "3 times in a row",
        "HTTP 503",
        "1 overdue run",
        "label gpu",
        "a broken zone",
    ):
        assert item in text
    assert "All is well" not in text


def test_a_node_is_drained_and_undrained(browser):
    add_node("a", leads=True)
    assert "No node takes runs" in browser.post("/cluster/drain/", {"node": "a"}, follow=True).text
    browser.post("/cluster/undrain/", {"node": "a"})
    assert not Node.objects.get().draining
    assert (
        "No live node is called" in browser.post("/cluster/drain/", {"node": "z"}, follow=True).text
    )


@pytest.mark.parametrize("through", ["page", "admin", "command"])
def test_a_dismissed_node_needs_no_attention_and_its_earlier_starts_stay_hidden(
    browser, through, call
):
    add_node("a", leads=True)
    for silence in (600, 60):
        add_node("b", silent_for=silence, ended_at=ago(silence - 5))
    assert "b is dead" in browser.get("/").text
    assert "Dismiss b?" in browser.get("/cluster/").text
    if through == "page":
        browser.post("/cluster/dismiss/", {"node": "b"})
    elif through == "admin":
        every_node = list(Node.objects.values_list("pk", flat=True))
        browser.post("/admin/cluster/node/", {"action": "dismiss", "_selected_action": every_node})
    else:
        call("dismiss", "b")
    assert "All is well" in browser.get("/").text


@pytest.mark.parametrize("silence", [0, 60])
def test_a_node_that_has_not_been_declared_dead_is_not_dismissed(browser, silence):
    add_node("a", silent_for=silence)
    text = browser.post("/cluster/dismiss/", {"node": "a"}, follow=True).text
    assert "has stopped or been declared dead" in text
    assert Node.objects.exists()


def test_a_card_has_its_slots_its_share_and_a_missed_heartbeat(browser):
    node = add_node("a", capacity={"call": 1000}, silent_for=3)
    add_run(add_job(), "running", owner=node.pk)
    for name, runs in (("a", 30), ("b", 10)):
        Tally.objects.create(
            span=10, start=ago(20), node=name, state="succeeded", band=0, runs=runs
        )
    text = browser.get("/cluster/").text
    for shown in ("1 / 1,000", "<b>75%</b>", "Silent"):
        assert shown in text


def test_a_failover_is_told_in_order_and_drawn_on_one_axis(browser, monkeypatch):
    now = timezone.now()
    for clock in ("django.utils.timezone.now", "jobs.pages.context.database_now"):
        monkeypatch.setattr(clock, lambda: now)
    dead, job = add_node("a", silent_for=30), add_job()
    add_node("b", leads=True)
    Event.objects.create(kind="took_lead", node="a", at=ago(800))
    Event.objects.create(kind="took_lead", node="b", at=ago(24))
    lost = add_run(job, "lost", 600, owner=dead.pk, finished_at=ago(24))
    add_run(job, "running", 600, slot=lost.slot, attempt=2, node="b", started_at=ago(23))
    response = browser.get("/cluster/")
    assert [step.title for step in response.context["failover"]] == [
        "a went silent", "a was declared dead", "b took the lead", "1 run lost, 1 recovered",
    ]  # fmt: skip
    bands = {
        (track.name, band.css): (float(band.x[:-1]), float(band.width[:-1]))
        for track in response.context["timeline"].tracks.values()
        for band in track.bands
    }
    assert bands["a", "leading"] == pytest.approx((0, 50), abs=0.1)
    assert bands["a", "downtime"] == pytest.approx((50, 50), abs=0.1)
    assert bands["b", "leading"] == pytest.approx((60, 40), abs=0.1)
    assert response.text.count('class="handover"') == 1


def test_a_busy_timeline_draws_the_latest_runs_and_counts_the_rest(browser, monkeypatch):
    monkeypatch.setattr(timeline, "MOST_RUNS", 3)
    add_node("a")
    job = add_job()
    runs = [add_run(job, ago=seconds) for seconds in range(5, 10)]
    Tally.objects.create(span=10, start=ago(40), node="a", state="succeeded", band=0, runs=9000)
    text = browser.get("/cluster/").text
    assert {*map(int, re.findall(r'id="fired-(\d+)"', text))} == {run.pk for run in runs[:3]}
    assert "9,000 runs" in text
