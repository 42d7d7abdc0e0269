"""The client, against the real web server and a node."""

import json
import os
import pickle
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import pytest
from standardwebhooks import Webhook

from tests.rig.proxy import Proxy
from tests.rig.stack import running_stack
from tests.rig.target import Target
from tests.rig.waiting import wait_for
from tickwell_client import (
    BadSignature,
    Client,
    Conflict,
    NotConfigured,
    NotFound,
    Refused,
    StillRunning,
    Unavailable,
    verify_signature,
)

pytestmark = pytest.mark.slow

SECRET = "whsec_c2VjcmV0IGZvciB0aGUgdGVzdHM="
LATER = timedelta(days=1)


@pytest.fixture(scope="module")
def stack():
    target = Target()
    second_time = 'test "$TICKWELL_ATTEMPT" = 2 && echo "n=$TICKWELL_PARAM_N" > "$TICKWELL_OUTPUT"'
    jobs = [
        {"name": "flaky", "shell": {"command": second_time}, "retries": 1, "retry_delay": "50ms"},
        {"name": "fails", "group": "a b", "shell": {"command": "echo sorry; exit 3"}},
        {"name": "once", "http": {"url": f"{target.url}/once"}, "overlap": "allow"},
        {"name": "awaits", "http": {"url": f"{target.url}/awaits"}, "await_result": True},
        {"name": "signed", "http": {"connection": "own", "url": "/signed", "json": {"a": "é"}}},
    ]
    own = {"name": "own", "url": target.url, "signing_secret": "${{ secrets.SIGN }}"}
    with TemporaryDirectory() as folder, running_stack(Path(folder)) as stack:
        stack.command("secret", "set", "SIGN", stdin=SECRET)
        stack.command("apply", "-", stdin=json.dumps({"connections": [own], "jobs": jobs}))
        stack.target, stack.editor = target, stack.token("editor")
        yield stack
    target.close()


@pytest.fixture
def client(stack, monkeypatch):
    monkeypatch.setenv("TICKWELL_URL", f"{stack.url}/")
    monkeypatch.setenv("TICKWELL_TOKEN", f"{stack.editor}\n")
    with Client() as client:
        yield client


@pytest.fixture
def link(stack):
    proxy = Proxy(stack.port, delay=0.002)
    proxy.client = Client(f"http://127.0.0.1:{proxy.port}", stack.editor, retries=1)
    yield proxy
    proxy.close()


def call(stack, path):
    return {"url": f"{stack.target.url}/{path}"}


def test_a_task_is_scheduled_moved_and_run_under_any_key(client, stack):
    key, at = "orders/../1 ?#%é", datetime(2090, 1, 1, 9, 0, 0, 123, UTC)
    task = client.schedule(key=key, at=at, group="shop", http=call(stack, "moved"), timeout=LATER)
    assert (task.key, task.at, task.state, task.repeated) == (key, at, "waiting", False)

    client.move(key, timedelta(), group="shop")

    wait_for(lambda: client.get_task(key, group="shop").succeeded, "it runs")
    assert len(stack.target.calls_to("/moved")) == 1
    with pytest.raises(Conflict, match="has already started"):
        client.move(key, LATER, group="shop")
    with pytest.raises(Conflict):
        client.cancel(key, group="shop")


def test_lists_are_scheduled_and_cancelled(client, stack):
    tasks = client.schedule_many({"at": LATER, "http": call(stack, "no")} for _ in range(3))
    first, *others = [task.key for task in tasks]
    client.cancel(first)
    refused = client.cancel_many([*others, "unknown"])
    assert refused == {"unknown": "the group default has no task with the key 'unknown'"}
    assert [client.get_task(task.key).state for task in tasks] == ["cancelled"] * 3
    assert client.schedule_many([]) == []


@pytest.mark.parametrize("key", [0, 1042, uuid4()], ids=["zero", "number", "uuid"])
def test_a_rows_id_is_a_key_in_every_method(client, stack, key):
    assert client.schedule(key=key, at=LATER, http=call(stack, "no")).key == str(key)
    assert client.move(key, 2 * LATER).key == str(key)
    client.cancel(key)
    assert client.get_task(key).state == "cancelled"
    assert client.cancel_many([key]) == {}
    assert client.run("a b/fails", key=key).id == client.run("a b/fails", key=str(key)).id


def test_a_runs_key_is_any_text_and_an_empty_key_is_not_replaced(client, stack):
    keys = ["Zoë €", "Zo%C3%AB %E2%82%AC", "a\nb", "a", " a"]
    runs = [client.run("a b/fails", key=key).id for key in keys]
    assert [client.run("a b/fails", key=key).id for key in keys] == sorted(set(runs))
    with pytest.raises(ValueError, match="empty"):
        client.run("a b/fails", key="")
    with pytest.raises(ValueError, match="empty"):
        client.schedule(key="", at=LATER, http=call(stack, "no"))


def test_errors_carry_the_servers_words(client, stack):
    with pytest.raises(Refused, match="did you mean 'retries'") as raised:
        client.schedule(http=call(stack, "no"), retires=1)
    assert (raised.value.status, [*raised.value.errors]) == (422, ["retires"])
    assert pickle.loads(pickle.dumps(raised.value)).errors == raised.value.errors
    with pytest.raises(NotFound, match="flaky"):
        client.run("flakey")
    with pytest.raises(Refused, match="the token is unknown"):
        Client(token="wrong").run("once")
    with pytest.raises(ValueError, match="has no time zone"):
        client.schedule(at=datetime(2090, 1, 1), http=call(stack, "no"))


