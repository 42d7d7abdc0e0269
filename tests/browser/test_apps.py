import sys

from playwright.sync_api import expect

from jobs.models import App
from jobs.operations.saving import delete_jobs
from tests.browser.conftest import confirm, serious_findings
from tests.rig.apps import call, copy_project
from tests.rig.jobs import ADMIN


def test_an_admin_adds_mends_reloads_and_deletes_an_app(page, nodes, tmp_path):
    nodes.start("a")
    page.get_by_role("link", name="Apps").click()
    page.get_by_role("link", name="New app").click()
    page.get_by_label("Name", exact=True).fill("shop")
    page.get_by_label("Interpreter").fill(sys.executable)
    page.get_by_label("Folder").fill("shop")
    page.get_by_label("Django settings").fill("shop.setings")
    page.get_by_label("Environment").fill("MAX_AGE: 60")
    page.get_by_role("button", name="Save app").click()
    expect(page.get_by_text("Must be a full path")).to_be_visible()
    page.get_by_label("Folder").fill(str(copy_project(tmp_path / "shop")))
    page.get_by_role("button", name="Save app").click()
    expect(page.get_by_text("Saved the app shop.")).to_be_visible()

    run = call("shop.work.pid")
    expect(page.get_by_text("On a it could not start: ModuleNotFoundError")).to_be_visible()
    assert serious_findings(page) == []
    page.get_by_role("link", name="Edit").click()
    expect(page.get_by_label("Environment")).to_have_value("MAX_AGE: 60")
    page.get_by_label("Django settings").fill("shop.settings")
    page.get_by_role("button", name="Save app").click()
    page.get_by_role("button", name="Reload").click()
    expect(page.get_by_text("Reloaded shop")).to_be_visible()
    assert call("shop.work.pid").state == "succeeded"

    delete_jobs(ADMIN, [run.job])
    confirm(page, "Delete")
    expect(page.get_by_text("No apps yet")).to_be_visible()
    assert not App.objects.exists()
