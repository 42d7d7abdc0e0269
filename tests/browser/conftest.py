"""A real web server and the machine's Chromium. A console error fails the test."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest
from axe_playwright_python.sync_playwright import Axe
from django.db import connection
from playwright.sync_api import expect, sync_playwright

from tests.rig.processes import TICKWELL
from tests.rig.waiting import wait_for

PASSWORD = "a password for tests"
ZONE = "Europe/Berlin"
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]

expect.set_options(timeout=20_000)


class Server:
    def __init__(self, env, log=None):
        self.env, self.log = env, log
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.start()

    def start(self):
        command = [TICKWELL, "web", "--port", str(self.port), "--workers", "1"]
        self.process = subprocess.Popen(command, env=self.env, stderr=self.log)
        wait_for(lambda: self._listens() or self.process.poll(), "the web server listens")
        assert self.process.poll() is None

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        self.process.kill()
        self.process.wait()
        wait_for(lambda: not self._listens(), "the web server is gone")


@pytest.fixture(scope="package")
def chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("Chromium is not on PATH")
    # While Playwright's loop runs, Django gives this thread another connection. Close each in turn.
    connection.close()
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        # Playwright keeps an event loop on this thread, which Django takes for async code.
        patch.setitem(os.environ, "DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        browser = playwright.chromium.launch(executable_path=program, args=OFFLINE)
        yield browser
        browser.close()
        connection.close()


@pytest.fixture
def server(tickwell_env):
    server = Server(tickwell_env | {"TICKWELL_ADMIN_PASSWORD": PASSWORD})
    yield server
    server.stop()


@pytest.fixture
def console():
    return []


@pytest.fixture
def page(chromium, server, console):
    """Signed in as an admin."""
    context = chromium.new_context(base_url=server.url, timezone_id=ZONE)
    page = context.new_page()
    page.on("console", lambda line: line.type == "error" and console.append(line.text))
    page.on("pageerror", lambda error: console.append(str(error)))
    page.goto("/")
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    yield page
    context.close()
    assert console == []


@pytest.fixture
def sign_in(chromium, server):
    """As another user, in a second browser."""
    context = chromium.new_context(base_url=server.url)

    def as_user(name):
        page = context.new_page()
        page.goto("/")
        page.get_by_label("Username").fill(name)
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()
        return page

    yield as_user
    context.close()


def add_user(page, name, role=None, lines=""):
    page.goto("/accounts/users/new/")
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password", exact=True).fill(PASSWORD)
    if role:
        page.get_by_label("Role in every group").select_option(role)
    page.get_by_label("Roles in single groups").fill(lines)
    page.get_by_role("button", name="Save").click()


def serious_findings(page):
    # Without `preload`, axe would fetch the stylesheets again by addresses of its own making.
    options = {"resultTypes": ["violations"], "preload": False}
    return [
        (
            page.url,
            finding["id"],
            [(node["html"][:120], node["failureSummary"]) for node in finding["nodes"][:3]],
        )
        for finding in Axe().run(page, options=options).response["violations"]
        if finding["impact"] in ("serious", "critical")
    ]


def confirm(page, button):
    page.get_by_role("button", name=button).click()
    page.get_by_role("dialog").get_by_role("button", name=button).click()


def refreshed(page):
    """Waits until a refresh that began after this call has been applied."""
    for _ in range(2):
        page.evaluate("""() => new Promise((done) => {
            live.addEventListener("htmx:afterRequest", done, {once: true});
            htmx.trigger(live, "refresh");
        }).then(() => null)""")


@contextmanager
def database_away():
    name = connection.settings_dict["NAME"]
    with connection._nodb_cursor() as cursor:
        cursor.execute(f'ALTER DATABASE "{name}" ALLOW_CONNECTIONS false')
        try:
            connection.close()
            cursor.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name]
            )
            yield
        finally:
            cursor.execute(f'ALTER DATABASE "{name}" ALLOW_CONNECTIONS true')
