from playwright.sync_api import expect

from jobs.models import Job
from tests.browser.conftest import serious_findings
from tests.jobs.converters.converting import SAMPLES


def test_a_crontab_is_uploaded_previewed_and_confirmed(page):
    page.goto("/jobs/-/import/")
    page.get_by_role("link", name="another scheduler's jobs").click()
    page.get_by_label("Or upload it").set_input_files(SAMPLES / "user.crontab")
    page.get_by_role("button", name="Preview").click()

    expect(page.get_by_role("row", name="rotate-logs")).to_contain_text("At 04:05 on Sunday")
    assert serious_findings(page) == []
    page.get_by_role("button", name="Confirm").click()

    expect(page.get_by_text("7 created")).to_be_visible()
    assert Job.objects.count() == 7
