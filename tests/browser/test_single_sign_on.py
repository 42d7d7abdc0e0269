"""Against oidc-provider, a certified implementation. `.ci/run` installs it."""

import json
import socket
import subprocess
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import Server
from tests.rig.tls import Authority

PROVIDER = Path(__file__).with_name("provider")
SECRET = "shared-with-the-provider"
PEOPLE = {
    "1": {"preferred_username": "ann", "groups": ["billing-devs"]},
    "2": {"preferred_username": "bob", "groups": ["/staff"]},
    "3": {"email": "cy@example.com", "email_verified": True},
    "4": {"email": "cy@example.com", "email_verified": False},
}


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def set_up(chromium, tickwell_env, tmp_path, stack):
    """Starts both sides with these settings. Its result signs an account in, in a new browser.

    The test calls it, since `capfd` loses the log of a server that a fixture has started.
    """
    if not (PROVIDER / "node_modules").is_dir():
        pytest.skip("it needs: npm ci --prefix tests/browser/provider")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        issuer = f"https://localhost:{probe.getsockname()[1]}"
    authority = Authority(tmp_path / "authority")

    def start(**settings):
        settings |= {"ISSUER": issuer, "CLIENT_ID": "tickwell", "CLIENT_SECRET": SECRET}
        env = {f"TICKWELL_OIDC_{name}": value for name, value in settings.items()}
        env |= {"SSL_CERT_FILE": str(authority.certificate), "no_proxy": "localhost"}
        server = Server(tickwell_env | env)
        stack.callback(server.stop)
        back = f"{server.url}/accounts/oidc/callback/"
        theirs = {
            "issuer": issuer,
            "client": {"client_id": "tickwell", "client_secret": SECRET, "redirect_uris": [back]},
            "people": PEOPLE,
            "pem": str(authority.issue("localhost")),
        }
        command = ["node", PROVIDER / "server.js", json.dumps(theirs)]
        provider = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(provider.kill)
        assert "listening\n" in provider.stdout
        return partial(sign_in, server)

    def sign_in(server, account):
        context = chromium.new_context(base_url=server.url, ignore_https_errors=True)
        page = stack.enter_context(context).new_page()
        page.goto("/jobs/")
        page.get_by_role("link", name="Use single sign-on").click()
        page.get_by_label("Account").fill(account)
        page.get_by_role("button", name="Continue").click()
        return page

    return start


def test_a_group_gives_a_role_and_the_log_explains_one_that_does_not(set_up, capfd):
    sign_in = set_up(ROLES="staff=viewer; billing-devs=editor:billing", SCOPES="profile groups")
    ann = sign_in("1")
    expect(ann.get_by_role("heading", name="Jobs", exact=True)).to_be_visible()
    expect(ann.get_by_text("ann", exact=True)).to_be_visible()
    assert [ann.goto(path).status for path in ("/jobs/-/new/", "/tokens/")] == [200, 403]

    expect(sign_in("2").get_by_text("None of your groups")).to_be_visible()
    assert "refused 'bob': the claim 'groups' has ['/staff']" in capfd.readouterr().err


def test_an_address_gives_a_role_once_it_is_verified(set_up):
    sign_in = set_up(ROLES="cy@example.com=admin", GROUPS_CLAIM="email")
    expect(sign_in("3").get_by_role("link", name="Tokens")).to_be_visible()
    expect(sign_in("4").get_by_text("has not verified your address")).to_be_visible()
