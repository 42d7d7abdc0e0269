"""From a failed run to the edit that broke it, and back."""

from playwright.sync_api import expect

from jobs.models import Job
from tests.browser.conftest import refreshed, serious_findings
from tests.jobs.pages.conftest import add_run
from tests.rig.jobs import save


def test_a_bad_edit_is_found_from_its_run_and_rolled_back(page):
    save("report", {"cron": "0 9 * * *"}, shell="./report --all")
    save("report", {"cron": "0 9 * * *"}, shell="./report --all", retries=2)
    job = save("report", {"cron": "0 9 * * *"}, shell="./reprot --all", retries=2)
    run = add_run(job, "failed", version=3)

    page.goto(f"/runs/{run.pk}/")
    page.get_by_role("link", name="Version 3").click()
    expect(page.locator("#comparison ins")).to_have_text(["+  command: ./reprot --all"])
    page.get_by_label("From").select_option("1")
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("#comparison ins")).to_have_count(2)
    assert serious_findings(page) == []

    page.get_by_role("link", name="default/report").click()
    page.locator("#version-2").get_by_role("button", name="Roll back").click()
    page.get_by_role("dialog").get_by_role("button", name="Roll back").click()

    expect(page.locator("#version-4")).to_contain_text("admin rolled back to version 2")
    assert Job.objects.get().spec.shell.command == "./report --all"


def test_a_save_that_comes_while_the_question_is_open_is_not_undone(page):
    for command in ("one", "two"):
        save(shell=command)
    page.goto("/jobs/default/job/")
    page.get_by_role("button", name="Roll back").click()
    save(shell="three")
    refreshed(page)

    page.get_by_role("dialog").get_by_role("button", name="Roll back").click()

    expect(page.get_by_text("has been changed since, and is now at version 3")).to_be_visible()
    assert Job.objects.get().spec.shell.command == "three"
