import pytest
from playwright.sync_api import expect

from tests.browser.conftest import serious_findings
from tests.rig.alerts import posted, webhook
from tests.rig.jobs import outcome


@pytest.mark.slow
def test_a_channel_is_added_found_broken_mended_and_used(page, nodes, target):
    nodes.start("a")
    page.get_by_role("link", name="Alerts").click()
    page.get_by_role("link", name="New channel").click()
    page.get_by_label("Name", exact=True).fill("ops")
    page.get_by_label("Address").fill(webhook(target, "/status/500"))
    findings = serious_findings(page)
    page.get_by_role("button", name="Save channel").click()
    page.get_by_role("button", name="Send a test").click()
    expect(page.locator("#channels")).to_contain_text("error=500")
    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Address").fill(webhook(target))
    page.get_by_role("button", name="Save channel").click()
    page.get_by_role("link", name="New alert").click()
    page.get_by_label("Name", exact=True).fill("everything")
    page.get_by_label("Failed", exact=True).check()
    findings += serious_findings(page)
    page.get_by_role("button", name="Save alert").click()
    expect(page.locator("#rules")).to_contain_text("Everything")
    outcome(shell="exit 3")
    expect(page.locator("#channels")).to_contain_text("Active")
    expect(page.locator("#messages")).to_contain_text("default/job failed")
    assert len(posted(target)) == 1
    assert findings + serious_findings(page) == []
