"""What people do in the dashboard, with real nodes behind it."""

import platform
from functools import partial

import pytest
from playwright.sync_api import expect

from jobs.models import Job, Run
from tests.browser.conftest import ZONE, confirm, serious_findings
from tests.jobs.pages.conftest import add_job
from tests.rig.nodes import QUICK
from tests.rig.waiting import wait_for


def test_each_kind_of_job_is_created_and_seen_to_fire(page, nodes, target):
    nodes.start("a")
    for name, kind, label, typed, output in [
        ("call", "HTTP call", "URL", f"{target.url}/ping", "ok"),
        ("command", "Shell command", "Command", "echo '<b>plain</b>'", "<b>plain</b>"),
        (
            "function",
            "Python function",
            "Function",
            "platform.python_version",
            platform.python_version(),
        ),
    ]:
        page.get_by_role("navigation", name="Pages").get_by_role("link", name="Jobs").click()
        page.get_by_role("link", name="New job").click()
        page.get_by_label("Name", exact=True).first.fill(name)
        page.get_by_label(kind).check()
        page.get_by_role("textbox", name=label, exact=True).fill(typed)
        page.get_by_label("Interval").check()
        page.get_by_label("Every", exact=True).fill("1s")
        expect(page.locator(".trigger-preview")).to_contain_text("Every second")
        page.get_by_role("button", name="Save job").click()
        page.locator("#history").get_by_role("link", name="Succeeded").last.click()
        expect(page.locator("#printed")).to_have_text(output)
    assert target.calls_to("/ping")


def test_triggers_are_added_previewed_corrected_and_removed(page):
    add_job("first")
    page.goto("/jobs/-/new/")
    page.get_by_label("Name", exact=True).first.fill("report")
    page.get_by_role("button", name="Weekdays at 9").click()
    expect(page.locator(".trigger-preview")).to_contain_text(ZONE)
    expect(page.locator(".trigger-preview li")).to_have_count(5)
    for position, (kind, label, typed) in enumerate(
        [
            ("Once", "At", "2040-01-01T09:00"),
            ("Fixed delay", "Delay", "5m"),
            ("After a job", "After", "first"),
            ("Interval", "Every", "1h"),
        ],
        1,
    ):
        page.get_by_role("button", name="Add a trigger").click()
        trigger = page.locator(".trigger").nth(position)
        trigger.get_by_label(kind, exact=True).check()
        trigger.get_by_label(label, exact=True).fill(typed)
    trigger.get_by_role("button", name="Remove this trigger").click()
    page.get_by_role("button", name="Save job").click()
    expect(page.get_by_role("textbox", name="URL")).to_be_focused()
    assert serious_findings(page) == []
    page.keyboard.type("http://127.0.0.1:1/")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Saved default/report")
    triggers = Job.objects.get(name="report").spec.triggers
    assert [trigger.kind for trigger in triggers] == ["cron", "at", "delay", "after"]
    assert triggers[1].at.isoformat() == "2040-01-01T08:00:00+00:00"


def test_output_streams_and_the_run_is_cancelled_and_retried(page, nodes, tmp_path):
    nodes.start("a")
    command = f"echo one; until [ -e {tmp_path}/go ]; do sleep 0.1; done; echo two; sleep 60"
    add_job(shell={"command": command})
    page.goto("/jobs/default/report/")
    page.get_by_role("button", name="Run now").click()
    expect(page.locator("#printed")).to_have_text("one")
    (tmp_path / "go").touch()
    expect(page.locator("#printed")).to_have_text("one two")
    assert serious_findings(page) == []
    confirm(page, "Cancel run")
    expect(page.locator("#why")).to_have_text("cancelled by admin")
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("#attempts li")).to_contain_text(["Cancelled", "Running"])


def test_killing_the_leader_tells_the_whole_story_on_the_cluster_page(page, nodes):
    first = nodes.start("first", env=QUICK)
    nodes.leader()
    nodes.start("second", env=QUICK)
    add_job(shell={"command": "sleep 60"}, recover=True, nodes=["first", "second"])
    page.goto("/jobs/default/report/")
    page.get_by_role("button", name="Run now").click()
    wait_for(Run.objects.filter(state="running", node="first").exists, "it runs on the leader")
    page.goto("/cluster/")
    expect(page.get_by_label("Node first")).to_contain_text("Leader")
    first.kill()
    expect(page.get_by_label("Node first")).to_contain_text("Dead")
    expect(page.get_by_label("Node second")).to_contain_text("Leader")
    for step in ("first was declared dead", "second took the lead", "1 run lost, 1 recovered"):
        expect(page.locator("#failover")).to_contain_text(step)
    for drawn in (".downtime", ".mark.lost", ".mark.running", ".handover", ".flag.bad"):
        expect(page.locator(f"#timeline {drawn}")).to_have_count(1)
    assert page.locator("#timeline .mark.running").bounding_box()["width"] > 0
    assert serious_findings(page) == []
    confirm(page, "Drain")
    expect(page.get_by_label("Node second")).to_contain_text("Draining")


@pytest.mark.parametrize("url", ["/calendars/new/", "/admin/jobs/calendar/add/"])
def test_a_calendars_year_follows_the_typing(page, url):
    page.goto(url)
    page.get_by_label("Name", exact=True).fill("quiet")
    page.get_by_label("Days of month").fill("1, -1")
    expect(page.locator("#year")).to_contain_text("24 days excluded")
    following = page.locator("#later").inner_text()
    page.locator("#later").click()
    expect(page.locator("#year h2")).to_contain_text(f"{following} 24 days")
    page.get_by_label("Name", exact=True).press("Enter")
    expect(page.locator(".success").first).to_contain_text("quiet")


def test_a_calendars_year_keeps_what_is_typed_and_pressed_while_a_reply_is_late(page):
    page.goto("/calendars/")
    page.get_by_role("link", name="New calendar").first.click()
    following, held = page.locator("#later").inner_text(), []
    page.route("**/year/", partial(list.append, held), times=1)
    with page.expect_request("**/year/"):
        page.get_by_label("Days of month").fill("1")
    page.clock.install()
    page.locator("#later").click()
    page.get_by_label("Days of month").fill("1, -1")
    page.clock.run_for(1000)
    held[0].continue_()
    expect(page.locator("#year h2")).to_contain_text(f"{following} 24 days")
