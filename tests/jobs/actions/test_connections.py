"""Calls through a connection, on a real node and against real servers."""

import json
from base64 import b64encode
from contextlib import closing

import pytest
from standardwebhooks import Webhook

from jobs.engine.sql import database_now
from jobs.models import Role, Run
from jobs.operations.access import Actor
from jobs.operations.connections import save_connections
from jobs.operations.running import run_now
from jobs.operations.saving import save_jobs
from jobs.operations.secrets import set_secret
from jobs.operations.tasks import schedule_tasks
from jobs.specs.connection import ConnectionSpec
from jobs.specs.task import TaskSpec
from tests.rig.api import Caller
from tests.rig.jobs import ADMIN, ended, outcome, save, save_all, spec, start
from tests.rig.proxy import Proxy
from tests.rig.servers import Provider, nginx_wanting_a_certificate, tinyproxy
from tests.rig.tls import Authority
from tests.rig.waiting import wait_for

EDITOR = Actor("ed", "API", ((Role.EDITOR, "billing"),))
CLIENT_SECRET, SIGNING_SECRET = "s3cret: +/é", f"whsec_{b64encode(b'k' * 24).decode()}"


def connect(url, **settings):
    save_connections(ADMIN, [ConnectionSpec.parse({"name": "partner", "url": url, **settings})])


def oauth2(url, **more):
    set_secret(ADMIN, "CLIENT", CLIENT_SECRET)
    login = {"client_id": "jobs", "client_secret": "${{ secrets.CLIENT }}", "scope": "reports"}
    return {"token_url": f"{url}/token", **login, **more}


def call(path="/", **settings):
    return outcome(http={"connection": "partner", "url": path, **settings})


@pytest.fixture
def provider():
    with closing(Provider(CLIENT_SECRET)) as server, closing(Proxy(server.port, 0.005)) as link:
        server.url, server.link_port = f"http://127.0.0.1:{link.port}", link.port
        yield server


def test_an_editors_task_calls_through_a_proxy_with_a_certificate_and_a_token(
    nodes, provider, tmp_path
):
    authority = Authority(tmp_path)
    secrets = {"CERT": authority.issue("jobs").read_text(), "SIGN": SIGNING_SECRET}
    for name, value in (secrets | {"KEY": "the-api-key", "PROXY": "proxy-password"}).items():
        set_secret(ADMIN, name, value)
    nodes.start("a")
    with (
        nginx_wanting_a_certificate(tmp_path, authority, provider.link_port) as port,
        tinyproxy(tmp_path, "jobs proxy-password") as proxy_port,
    ):
        settings = {
            "groups": ["billing"],
            "headers": {"X-Key": "${{ secrets.KEY }}", "X-Typed": "typed-credential"},
            "oauth2": oauth2(url := f"https://localhost:{port}"),
            "ca_file": str(authority.certificate),
            "proxy": "http://jobs:${{ secrets.PROXY }}@127.0.0.1:" + str(proxy_port),
            "signing_secret": "${{ secrets.SIGN }}",
        }
        connect(f"{url}/v2", client_cert="${{ secrets.CERT }}", **settings)
        http = {"connection": "partner", "method": "POST", "url": "/remind", "json": {"id": 7}}
        http["headers"] = {"x-key": "the editor's"}
        written = {"at": database_now(), "group": "billing", "http": http}

        [task] = schedule_tasks(EDITOR, [TaskSpec.parse(written)])

        run = ended(Run.objects.get())
        assert (run.state, run.reason, run.command) == ("succeeded", "", f"POST {url}/v2/remind")
        [(path, headers, body)] = provider.calls
        assert (path, headers["X-Client"]) == ("/v2/remind", "CN=jobs")
        assert headers.get_all("X-Key") == ["the-api-key"]
        assert Webhook(SIGNING_SECRET).verify(body, dict(headers)) == {"id": 7}
        assert headers["webhook-id"] == str(task.slot)
        assert f"CONNECT localhost:{port}" in (tmp_path / "proxy.log").read_text()
        assert "Authorization: Bearer ***" in run.output
        assert not {"the-api-key", "typed-credential", *provider.issued} & set(run.output.split())

        connect(f"{url}/v2", **settings)
        assert call().reason == "no access token: the token URL answered 400"
        set_secret(ADMIN, "PROXY", "another")
        assert call().reason.startswith("no access token: the proxy answered 40")


@pytest.mark.parametrize("place", ["header", "body"])
def test_one_token_serves_many_calls_and_is_renewed_once_after_a_401(nodes, provider, place):
    nodes.start("a")
    connect(provider.url, oauth2=oauth2(provider.url, credentials_in=place))
    runs = run_now(
        ADMIN, save_all(spec(f"j{n}", http={"connection": "partner"}) for n in range(20))
    )
    assert ({ended(run).state for run in runs}, len(provider.issued)) == ({"succeeded"}, 1)

    provider.valid.clear()
    renewed = call()
    assert (renewed.state, len(provider.issued), len(provider.calls)) == ("succeeded", 2, 22)
    assert renewed.output.count("Authorization") == 1

    provider.validate_bearer_token = lambda *_: False
    assert (call().reason, len(provider.calls)) == ("HTTP 401 Unauthorized", 24)


