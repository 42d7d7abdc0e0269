"""Real trouble, as the overview and the cluster page show it."""

import re
import subprocess

import pytest
from playwright.sync_api import expect

from jobs.models import Run
from jobs.operations.running import cancel
from tests.browser.conftest import PASSWORD, Server, confirm, serious_findings
from tests.cluster.database.failover.conftest import pg_auto_failover, site  # noqa: F401
from tests.jobs.pages.conftest import add_job, add_run
from tests.rig.jobs import ADMIN, EVERY_SECOND, outcome, save
from tests.rig.processes import TICKWELL

PATIENT = {"timeout": 60_000}


def line(page, words):
    return page.locator("#attention li", has_text=words)


def test_trouble_leads_to_its_cause_is_acknowledged_and_comes_back(page, nodes):
    nodes.start("a")
    expect(page.get_by_text("All is well")).to_be_visible()
    outcome("report", shell="exit 3")
    line(page, "default/report failed").get_by_role("button", name="Acknowledge").click()
    expect(page.locator("#acknowledged")).to_contain_text("Acknowledged by admin")
    expect(page.get_by_text("Nothing new needs attention")).to_be_visible()
    expect(page.get_by_text("All is well")).to_be_hidden()

    save("stuck", EVERY_SECOND, shell="sleep 600", overlap="skip")
    expect(line(page, "default/stuck seems to have hung")).to_be_visible(**PATIENT)
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert serious_findings(page) == []
    outcome("report", shell="true"), outcome("report", shell="exit 4")
    expect(line(page, "default/report failed")).to_contain_text("Exit code 4")
    line(page, "seems to have hung").get_by_role("link").click()
    hung = Run.objects.get(state="running")
    expect(page.get_by_role("heading", name=f"Run {hung.pk}")).to_be_visible()
    cancel(ADMIN, [hung])


def test_an_outage_and_a_pause_are_events_and_marks_on_the_timeline(page, nodes, proxy):
    node = nodes.start("a", env=proxy.env)
    page.goto("/cluster/")
    proxy.refuse()
    expect(page.get_by_role("region", name="Node a")).to_contain_text("Dead")
    proxy.restore()
    expect(page.locator("#events")).to_contain_text(
        re.compile(r"a was without the database for \d")
    )
    expect(page.locator("#timeline rect.outage")).to_be_visible()
    confirm(page, "Pause the cluster")
    expect(page.locator("#timeline rect.pause")).to_be_visible()
    page.get_by_role("button", name="Resume the cluster").click()
    expect(page.locator("#events")).to_contain_text("The cluster was paused by admin")
    expect(page.locator("#events")).to_contain_text("The cluster was resumed by admin")
    expect(page.locator("#timeline rect.pause")).to_be_visible()
    assert node.row.state == "alive"


class TestWhenTheDatabaseFreezes:
    @pytest.fixture
    def server(self, server, proxy):
        server.stop()
        server.env |= proxy.env
        server.start()
        return server

    def test_the_banner_names_it_and_never_the_web_server(self, page, proxy, console):
        page.evaluate("""() => new MutationObserver(() => {
            window.blamed ||= !document.querySelector("[data-refresh-error=server]").hidden;
        }).observe(document.getElementById("refresh-errors"), {subtree: true, attributes: true})""")
        proxy.stall()
        expect(page.get_by_text("The database can't be reached.")).to_be_visible()
        proxy.restore()
        expect(page.get_by_text("The database can't be reached.")).to_be_hidden()
        assert page.evaluate("window.blamed") is False
        assert all("503" in each for each in console)
        console.clear()


def test_the_brokers_card_and_line_follow_it_down_and_up(broker, page, nodes):
    nodes.start("a")
    card = page.locator("#broker")
    page.goto("/cluster/")
    expect(card).to_contain_text("Connected")
    expect(card).to_contain_text("read by a")
    broker.server.stop()
    try:
        page.goto("/")
        line(page, "1 node can't use RabbitMQ").get_by_role("link").click()
        expect(card).to_contain_text("Out of reach")
        expect(card).to_contain_text("Not being read")
        assert serious_findings(page) == []
    finally:
        broker.server.start()
    expect(card).to_contain_text("read by a")
    expect(card).to_contain_text("Connected")
    page.goto("/")
    expect(page.get_by_text("All is well")).to_be_visible()


class TestWithABackupDatabase:
    @pytest.fixture
    def server(self, site, tickwell_env):  # noqa: F811
        site.start()
        env = tickwell_env | {"DATABASE_URL": site.url, "TICKWELL_ADMIN_PASSWORD": PASSWORD}
        subprocess.run([TICKWELL, "migrate"], env=env, check=True)
        server = Server(env)
        yield server
        server.stop()

    def test_its_card_and_line_follow_it_down_and_up(self, page, site, console):  # noqa: F811
        card = page.locator("#database")
        expect(line(page, "backup")).to_have_count(0)
        page.goto("/cluster/")
        expect(card).to_contain_text("In step")
        expect(card).to_contain_text("Possible now")
        site.second.kill()
        expect(card).to_contain_text("Down", **PATIENT)
        expect(card).to_contain_text("No takeover is possible")
        assert serious_findings(page) == []
        page.goto("/")
        line(page, re.compile("The backup database .* is down")).get_by_role("link").click()
        site.second.start()
        expect(card).to_contain_text("Possible now", **PATIENT)
        page.goto("/")
        expect(line(page, "backup")).to_have_count(0)


def test_work_that_has_since_succeeded_is_repeated_only_after_a_question(page):
    failed = add_run(job := add_job(), "failed", reason="HTTP 503")
    add_run(job, slot=failed.slot, attempt=2)
    page.goto("/runs/?state=failed")
    expect(page.locator(f"#run-{failed.pk}")).to_contain_text("Attempt 2: succeeded")
    page.get_by_role("button", name="Run again").click()
    expect(page.get_by_role("dialog")).to_contain_text("has already succeeded")
    page.get_by_role("button", name="Go back").click()
    assert job.runs.count() == 2
    confirm(page, "Run again")
    expect(page.locator("#attempts")).to_contain_text("Attempt 3")
