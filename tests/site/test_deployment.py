import json
import secrets
import select
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.browser.conftest import Server
from tests.rig.api import new_token

BEHIND_A_PROXY = {
    "TICKWELL_BEHIND_HTTPS_PROXY": "1",
    "TICKWELL_ALLOWED_HOSTS": "jobs.example.com",
    "TICKWELL_HSTS_ALL": "1",
}
FROM_THE_PROXY = {"Host": "jobs.example.com", "X-Forwarded-Proto": "https"}


def test_the_documented_settings_give_a_clean_deploy_check(tickwell):
    env = BEHIND_A_PROXY | {"TICKWELL_SECRET_KEY": secrets.token_urlsafe(48)}
    checked = tickwell("check", "--deploy", "--fail-level", "WARNING", env=env)
    assert checked.stdout == "System check identified no issues (0 silenced).\n", checked.stderr
    assert tickwell("check", "--deploy", "--fail-level", "WARNING").returncode == 1


@pytest.fixture
def server(tickwell_env, tmp_path):
    with (tmp_path / "web.log").open("w") as log:
        server = Server(tickwell_env | BEHIND_A_PROXY, log)
    yield server
    server.stop()


@pytest.fixture
def send(server):
    def send(method, path, headers, body=None):
        connection = HTTPConnection("127.0.0.1", server.port)
        connection.request(method, path, body, headers)
        reply = connection.getresponse()
        reply.content = reply.read()
        connection.close()
        return reply

    return send


def test_behind_a_proxy_only_probes_are_answered_without_tls(send):
    plain = send("GET", "/accounts/login/", {"Host": "jobs.example.com"})
    assert plain.headers["Location"] == "https://jobs.example.com/accounts/login/"
    secure = send("GET", "/accounts/login/", FROM_THE_PROXY)
    assert "Secure" in secure.headers["Set-Cookie"]
    assert "max-age" in secure.headers["Strict-Transport-Security"]
    assert send("GET", "/accounts/login/", FROM_THE_PROXY | {"Host": "other"}).status == 400
    assert send("GET", "/healthz", {"Host": "jobs.example.com"}).status == 200


@pytest.mark.slow
def test_a_proxys_idle_connection_outlasts_gunicorns_usual_two_seconds(server):
    with closing(HTTPConnection("127.0.0.1", server.port)) as connection:
        connection.request("GET", "/readyz")
        connection.getresponse().read()
        closed, _, _ = select.select([connection.sock], [], [], 4)
    assert not closed


def test_a_chunked_body_is_read(send):
    headers = FROM_THE_PROXY | {"Authorization": f"Bearer {new_token()}"}
    reply = send("PUT", "/api/v1/pools/db", headers, iter([b'{"size"', b": 3}"]))
    assert json.loads(reply.content) == {"name": "db", "size": 3, "rate": None}


def test_probes_are_answered_at_a_containers_own_address(send, tmp_path):
    pod = {"Host": "10.1.2.3:8000"}
    assert [send("GET", path, pod).status for path in ("/readyz", "/healthz")] == [200, 200]
    assert send("GET", "/metrics", pod).status == 401
    scraped = send("GET", "/metrics", pod | {"Authorization": f"Bearer {new_token()}"})
    assert b"tickwell_has_leader 0" in scraped.content
    assert (tmp_path / "web.log").read_text() == ""

    for path in ("/", "/api/v1/jobs", "/readyz/", "/metrics/x"):
        assert send("GET", path, pod).status == 400
        assert send("GET", path, FROM_THE_PROXY | pod).status == 400
    log = (tmp_path / "web.log").read_text()
    assert "add '10.1.2.3' to TICKWELL_ALLOWED_HOSTS" in log
    assert "Traceback" not in log
