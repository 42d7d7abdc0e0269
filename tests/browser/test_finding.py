"""Completing names, warning of unknown ones, and the filters of lists."""

import re

import pytest
from playwright.sync_api import expect

from jobs.models import Job, Task
from jobs.operations.alerting import save_channels
from jobs.operations.pools import save_pools
from jobs.specs.alerts import ChannelSpec
from tests.browser.conftest import refreshed, serious_findings
from tests.jobs.operations.test_tasks import schedule, task
from tests.jobs.pages.conftest import ROOT, add_job, add_run
from tests.rig.engine import node


@pytest.fixture(autouse=True)
def world(page):
    add_run(report := add_job("report", group="billing"), ago=7200)
    add_run(report)
    add_run(add_job("feed", group="imports"))
    for name in ("web-1", "web-2"):
        node(name, labels=["gpu"])
    save_channels(ROOT, [ChannelSpec(name="chat", url="json://127.0.0.1:1/")])


def offered(page):
    return page.get_by_role("listbox", name="Suggestions").get_by_role("option")


def test_each_name_in_a_list_is_completed_by_keyboard_or_pointer(page):
    page.goto("/jobs/billing/report/edit/")
    page.locator("summary", has_text="placement").click()
    nodes = page.get_by_label("Nodes", exact=True)

    nodes.press_sequentially("we")
    expect(offered(page)).to_have_text(["web-1", "web-2"])
    nodes.press("ArrowUp")
    assert serious_findings(page) == []
    nodes.press("Enter")
    nodes.press_sequentially(", 1")
    expect(offered(page)).to_have_text(["web-1"])
    offered(page).click()
    expect(nodes).to_have_value("web-2, web-1")
    expect(nodes).to_be_focused()

    nodes.press_sequentially(", all")
    expect(page.get_by_text("There is no node 'all'")).to_be_visible()
    nodes.fill("web-2")
    expect(page.locator(".unknown-name")).to_have_count(0)
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved billing/report")).to_be_visible()
    assert Job.objects.get(name="report").nodes == ["web-2"]


def test_on_a_slow_link_the_keys_choose_only_what_fits_and_the_choice_outlasts_the_answer(page):
    page.goto("/runs/")
    field, held = page.get_by_label("Job"), []
    field.fill("i")
    expect(offered(page)).to_have_text(["imports/feed", "billing/report"])

    def hold(route):
        held.append(route)

    page.route(re.compile(r"\?q="), hold)

    with page.expect_request(re.compile("q=ill")):
        field.press_sequentially("ll")
    field.press("ArrowDown")
    chosen = page.get_by_role("option", selected=True)
    expect(chosen).to_have_text("billing/report")

    add_job("b", group="billing")
    held[-1].continue_()
    expect(offered(page)).to_have_text(["billing/b", "billing/report"])
    field.press("Enter")
    expect(field).to_have_value("billing/report")


def test_every_field_that_takes_a_name_completes_it(page):
    save_pools(ROOT, {"warehouse": 4})
    fields = [
        ("/runs/", "job", "rep", "billing/report"),
        ("/runs/", "node", "-1", "web-1"),
        ("/tasks/", "group", "bil", "billing"),
        ("/tasks/new/", "job", "fee", "imports/feed"),
        ("/audit/", "job", "rep", "billing/report"),
        ("/audit/", "by", "roo", "root"),
        ("/alerts/new/", "job", "rep", "billing/report"),
        ("/alerts/new/", "group", "bil", "billing"),
        ("/connections/new/", "groups", "imports, bil", "imports, billing"),
        ("/connections/new/", "pool", "ware", "warehouse"),
        ("/tokens/", "groups", "imports\nbil", "imports\nbilling"),
        ("/accounts/users/new/", "grants", "viewer bil", "viewer billing"),
        ("/jobs/-/import/convert/", "node", "-2", "web-2"),
        ("/jobs/-/import/convert/", "timezone", "lisb", "Europe/Lisbon"),
        ("/admin/jobs/job/add/", "group", "imp", "imports"),
    ]
    for address, name, typed, completed in fields:
        page.goto(address)
        (field := page.locator(f"[name={name}]:visible")).fill(typed)
        offered(page).click()
        expect(field).to_have_value(completed)


def test_a_warning_does_not_move_the_button_from_under_a_slow_click(page):
    page.goto("/alerts/new/")
    page.get_by_label("Name").fill("late")
    page.get_by_label("Group").fill("billin")
    expect(offered(page)).to_have_text(["billing"])
    page.get_by_role("button", name="Save").hover(position={"x": 5, "y": 3})

    with page.expect_response(re.compile("check=billin")):
        page.mouse.down()
    page.evaluate("fetch('/healthz').then(() => null)")  # Time for the page to act on its answer.
    page.mouse.up()

    expect(page.get_by_text("Saved the alert late")).to_be_visible()
    expect(page.get_by_text("No job is in the group 'billin' yet; did you mean")).to_be_visible()


def test_filters_keep_their_tab_their_period_and_their_warning(page):
    schedule(task(name="spring sale"), task(name="autumn sale"), task(name="spring clean"))
    Task.objects.filter(name__endswith="sale").update(outcome="failed", planned=True)
    page.goto("/tasks/")
    page.get_by_role("link", name="Failed").click()
    page.get_by_label("Name").fill("spring")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("td.main")).to_have_text(["default/spring sale"])
    expect(page.get_by_role("link", name="Failed")).to_have_attribute("aria-current", "true")

    page.goto("/runs/")
    page.get_by_role("link", name="Last hour").click()
    page.get_by_label("Job").fill("rep")
    page.get_by_label("Job").press("Enter")
    expect(page.locator("td.main")).to_have_text(["billing/report"])
    page.get_by_role("link", name="Any time").click()
    expect(page.locator("td.main")).to_have_count(2)

    page.goto("/runs/?node=web1")
    refreshed(page)
    expect(page.get_by_text("There is no node 'web1'; did you mean")).to_be_visible()
