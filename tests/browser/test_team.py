from playwright.sync_api import expect

from jobs.models import Secret
from jobs.operations.access import Actor
from tests.browser.conftest import confirm, serious_findings

FILE = b"jobs: [{name: tidy, retries: %d, shell: {command: 'true'}}]"


def test_an_admin_sets_up_a_token_a_secret_and_a_user(page):
    page.get_by_role("link", name="Tokens").click()
    page.get_by_label("Name").fill("deploy")
    page.get_by_role("button", name="Make the token").click()
    token = page.locator("#made").inner_text()
    assert Actor.bearing(token)
    assert serious_findings(page) == []
    confirm(page, "Revoke")
    expect(page.get_by_text("Revoked", exact=True)).to_be_visible()
    assert (token in page.content(), Actor.bearing(token)) == (False, None)

    page.get_by_role("link", name="Secrets").click()
    page.get_by_label("Name").fill("KEY")
    page.get_by_label("Value").fill("two\nlines")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("cell", name="KEY")).to_be_visible()
    assert Secret.objects.get().reveal() == "two\nlines"
    assert serious_findings(page) == []

    page.get_by_role("link", name="Users").click()
    page.get_by_role("link", name="New user").click()
    page.get_by_label("Name").fill("ann")
    page.get_by_label("Password", exact=True).fill("a long password")
    page.get_by_label("Roles in single groups").fill("editor billing")
    assert serious_findings(page) == []
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Editor of billing")).to_be_visible()
    assert serious_findings(page) == []


def test_a_file_is_previewed_applied_and_found_in_the_audit_trail(page):
    for retries in (1, 2):
        page.goto("/jobs/")
        page.get_by_role("link", name="Import").click()
        file = {"name": "jobs.yaml", "mimeType": "application/yaml", "buffer": FILE % retries}
        page.get_by_label("Job files").set_input_files(file)
        page.get_by_role("button", name="Preview").click()
        expect(page.get_by_text(f"+retries: {retries}")).to_be_visible()
        assert serious_findings(page) == []
        page.get_by_role("button", name="Apply").click()
        expect(page.get_by_text("Applied jobs.yaml")).to_be_visible()
    page.get_by_role("link", name="Audit trail").click()
    expect(page.get_by_text("-retries: 1")).to_be_visible()
    assert serious_findings(page) == []


def test_the_reference_loads_nothing_from_elsewhere(page, server):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.get_by_role("link", name="API", exact=True).click()
    page.get_by_text("/api/v1/jobs/{group}/{name}/run", exact=True).click()
    expect(page.locator("#run_job").get_by_text("Idempotency-Key")).to_be_visible()
    assert {url.startswith(server.url) for url in asked} == {True}
    assert serious_findings(page) == []
