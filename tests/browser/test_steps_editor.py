"""Building a workflow in the editor, with the mouse and the keyboard."""

import re

import pytest
from playwright.sync_api import expect

from jobs.models import Job
from jobs.specs.steps import needs_of
from tests.browser.conftest import database_away, serious_findings
from tests.browser.test_forms import EDIT, NEW, RESTORED, button, leave, stored
from tests.jobs.pages.conftest import add_job
from tests.jobs.pages.test_editor_steps import step
from tests.rig.waiting import wait_for


def field(page, label):
    return page.locator(".open-step").get_by_label(label, exact=True).locator("visible=true")


def row(page, name):
    return page.locator(".step-row", has=page.locator(f"b:text-is('{name}')"))


def drawn(page):
    return page.locator("#steps-graph title")


def name_new_step(page, name):
    expect(page.locator("#step-name:focus")).to_have_value(re.compile(r"step-\d"))
    page.keyboard.type(name)


def add(page, name, command, ticked=(), unticked=()):
    button(page, "Add a step").click()
    name_new_step(page, name)
    page.locator("#step-shell-command").fill(command)
    for other in ticked:
        field(page, other).check()
    for other in unticked:
        field(page, other).uncheck()


def test_three_extracts_a_load_and_a_report_are_built_broken_and_mended(page):
    page.goto(NEW)
    page.get_by_label("Name", exact=True).first.fill("nightly")
    button(page, "Nightly").click()
    page.get_by_label("Shell command").check()
    page.get_by_role("textbox", name="Command", exact=True).fill("extract orders")
    page.get_by_role("radio", name="Steps").check()
    name_new_step(page, "sales")
    expect(drawn(page)).to_have_text(["sales"])
    add(page, "stock", "extract stock", unticked=["sales"])
    add(page, "people", "extract people", unticked=["stock"])
    add(page, "load", "load", ticked=["stock"])
    page.locator(".open-step summary:visible", has_text="Environment").click()
    field(page, "Environment").fill("ROWS: ${{ steps.sales.rows }}")
    expect(page.locator("#steps-graph")).to_contain_text("load does not wait for sales")
    add(page, "report", "report")
    page.locator(".open-step").get_by_text("Once for each item, or").click()
    field(page, "For each").fill("north, south")

    button(page, "Save job").click()
    expect(field(page, "Environment")).to_be_focused()
    expect(field(page, "Environment")).to_have_accessible_description(re.compile("does not wait"))
    assert serious_findings(page) == []
    field(page, "sales").check()
    page.locator("#steps-graph a").first.click()
    expect(field(page, "Name")).to_have_value("sales")
    field(page, "Name").fill("orders")
    expect(drawn(page).nth(3)).to_have_text("load, after people, stock, orders")
    field(page, "Name").press("Enter")

    expect(page.get_by_text("Saved default/nightly.")).to_be_visible()
    load = {"command": "load", "env": {"ROWS": "${{ steps.orders.rows }}"}}
    assert Job.objects.get().definition["steps"] == [
        {"name": "orders", "shell": {"command": "extract orders"}},
        {"name": "stock", "needs": [], "shell": {"command": "extract stock"}},
        {"name": "people", "needs": [], "shell": {"command": "extract people"}},
        {"name": "load", "needs": ["people", "stock", "orders"], "shell": load},
        {"name": "report", "for_each": ["north", "south"], "shell": {"command": "report"}},
    ]


@pytest.mark.parametrize("url", [EDIT, "/admin/jobs/job/{}/change/"])
def test_steps_are_moved_by_keyboard_and_survive_double_clicks_and_back(page, url):
    job = add_job(steps=[step(name) for name in "abcd"])
    names = page.locator(".step-row b")
    page.goto(url.format(job.pk))
    row(page, "d").press("Enter")
    expect(page.locator(".open-step .step-row")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    for order in ("abdc", "adbc"):
        page.keyboard.press("Enter")
        expect(names).to_have_text([*order])
        expect(button(page, "Move up")).to_be_focused()
    field(page, "Position").fill("1")
    field(page, "Position").press("Enter")
    expect(names).to_have_text([*"dabc"])
    row(page, "b").click()
    button(page, "Remove this step").dblclick(delay=150)
    expect(page.get_by_text("Removed b, so c will wait for a instead.")).to_be_visible()
    row(page, "c").click()
    page.locator(".open-step").get_by_text("Its own timeout").click()
    field(page, "Labels").fill("[]")
    field(page, "Nodes").fill("nowhere")
    field(page, "Retries").fill("0")
    expect(page.locator(".unknown-name")).to_contain_text(["'nowhere'"])

    leave(page)
    page.go_back()
    expect(page.get_by_text(RESTORED)).to_be_visible()
    expect(drawn(page)).to_have_text(["d, after c", "a", "c, after a"])
    field(page, "Retries").press("Enter")

    expect(page.locator(".success").first).to_contain_text("report")
    steps = Job.objects.get().spec.steps
    assert needs_of(steps) == {"d": ["c"], "a": [], "c": ["a"]}
    assert (steps[2].retries, steps[2].labels, steps[2].nodes) == (0, [], ["nowhere"])


def test_among_many_steps_the_needed_come_first_and_others_are_found(page):
    add_job(steps=[step(f"s{n}") for n in range(30)])
    page.goto(EDIT)
    row(page, "s29").click()
    offered = page.locator(".needs label:visible")
    expect(offered.first).to_have_text("s28")
    field(page, "Find a step").fill("7")
    field(page, "Find a step").press("Enter")
    expect(offered).to_have_text(["s28", "s7", "s17", "s27"])
    field(page, "s17").check()
    button(page, "Save job").click()
    expect(page.get_by_text("Saved default/report.")).to_be_visible()
    assert Job.objects.get().spec.steps[-1].needs == ["s28", "s17"]


def test_a_press_in_an_outage_loses_nothing(page, console):
    add_job(steps=[step("a"), step("b")])
    page.goto(EDIT)
    row(page, "a").click()
    field(page, "Name").fill("first")
    expect(drawn(page).first).to_have_text("first")
    with database_away():
        row(page, "b").click()
        expect(page.locator("#steps-failed")).to_be_visible()
    row(page, "b").click()
    expect(field(page, "first")).to_be_checked()
    expect(page.locator("#steps-failed")).to_be_hidden()
    assert all("503" in line for line in console)
    console.clear()


@pytest.mark.parametrize("edit", ["typing", "a button"])
def test_looking_at_steps_leaves_no_draft_and_an_edit_does(page, edit):
    add_job(steps=[step("a"), step("b")])
    page.goto(EDIT)
    for name in "ab":
        row(page, name).click()
        expect(field(page, "Name")).to_have_value(name)
    leave(page)
    assert "tickwell-draft /" not in stored(page)

    page.go_back()
    row(page, "a").click()
    if edit == "typing":
        field(page, "Name").fill("c")
        row(page, "b").click()
    else:
        button(page, "Move down").click()
    names = ["c", "b"] if edit == "typing" else ["b", "a"]
    expect(page.locator(".step-row[aria-expanded=false] b")).to_have_text(names[:1])
    for _ in range(2):
        wait_for(lambda: "tickwell-draft /" in stored(page), "the draft")
        page.reload()
        expect(page.get_by_text(RESTORED)).to_be_visible()
        expect(page.locator(".step-row b")).to_have_text(names)
