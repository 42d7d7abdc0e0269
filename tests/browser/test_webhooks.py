from playwright.sync_api import expect

from jobs.operations.secrets import set_secret
from tests.browser.conftest import serious_findings
from tests.rig.jobs import ADMIN
from tests.rig.webhooks import SECRET, github


def test_a_webhook_is_made_in_the_editor_and_its_deliveries_appear(page):
    set_secret(ADMIN, "HOOK", SECRET)
    page.goto("/jobs/-/new/")
    page.get_by_label("Name", exact=True).first.fill("deploy site")
    page.get_by_role("textbox", name="URL", exact=True).fill("http://127.0.0.1:1/")
    page.get_by_role("radio", name="Webhook").check()
    page.get_by_label("Verify by").select_option("github")
    page.get_by_label("Params from the body").fill("ref: head_commit.id")
    page.get_by_label("Secret", exact=True).fill("${{ secrets.HOOKS }}")
    expect(page.locator(".trigger-preview")).to_contain_text("called with GitHub's signature")
    page.get_by_role("button", name="Save job").click()
    expect(page.locator(".trigger .field .fault")).to_contain_text("did you mean 'HOOK'?")
    assert serious_findings(page) == []
    page.get_by_label("Secret", exact=True).fill("${{ secrets.HOOK }}")
    page.get_by_role("button", name="Save job").click()
    expect(page.get_by_text("No deliveries yet")).to_be_visible()

    address = page.locator("#schedules code").inner_text().removeprefix("POST ")
    body = b'{"head_commit": {"id": "c0ffee"}}'
    for secret in (SECRET, SECRET, "wrong", "wrong"):
        page.request.post(address, data=body, headers=github(body, "<b>one</b>", secret))

    rows = page.locator("#deliveries tbody tr")
    expect(rows).to_contain_text(["its signature is wrong (2 times", "Repeated", "<b>one</b>"])
    assert serious_findings(page) == []
    rows.last.get_by_role("link").click()
    expect(page.get_by_text("c0ffee")).to_be_visible()
