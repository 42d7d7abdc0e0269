"""How runs are drawn: their output, and nodes with long names."""

from datetime import timedelta
from itertools import combinations

import pytest
from playwright.sync_api import expect

from cluster.models import Event
from jobs.engine.sql import database_now
from jobs.models import Run
from tests.browser.conftest import refreshed, serious_findings
from tests.jobs.pages.conftest import add_job, add_run
from tests.rig.engine import node

LONG_NAMES = [f"tickwell-worker-production-eu-central-1-7d9f-pod-{end}" for end in "ab"]
BOXES = "(found) => found.map((each) => each.getBoundingClientRect().toJSON())"


def test_output_is_in_colour_and_holds_still_while_it_is_scrolled_up(page):
    lines = "".join(f"\x1b[{30 + n % 8}mline {n}\x1b[0m\n" for n in range(200))
    run = add_run(add_job(shell={"command": "true"}), "running", output=lines)
    page.goto(f"/runs/{run.pk}/")
    watched, terminal = page.get_by_text("line 97", exact=True), page.locator("#printed")
    expect(watched).to_have_css("color", "rgb(255, 123, 134)")
    assert serious_findings(page) == []

    watched.scroll_into_view_if_needed()
    place = watched.bounding_box()
    # A long output loses earlier lines as it grows.
    Run.objects.update(output=lines.split("\n", 20)[-1] + "more\n" * 50 + "the end\n")
    refreshed(page)
    assert watched.bounding_box() == place

    terminal.evaluate("(terminal) => terminal.scrollTo(0, terminal.scrollHeight)")
    expect(terminal).to_contain_text("the end")


@pytest.mark.parametrize("width", [1200, 390])
def test_long_node_names_fit_and_no_label_is_printed_over_another(page, width):
    now, job = database_now(), add_job("nightly-report")
    for name in LONG_NAMES:
        add_run(job, "failed", node=name, reason="HTTP 503")
        node(name, started_at=now - timedelta(hours=1))
        for ago, kind in ((285, "drained"), (240, "undrained"), (190, "restarted"), (150, "died")):
            Event.objects.create(kind=kind, node=name, at=now - timedelta(seconds=ago))
    page.set_viewport_size({"width": width, "height": 900})

    page.goto("/runs/")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    for name in LONG_NAMES:
        cell = page.get_by_title(name)
        expect(cell).to_contain_text(name[-5:])
        assert cell.bounding_box()["width"] < 160

    page.goto("/cluster/?window=5m")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    expect(page.locator(".timeline li a")).to_contain_text(["pod-a", "pod-b"])
    named = page.locator(".flag p:visible")
    expect(named).to_contain_text(["declared dead"])
    assert named.evaluate_all("(all) => all.every((p) => p.scrollWidth <= p.clientWidth)")
    labels = page.locator(".timeline :is(text, .flag p):visible").evaluate_all(BOXES)
    for one, other in combinations(labels, 2):
        across = min(one["right"], other["right"]) - max(one["left"], other["left"])
        down = min(one["bottom"], other["bottom"]) - max(one["top"], other["top"])
        assert min(across, down) <= 0


def test_a_later_pause_of_the_cluster_does_not_take_the_label_of_a_death(page):
    now = database_now()
    node(expires_at=now, ended_at=now)
    Event.objects.create(kind="died", node="a", at=now - timedelta(seconds=1))
    Event.objects.create(kind="paused", node="The cluster", at=now)
    page.goto("/cluster/?window=15m")
    expect(page.locator(".flag p:visible")).to_have_text(["declared dead"])


def test_on_a_phone_what_is_up_next_keeps_its_name_in_one_piece(page):
    add_job("nightly-report", group="billing", triggers=[{"cron": "0 3 1 1 *"}])
    page.set_viewport_size({"width": 390, "height": 900})
    page.goto("/")
    assert page.locator("#next-up .job").bounding_box()["height"] < 30
