"""A workflow's page, while it runs and at the largest sizes."""

from functools import partial

import pytest
from playwright.sync_api import expect

from jobs.models import Run
from tests.browser.conftest import confirm, refreshed
from tests.jobs.workflows.driving import begin, end, opened, play, step
from tests.rig.engine import node
from tests.rig.jobs import save, start, until_exists

SCROLLED = "() => [scrollY, document.querySelector('.graph').scrollTop]"


def box(page, name, state=""):
    return page.locator(".graph").get_by_role("link", name=f"{name}, {state}")


def test_a_workflow_is_watched_until_it_fails_and_is_then_resumed(page, nodes, tmp_path):
    nodes.start("a")
    go, mended = tmp_path / "go", tmp_path / "mended"
    steps = [
        step("read", shell=f'echo reading; echo rows=17 >> "$TICKWELL_OUTPUT"; {until_exists(go)}'),
        step("load", shell=f"[ -e {mended} ] || {{ echo no table; exit 1; }}"),
        step("mail"),
    ]
    page.goto(f"/runs/{start(save(steps=steps)).pk}/")
    expect(box(page, "read", "running")).to_be_visible()
    expect(page.locator("#printed")).to_contain_text("reading")
    go.touch()
    expect(box(page, "mail", "skipped")).to_be_visible()
    expect(page.locator("#printed")).to_contain_text("no table")
    box(page, "read", "succeeded").click()
    expect(page.locator(".step .outputs")).to_contain_text("17")

    mended.touch()
    page.get_by_role("button", name="Retry failed").dblclick()
    expect(box(page, "mail", "succeeded")).to_be_visible()
    expect(box(page, "read", "succeeded, kept")).to_be_visible()
    box(page, "mail", "succeeded").click()
    confirm(page, "Retry from here")
    expect(box(page, "load", "succeeded, kept")).to_be_visible()
    assert Run.objects.filter(parent=None).count() == 3


@pytest.mark.parametrize("needs", [None, []])
def test_a_refresh_keeps_the_chosen_step_and_the_scroll_positions(page, needs):
    a = node("a")
    run = opened(a, *(step(f"s{n}", needs=needs) for n in range(200)))
    page.goto(f"/runs/{run.pk}/")
    box(page, "s190").first.click()
    expect(page.get_by_role("heading", name="s190")).to_be_visible()
    before = page.evaluate(SCROLLED)
    end(begin(a)[0])
    expect(box(page, "s0", "succeeded")).to_be_attached()
    refreshed(page)
    assert page.evaluate(SCROLLED) == before
    assert before[1] > 500
    page.reload()
    expect(box(page, "s190").first).to_be_in_viewport()
    expect(page.get_by_role("heading", name="s190")).to_be_visible()


def test_items_are_filtered_and_paged_in_place(page):
    a = node("a")
    run = opened(a, step("each", for_each=[f"shop-{n}" for n in range(25)]))
    play(a, failing=["each[shop-24]"])
    page.goto(f"/runs/{run.pk}/")
    rows = page.locator(".items tbody tr")
    expect(rows.first).to_contain_text("shop-24")
    page.get_by_role("link", name="Next").click()
    expect(rows).to_have_count(5)
    page.get_by_role("link", name="Failed 1").click()
    expect(rows).to_have_count(1)
    rows.get_by_role("link").click()
    expect(page.locator("#details")).to_contain_text("shop-24")


def test_on_a_slow_link_the_last_step_that_was_clicked_is_the_one_shown(page):
    run = opened(node("a"), step("read"), step("load"), step("mail"))
    page.goto(f"/runs/{run.pk}/")
    held = []
    page.route(lambda url: url.endswith("?step=load"), partial(list.append, held))
    with page.expect_request(lambda request: request.url.endswith("?step=load")):
        box(page, "load").click()
    box(page, "mail").click()
    expect(page.get_by_role("heading", name="mail")).to_be_visible()
    page.evaluate("""() => live.addEventListener("htmx:afterRequest", ({detail}) => {
        if (detail.xhr.responseURL.endsWith("load")) shownAfterIt = live.querySelector(".step").id;
    })""")
    held[0].continue_()
    assert page.wait_for_function("() => window.shownAfterIt").json_value() == "step-mail"
