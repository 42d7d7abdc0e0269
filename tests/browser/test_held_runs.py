from playwright.sync_api import expect

from jobs.queries.held import all_held
from tests.browser.conftest import serious_findings
from tests.cluster.restores.conftest import restored
from tests.cluster.restores.test_holding import task
from tests.rig.engine import go_back, node, take
from tests.rig.jobs import save, start


def test_after_a_restore_someone_drops_releases_and_resumes(page):
    save("invoices", {"every": "1h", "misfire": "run_all"}, group="billing")
    start(save("report", group="billing"))
    start(save("sync", group="imports"))
    take(node())
    go_back(minutes=200)
    restored()
    page.goto("/")
    page.get_by_role("link", name="The database is a restored copy").click()
    expect(page.locator("#by-job tbody tr")).to_have_count(3)
    assert not serious_findings(page)

    page.get_by_role("button", name="Drop billing/invoices").click()
    expect(page.get_by_role("dialog")).to_contain_text("Drop 3 held runs?")
    page.get_by_role("dialog").get_by_role("button", name="Drop").click()
    expect(page.get_by_text("Dropped 3 runs.")).to_be_visible()
    page.get_by_label("Group").fill("imports")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("#by-job tbody tr")).to_have_count(1)
    page.get_by_role("button", name="Release all").click()
    page.get_by_role("dialog").get_by_role("button", name="Release").click()
    expect(page.get_by_text("Released 1 run.")).to_be_visible()
    page.get_by_role("button", name="Resume the cluster").click()
    expect(page.get_by_text("A restore still holds 1 run")).to_be_visible()

    page.goto(f"/runs/{all_held().get(job__name='report').pk}/")
    page.get_by_role("button", name="Release").click()
    expect(page.get_by_role("button", name="Cancel run")).to_be_visible()
    assert not all_held()


def test_a_held_task_is_named_and_its_page_offers_a_release_in_place_of_a_move(page):
    task(save(), "order-7", seconds=-1)
    restored()
    page.goto("/runs/held/")

    page.get_by_role("link", name="order-7").click()
    expect(page.get_by_role("button", name="Drop")).to_be_visible()
    expect(page.get_by_role("link", name="Move")).to_have_count(0)
    page.get_by_role("button", name="Release").click()

    expect(page.get_by_role("link", name="Move")).to_be_visible()
    assert not all_held()
