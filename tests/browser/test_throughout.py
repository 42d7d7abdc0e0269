"""What holds on every page: refreshes that disturb no one, honesty when cut off, and access."""

import pytest
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from cluster.monitoring.tallies import tally
from jobs.models import Calendar, Job
from tests.browser.conftest import confirm, database_away, refreshed, serious_findings
from tests.cluster.pages.test_every_page import QUERIES, populate
from tests.jobs.pages.conftest import add_job, add_run
from tests.jobs.workflows.driving import begin, opened, play, retried, step
from tests.rig.engine import node
from tests.rig.jobs import save


def test_a_refresh_keeps_what_is_typed_ticked_focused_selected_and_open(page):
    job = add_job("middle")
    page.goto("/jobs/")
    page.get_by_label("Search jobs").fill("half typ")
    add_job("first")
    expect(page.locator("tbody tr")).to_have_count(2)
    expect(page.get_by_label("Search jobs")).to_be_focused()
    expect(page.get_by_label("Search jobs")).to_have_value("half typ")

    page.get_by_label("Select default/middle").check()
    add_job("early")
    expect(page.get_by_role("link", name="All 3")).to_be_visible()
    expect(page.locator("tbody tr")).to_have_count(2)
    expect(page.get_by_label("Select default/middle")).to_be_checked()

    page.goto("/jobs/default/middle/")
    page.get_by_label("More actions").click()
    add_run(job, "failed", reason="a reason to copy")
    Job.objects.update(failures=1)
    expect(page.locator("#failing")).to_be_visible()
    expect(page.get_by_role("link", name="Duplicate")).to_be_visible()
    expect(page.get_by_label("More actions")).to_be_focused()
    expect(page).to_have_title("(3 failing) default/middle · Tickwell")

    page.locator("#history td.words").select_text()
    add_run(job, ago=1)
    refreshed(page)
    assert page.evaluate("getSelection().toString()").strip() == "a reason to copy"


def test_deleting_asks_first(page):
    add_job("a"), add_job("b")
    page.goto("/jobs/")
    page.get_by_label("Select all").check()
    page.get_by_role("button", name="Delete").click()
    page.get_by_role("button", name="Go back").click()
    refreshed(page)
    assert Job.objects.count() == 2
    confirm(page, "Delete")
    expect(page.get_by_text("No jobs yet")).to_be_visible()


def test_the_page_says_when_the_server_is_gone_and_when_the_sign_in_has_expired(
    page, server, console
):
    server.stop()
    expect(page.get_by_text("The server can't be reached.")).to_be_visible()
    expect(page.locator("#live")).to_have_css("filter", "grayscale(1)")
    server.start()
    expect(page.get_by_text("The server can't be reached.")).to_be_hidden()
    console.clear()
    Session.objects.all().delete()
    expect(page.get_by_text("Your sign-in has expired.")).to_be_visible()


def test_the_page_says_when_the_database_is_gone_and_recovers(page, console):
    with database_away():
        expect(page.get_by_text("The database can't be reached.")).to_be_visible()
        assert page.request.get("/jobs/").status == 503
    expect(page.get_by_text("The database can't be reached.")).to_be_hidden()
    assert all("503" in line for line in console)
    console.clear()


def pages_of_a_workflow(name):
    worker, incremental = node("worker"), {"command": "true", "env": {"A": "${{ last.cursor }}"}}
    steps = [
        step(name, shell=incremental),
        step("each", for_each=[name, *range(25)]),
        step("skipped"),
        step("tidy", when="always"),
    ]
    run = opened(worker, *steps)
    play(worker, failing=["each[3]"], outputs={name: {name: name}})
    again = retried(worker, run)
    save("follower", {"after": "flow"})
    runs = (run, again, *begin(worker))
    return [
        "/jobs/default/flow/",
        f"/runs/{run.pk}/?step={name}",
        *(f"/runs/{r.pk}/" for r in runs),
    ]


@pytest.mark.parametrize(("scheme", "width"), [("light", 1360), ("dark", 375)])
def test_every_page_fits_the_screen_and_has_no_serious_accessibility_fault(page, scheme, width):
    places = populate(name := "a-rather-long-name-" * 3)
    workflow = pages_of_a_workflow(name)
    for _ in range(3):
        tally()
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    more = ["{job}backfill/", f"/calendars/{Calendar.objects.get().pk}/", "/accounts/login/"]
    findings = []
    for url in (*QUERIES, *more, *workflow):
        if not url.startswith(("/admin/", "/jobs/-/")):
            page.goto(url.format(**places))
            expect(page.locator(".htmx-request")).to_have_count(0)
            findings += serious_findings(page)
            if page.evaluate("document.documentElement.scrollWidth") > width:
                findings.append((url, "is wider than the screen"))
    assert findings == []
