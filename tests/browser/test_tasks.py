from playwright.sync_api import expect

from jobs.models import Task
from tests.browser.conftest import serious_findings


def test_a_task_is_scheduled_replaced_and_cancelled(page):
    page.get_by_role("link", name="Tasks").click()
    page.get_by_role("link", name="New task").click()
    page.get_by_text("RabbitMQ message").click()
    page.get_by_label("Exchange").fill("triggeredJobEvent")
    page.get_by_label("Type", exact=True).fill("DEPLOY")
    page.get_by_label("At", exact=True).fill("2100-01-01T09:00")
    assert serious_findings(page) == []
    page.get_by_role("button", name="Schedule task").click()
    expect(page.get_by_text("DEPLOY to triggeredJobEvent")).to_be_visible()

    page.get_by_role("link", name="Replace").click()
    page.get_by_label("Name", exact=True).fill("spring sale")
    page.get_by_role("button", name="Schedule task").click()
    expect(page.get_by_role("heading", name="spring sale")).to_be_visible()
    page.get_by_role("button", name="Cancel task").click()
    page.get_by_role("dialog").get_by_role("button", name="Cancel task").click()

    expect(page.get_by_text("cancelled by admin")).to_be_visible()
    assert [(task.outcome, task.at.hour) for task in Task.objects.all()] == [("cancelled", 8)] * 2