def test_a_token_is_renewed_before_it_expires_and_a_refusal_names_its_cause(nodes, provider):
    nodes.start("a")
    connect(provider.url, oauth2=oauth2(provider.url))
    provider.life = 1

    wait_for(lambda: call() and len(provider.issued) == 2, "it is renewed, with no 401")

    assert set(Run.objects.values_list("state", "code")) == {("succeeded", 200)}
    set_secret(ADMIN, "CLIENT", "wrong")
    assert call().reason == "no access token: the token URL answered 401 (invalid_client)"


def test_no_path_param_or_redirect_leaves_the_base(nodes, target):
    nodes.start("a")
    connect(f"{target.url}/v2/", headers={"X-Key": "k"})
    ways_out = ["/../x", "..", "/a/%2e%2e/%2E%2E/x", "/..%2fx", "/%252e%252e/x", "/..;/x", "/..\\x"]

    for path in [*ways_out, f"/%{'25' * 9}2e./x"]:
        assert call(path).reason == "the path leads out of the connection partner", path
    job = save(http={"connection": "partner", "url": "/${{ params.to }}"})
    assert ended(start(job, to="../x")).reason == "the path leads out of the connection partner"
    assert not target.calls
    for path in ("", "a..b/c?up=../", "@127.0.0.2/", "/a%2Fb"):
        assert call(path).state == "succeeded"
    paths = ["/v2/", "/v2/a..b/c?up=../", "/v2/@127.0.0.2/", "/v2/a%2Fb"]
    assert [each.path for each in target.calls] == paths

    connect(f"{target.url}/status/302", headers={"X-Key": "k"})
    for to in ("/elsewhere", "/status/3020", f"http://localhost:{target.server_port}/status/302/"):
        run = call(f"/?to={to}", follow_redirects=True)
        assert run.reason == "redirected out of the connection partner"
    assert call("/?to=", follow_redirects=True).reason == "more than 10 redirects"
    assert all(each.path.startswith("/status/302/") for each in target.calls[len(paths) :])


def test_a_reply_that_quotes_a_credential_does_not_hand_it_to_a_later_step(nodes, provider, target):
    nodes.start("a")
    set_secret(ADMIN, "KEY", "the-api-key")
    headers = {
        "X-Key": "${{ secrets.KEY }}",
        "X-Typed": "typed-value",
        "Accept": "application/json",
    }
    connect(provider.url, groups="billing", headers=headers, oauth2=oauth2(provider.url))
    steps = [
        {"name": "ask", "http": {"connection": "partner", "url": "/json"}},
        {"name": "tell", "http": {"url": target.url, "body": "${{ steps.ask.headers }}"}},
    ]

    [saved] = save_jobs(EDITOR, [spec(group="billing", steps=steps)])

    assert ended(start(saved.job)).state == "succeeded"
    told = json.loads(target.calls[0].body)
    assert [told[name] for name in ("Authorization", *headers)] == [
        "Bearer ***",
        "***",
        "***",
        "application/json",
    ]


def test_denied_networks_hold_for_token_urls_and_proxies_and_behind_them(nodes, target):
    nodes.start("a", env={"TICKWELL_DENIED_NETWORKS": "127.0.0.2"})
    denied = f"http://127.0.0.2:{target.server_port}"

    for url, settings in [
        (target.url, {"oauth2": oauth2(denied)}),
        (target.url, {"proxy": denied}),
        (denied, {"proxy": target.url}),
    ]:
        connect(url, **settings)
        assert "calls to 127.0.0.2 are denied" in call().reason
    assert not target.calls


def test_a_remote_method_takes_a_connection(nodes, target):
    nodes.start("a")
    connect(f"{target.url}/shop", headers={"X-Key": "k"})

    run = outcome(remote_method={"connection": "partner", "bean": "b", "method": "m"})

    [made] = target.calls
    assert (run.state, made.path, made.headers["x-key"]) == (
        "succeeded",
        "/shop/scheduler/invoke",
        "k",
    )
    assert json.loads(made.body)["bean"] == "b"


def test_a_service_uses_a_connection_from_a_job_file_through_the_api(nodes, tickwell, provider):
    nodes.launch("a")
    partner = {"name": "partner", "url": provider.url, "groups": ["billing"], "pool": "partner"}
    file = {
        "pools": {"partner": "5/s"},
        "connections": [partner | {"oauth2": oauth2(provider.url)}],
    }
    assert tickwell("apply", "-", input=json.dumps(file)).returncode == 0
    admin, service = Caller(), Caller("editor", "billing")
    assert admin.post("connections/partner/test", {}).status_code < 300
    task = {"at": "2100-01-01", "key": "k", "group": "billing", "http": {"connection": "partner"}}
    assert service.post("tasks", task).status_code == 201

    assert tickwell("move", "k", "--group=billing", "--to=2020-01-01").returncode == 0

    done = Run.objects.filter(state="succeeded", pool="partner")
    wait_for(lambda: done.count() == len(provider.calls) == 2, "both are called")
    assert "token_url" in admin.get("connections").text
    assert "token_url" not in service.get("connections").text