def test_a_reply_that_is_not_tickwells_is_no_refusal(stack):
    for status in (200, 302, 404):
        with pytest.raises(Unavailable, match=f"answered {status}"):
            Client(f"{stack.target.url}/status/{status}", "token").get_task("a")
    with pytest.raises(Unavailable, match="503"):
        Client(f"{stack.target.url}/status/503", "token", retries=1).run("a")
    assert len(stack.target.calls_to("/status/503")) == 2


@pytest.mark.parametrize(("url", "token"), [("", "t"), ("host:80", "t"), ("http://127.0.0.1", "")])
def test_a_missing_setting_is_named(url, token):
    with pytest.raises(NotConfigured, match="TICKWELL_URL" if token else "TICKWELL_TOKEN"):
        Client(url, token)


def test_the_token_can_be_in_a_file(stack, monkeypatch, tmp_path):
    (tmp_path / "token").write_text(f"{stack.editor}\r\n", encoding="utf-8-sig")
    monkeypatch.setenv("TICKWELL_TOKEN_FILE", str(tmp_path / "token"))
    with Client(stack.url) as client, pytest.raises(NotFound):
        client.get_task("none")

    monkeypatch.setenv("TICKWELL_TOKEN", stack.editor)
    with pytest.raises(NotConfigured, match="only one"):
        Client(stack.url)
    Client(stack.url, stack.editor)


@pytest.mark.parametrize(
    ("contents", "cause"), [(None, "No such file"), (b"\n", "empty"), (b"\xff\xfe", "not UTF-8")]
)
def test_a_bad_token_file_is_refused_without_its_path(monkeypatch, tmp_path, contents, cause):
    if contents:
        (tmp_path / "hush").write_bytes(contents)
    monkeypatch.setenv("TICKWELL_TOKEN_FILE", str(tmp_path / "hush"))
    with pytest.raises(NotConfigured, match=f"TICKWELL_TOKEN_FILE.*{cause}") as refused:
        Client("http://127.0.0.1")
    assert "hush" not in str(refused.value)


def test_a_request_whose_reply_is_lost_takes_effect_once(link, client, stack):
    link.on(b"POST /api/v1/tasks", then="lose_reply")
    task = link.client.schedule(at=LATER, http=call(stack, "lost"))
    assert task.repeated

    lost = link.on(b"PATCH", then="lose_reply")
    link.client.move(task.key, timedelta())
    wait_for(lambda: client.get_task(task.key).succeeded, "it runs")
    assert lost.is_set()

    lost = link.on(b"/run", then="lose_reply")
    assert client.wait(link.client.run("once")).succeeded
    assert lost.is_set()
    assert len(json.loads(stack.command("runs", "--job", "once", "--json"))) == 1
    assert len(stack.target.calls_to("/lost")) == 1


def test_a_server_that_is_away_is_unavailable(link):
    link.refuse()
    with pytest.raises(Unavailable, match=f"no answer from http://127.0.0.1:{link.port}"):
        link.client.run("once")


def test_a_forked_child_has_connections_of_its_own(link, monkeypatch):
    link.client.cancel_many([])
    monkeypatch.setattr(os, "getpid", lambda: -1)
    link.client.cancel_many([])
    link.client.cancel_many([])
    assert len(link.links) == 2


def test_a_wait_follows_retries_to_the_last_attempt(client):
    run = client.wait(client.run("flaky", {"n": 7}))
    assert (run.succeeded, run.attempt, run.outputs) == (True, 2, {"n": "7"})
    run = client.wait(client.run("a b/fails").id)
    assert (run.state, run.reason, run.output) == ("failed", "exit code 3", "sorry\n")


def test_a_result_is_reported_by_the_runs_key(client, stack):
    run = client.run("awaits")
    [called] = wait_for(lambda: stack.target.calls_to("/awaits"), "it is called")
    with pytest.raises(StillRunning):
        client.wait(run, timeout=0.05)

    client.report(called.headers["idempotency-key"], outputs={"rows": 3}, attempt=called.attempt)

    assert client.wait(run).outputs == {"rows": 3}
    with pytest.raises(Conflict):
        client.report(run, success=False)


def test_a_real_calls_signature_is_verified(client, stack):
    run = client.wait(client.run("signed"))
    [called] = stack.target.calls_to("/signed")
    assert verify_signature(SECRET, called.headers, called.body) == run.data["key"]


def signed(age=timedelta(), secret=SECRET):
    at = datetime.now(UTC) - age
    signature = Webhook(secret).sign("run", at, "body")
    stamp = str(int(at.timestamp()))
    return {"Webhook-Id": "run", "Webhook-Timestamp": stamp, "Webhook-Signature": signature}


def test_only_a_recent_signature_of_this_body_and_secret_passes():
    good = signed()
    several = good | {"Webhook-Signature": f"v1,b2xk {good['Webhook-Signature']}"}
    assert verify_signature(SECRET, several, b"body") == "run"
    for headers, body in [
        (good, b"other"),
        (good | {"Webhook-Id": "other"}, b"body"),
        (good | {"Webhook-Signature": "é"}, b"body"),
        (signed(secret="whsec_b3RoZXI="), b"body"),
        (signed(timedelta(minutes=10)), b"body"),
        (signed(timedelta(minutes=-10)), b"body"),
        ({}, b"body"),
    ]:
        with pytest.raises(BadSignature):
            verify_signature(SECRET, headers, body)
    with pytest.raises(ValueError, match="whsec_"):
        verify_signature("", good, b"body")
