import json

import pytest
from django.db import OperationalError
from django.utils import timezone

from jobs.api.request import LARGEST_JSON
from jobs.models import AuditEntry, Secret, Token
from scheduler_site.web.limits import LARGEST_FORM, LARGEST_UPLOAD
from tests.jobs.api.conftest import CALL, fields
from tests.rig.api import Caller

JOB = "jobs/default/job"


def nested(depth):
    return b'{"http": {"url": "http://a", "json": %b%b}}' % (b"[" * depth, b"]" * depth)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"a": }', "line 1 column 7"),
        (b'{"retries": NaN}', "JSON"),
        (b'{"a": "\xff"}', "JSON"),
        (b'{"a": "\\ud800"}', "JSON"),
        (nested(39), "more than 40 deep"),
        (nested(100_000), "JSON"),
    ],
    ids=range(6),
)
def test_an_unreadable_body_is_refused_with_the_cause(api, body, cause):
    reply = api.put(JOB, body)
    assert (reply.status_code, cause in reply.json()["detail"]) == (400, True)


def test_the_deepest_body_and_one_with_a_byte_order_mark_are_taken(api):
    assert api.put(JOB, nested(38)).status_code == 201
    assert api.put(JOB, json.dumps(CALL).encode("utf-8-sig")).status_code == 200


def test_a_request_past_a_limit_is_refused_by_its_length(api, client):
    assert api.put(JOB, b" " * (LARGEST_JSON + 1)).status_code == 413
    reply = api.client.generic("POST", "/api/v1/apply", CONTENT_LENGTH=str(LARGEST_UPLOAD + 1))
    assert (reply.status_code, reply.json()["detail"]) == (413, "the request is larger than 48 MB")
    form = client.generic("POST", "/accounts/login/", CONTENT_LENGTH=str(LARGEST_FORM + 1))
    assert form.status_code == 413


def test_errors_outside_an_operation_are_json_too(api, monkeypatch):
    def outage():
        raise OperationalError

    monkeypatch.setattr("cluster.api.nodes.node_rows", outage)
    api.client.raise_request_exception = False
    replies = [api.get("nothing"), api.delete("jobs"), api.get("jobs/a/%00"), api.get("nodes")]
    assert [reply.status_code for reply in replies] == [404, 405, 400, 503]
    assert all(reply.json()["detail"] for reply in replies)


def test_a_token_is_shown_once_and_stored_only_as_a_hash(api, client):
    made = api.post("tokens", {"name": "ci", "role": "viewer", "groups": ["a"]}).json()
    kept = str([*Token.objects.values(), *AuditEntry.objects.values(), api.every("tokens")])
    assert made["token"][3:-4] not in kept
    bearer = {"Authorization": f"Bearer {made['token']}"}
    assert client.get("/api/v1/jobs", headers=bearer).status_code == 200
    assert api.every("tokens")[0]["last_used_at"]
    api.delete(f"tokens/{made['id']}")
    refused = client.get("/api/v1/jobs", headers=bearer)
    assert (refused.status_code, refused["WWW-Authenticate"]) == (401, "Bearer")


def test_a_token_stops_working_when_it_expires(api):
    asked = {"name": "ci", "role": "viewer", "expires_at": "2020-01-01T00:00:00Z"}
    assert fields(api.post("tokens", asked)) == ["expires_at"]
    Token.objects.update(expires_at=timezone.now())
    assert api.get("jobs").status_code == 401


def test_the_command_prints_a_token_alone_and_can_revoke_it(tickwell, client):
    made = tickwell("token", "ci", "--role", "operator", "--group", "a", "--expires", "1h")
    bearer = {"Authorization": f"Bearer {made.stdout.removesuffix(chr(10))}"}
    pauses = [client.post(f"/api/v1/groups/{group}/pause", headers=bearer) for group in "ab"]
    assert [reply.status_code for reply in pauses] == [204, 403]
    assert Token.objects.get().expires_at
    assert tickwell("token", "ci", "--revoke").returncode == 0
    assert client.get("/api/v1/jobs", headers=bearer).status_code == 401


def test_a_secret_can_be_written_and_never_read(api):
    replies = [
        api.put("secrets/KEY", {"value": "hush-hush"}),
        api.put("secrets/a-b", {"value": "hush-hush"}),
        *map(api.get, ("secrets", "secrets/KEY", "audit")),
    ]
    assert [reply.status_code for reply in replies] == [200, 422, 200, 405, 200]
    assert not any("hush" in reply.text for reply in replies)
    assert Secret.objects.get().reveal() == "hush-hush"


def test_the_audit_trail_says_who_did_what_and_how(api):
    editor = Caller("editor")
    editor.put(JOB, CALL)
    editor.put(JOB, CALL | {"retries": 1})
    api.post(f"{JOB}/run")
    ran, changed, _ = api.every("audit?job=default/job&limit=2")
    assert (ran["actor"], ran["interface"], ran["verb"]) == ("token admin", "API", "ran")
    assert changed["after"] == changed["before"] | {"retries": 1}
    assert len(api.every("audit?actor=token editor")) == 2
