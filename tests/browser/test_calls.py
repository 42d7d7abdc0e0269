"""Connections, rates, expectations and process settings, as people use them, with a real node."""

import os
from contextlib import closing
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from jobs.models import Task
from jobs.operations.secrets import set_secret
from tests.browser.conftest import add_user, confirm, serious_findings
from tests.rig.jobs import ADMIN, save
from tests.rig.servers import Provider, nginx_wanting_a_certificate, tinyproxy
from tests.rig.tls import Authority


def fill(page, typed):
    for section in page.locator("details.collapsible:not([open]) > summary:visible").all()[::-1]:
        section.click()
    for label, text in typed.items():
        page.get_by_label(label, exact=True).locator("visible=true").first.fill(text)


def press(page, button):
    page.get_by_role("button", name=button, exact=True).click()


def add_pool(page, name, rate):
    page.goto("/pools/")
    fill(page, {"Name": name, "Rate of starts": rate})
    press(page, "Save")
    expect(page.locator("#pools")).to_contain_text(rate)


def schedule(page, typed):
    page.goto("/tasks/new/")
    page.get_by_text("HTTP call").click()
    fill(page, typed)
    press(page, "Schedule task")


def save_and_run(page, kind, typed):
    page.goto("/jobs/-/new/")
    page.get_by_text(kind).click()
    fill(page, typed | {"Cron expression": "0 0 1 1 *"})
    press(page, "Save job")
    press(page, "Run now")


def now_in(page):
    """The browser's picker writes a whole minute without its seconds."""
    now = page.evaluate("new Date().toLocaleString('sv')")
    return now.replace(" ", "T").removesuffix(":00")


@pytest.fixture
def partner(tmp_path):
    """A service behind a proxy that wants a certificate and a token, and what to type for it."""
    authority = Authority(tmp_path)
    set_secret(ADMIN, "CERT", authority.issue("jobs").read_text())
    set_secret(ADMIN, "CLIENT", "the client's secret")
    set_secret(ADMIN, "PROXY", "proxy-password")
    with (
        closing(Provider("the client's secret")) as provider,
        nginx_wanting_a_certificate(tmp_path, authority, provider.port) as port,
        tinyproxy(tmp_path, "jobs proxy-password") as proxy_port,
    ):
        provider.typed = {
            "URL": f"https://localhost:{port}/v2",
            "Token URL": f"https://localhost:{port}/token",
            "Client id": "jobs",
            "Client secret": "${{ secrets.CLIENT }}",
            "Scope": "reports",
            "Client certificate": "${{ secrets.CERT }}",
            "CA file": str(authority.certificate),
            "Proxy": "http://jobs:${{ secrets.PROXY }}@127.0.0.1:" + str(proxy_port),
        }
        yield provider


def test_an_admin_defines_a_connection_and_an_editor_calls_through_it(
    page, sign_in, nodes, partner
):
    nodes.launch("a")
    add_pool(page, "partner", "5/s")
    page.get_by_role("link", name="Connections").click()
    page.get_by_role("link", name="New connection").click()
    fill(page, partner.typed | {"Name": "partner", "Groups": "billing", "Pool": "partner"})
    fill(page, {"Client secret": "typed in"})
    press(page, "Save connection")
    expect(page.locator("#id_client_secret_error")).to_contain_text("stored as a secret")
    assert serious_findings(page) == []
    fill(page, partner.typed)
    press(page, "Save connection")
    press(page, "Test")
    expect(page.locator("#head")).to_contain_text("Succeeded")

    add_user(page, "ed", lines="editor billing")
    editor = sign_in("ed")
    editor.get_by_role("link", name="Connections").click()
    expect(editor.locator("#connections")).to_contain_text("/v2")
    expect(editor.locator("#connections")).not_to_contain_text("OAuth2")
    task = {"Connection": "partner", "URL": "/remind", "Group": "billing"}
    schedule(editor, task | {"At": now_in(editor)})
    expect(editor.locator("#head")).to_contain_text("Succeeded")
    editor.locator("#runs tbody").get_by_role("link").first.click()
    expect(editor.get_by_text("Authorization: Bearer ***")).to_be_visible()

    calls = [(path, headers["X-Client"]) for path, headers, _ in partner.calls]
    assert calls == [("/v2", "CN=jobs"), ("/v2/remind", "CN=jobs")]
    assert partner.issued[0] not in editor.content()
    save("remind", http={"connection": "partner"})
    page.goto("/pools/")
    expect(page.locator("#pools")).to_contain_text("1 job")


def test_a_task_and_a_backfill_wait_for_a_rate_and_the_task_is_moved(page, nodes, target):
    nodes.launch("a")
    add_pool(page, "partner", "1/h")
    task = {"URL": target.url, "Pool": "partner"}
    schedule(page, task | {"At": now_in(page)})
    expect(page.locator("#head")).to_contain_text("Succeeded")
    schedule(page, task | {"At": now_in(page), "Key": "second"})
    expect(page.locator("#why")).to_contain_text("starts 1/h: its turn is expected in")
    its_page, waiting = page.url, Task.objects.filter(key="second")
    slot = waiting.get().slot

    save("report", {"cron": "0 0 1 1 *"}, http=target.url, pool="partner")
    page.goto("/jobs/default/report/backfill/")
    fill(page, {"From": "2020-01-01T00:00", "To": "2021-06-01T00:00"})
    confirm(page, "Backfill")
    expect(page.locator("#history").get_by_text("its turn is expected in")).to_have_count(2)

    page.goto(its_page)
    page.get_by_role("link", name="Move").click()
    fill(page, {"Due": "2100-01-01T09:00", "Expires": "2099-01-01T09:00"})
    press(page, "Move task")
    expect(page.locator("#id_at_error")).to_contain_text("Is after the task's “Expires”")
    assert serious_findings(page) == []
    fill(page, {"Expires": ""})
    press(page, "Move task")
    expect(page.get_by_text("Moved default/second.")).to_be_visible()
    assert waiting.values_list("slot", "at").get() == (slot, datetime(2100, 1, 1, 8, tzinfo=UTC))

    page.goto("/admin/jobs/task/?q=second")
    page.locator(".action-select").check()
    page.locator("select[name=action]").select_option("move")
    page.get_by_label("Move to:").fill("2101-01-01T09:00")
    page.locator("button[name=index]").click()
    expect(page.get_by_text("Moved 1 task.")).to_be_visible()
    assert (waiting.get().at, len(target.calls)) == (datetime(2101, 1, 1, 8, tzinfo=UTC), 1)


def test_a_job_says_what_a_success_is_and_what_to_retry(page, nodes, target):
    nodes.launch("a")
    page.goto("/jobs/-/new/")
    url, connection = (page.locator(f"#http-{key}") for key in ("url", "connection"))
    assert url.bounding_box()["width"] > connection.bounding_box()["width"]
    expect(page.get_by_label("Kill after")).to_have_attribute("placeholder", "10s")
    call = {"URL": f"{target.url}/status/404", "Expected status": "200, 404"}
    retries = {"Retries": "1", "Retry delay": "1s", "Retry on": "404, 5xx"}

    save_and_run(page, "HTTP call", call | retries | {"Name": "a", "Expected JSON": '{"ok": true}'})

    page.goto("/jobs/default/a/")
    expect(page.locator("#history").get_by_text("the reply is not JSON")).to_have_count(2)


def test_a_command_gets_its_user_variables_memory_and_time_to_stop(page, nodes):
    nodes.launch("a", env={"AWS_REGION": "eu-1"})
    user = "nobody" if os.geteuid() == 0 else os.environ["USER"]
    command = """trap 'sleep 1; echo "$(id -un) in $AWS_REGION"; exit' TERM; sleep 60 & wait"""
    process = {"Command": command, "User": user, "Folder": "/", "Inherited variables": "AWS_*"}
    limits = {"Timeout": "2s", "Kill after": "30s"}
    save_and_run(page, "Shell command", process | limits | {"Name": "a"})
    expect(page.get_by_text(f"{user} in eu-1")).to_be_visible()

    greedy = {"Command": "head -c 60M /dev/zero | tail | sleep 60", "Memory limit": "20M"}
    save_and_run(page, "Shell command", greedy | {"Name": "b"})
    expect(page.get_by_text("it used more than its 20M of memory").first).to_be_visible()
