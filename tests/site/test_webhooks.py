"""What a webhook's address accepts and refuses."""

import json
from contextlib import closing
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

import pytest
from django.test import Client

from jobs.models import Delivery, Run, Secret, Trigger
from jobs.operations import webhooks
from jobs.operations.secrets import set_secret
from scheduler_site.web import hooks
from tests.rig.api import new_token
from tests.rig.jobs import ADMIN, ended, save
from tests.rig.webhooks import SECRET, bearer, github, hooked, post, send, standard, webhook

pytestmark = pytest.mark.django_db
SENDERS = pytest.mark.parametrize("sender", [bearer, github, standard])
WRONG = "whsec_d3Jvbmc="
PUSH = {"head_commit": {"id": "c0ffee", "message": "a & b = ü+"}, "sizes": [3, {"big": True}]}


def deliveries(*columns):
    return list(Delivery.objects.order_by("pk").values_list(*columns))


@SENDERS
def test_a_delivery_makes_a_run_and_its_repeat_makes_none(sender):
    paths = {"ref": "head_commit.id", "big": "sizes.1.big", "sizes": "sizes"}
    hooked(webhook(verify=sender.__name__, params=paths) | {"params": {"ref": "main", "n": 1}})

    first, again = send(PUSH, sender, key="one"), send({}, sender, key="one")

    run = Run.objects.get()
    assert (first.status_code, again.status_code) == (202, 200)
    assert first.json() | {"repeated": True} == again.json()
    assert (first.json()["id"], first.json()["repeated"]) == (run.pk, False)
    assert run.cause == "webhook"
    assert run.params == {"ref": "c0ffee", "big": True, "sizes": PUSH["sizes"], "n": 1}
    assert deliveries("outcome", "key", "run") == [
        ("accepted", "one", run.pk),
        ("repeated", "one", run.pk),
    ]
    assert send(PUSH, sender, key="two").json()["id"] != run.pk


def test_deliveries_with_no_id_each_run():
    hooked()
    assert send().json()["id"] != send().json()["id"]


def test_the_example_in_githubs_documentation_is_verified():
    hooked(webhook(verify="github"))
    set_secret(ADMIN, "HOOK", "It's a Secret to Everybody")
    digest = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    assert post(b"Hello, World!", {"X-Hub-Signature-256": f"sha256={digest}"}).status_code == 202


@SENDERS
def test_a_stranger_cannot_tell_a_webhook_from_no_job(sender, monkeypatch):
    hooked(webhook(verify=sender.__name__))
    save("plain")
    waits = []
    monkeypatch.setattr(hooks, "_in_even_time", lambda reply, _: waits.append(reply) or reply)

    replies = [
        send(PUSH, sender, secret=WRONG),
        post(b"{}", {}),
        post(b"{}", dict.fromkeys(sender(b"{}"), "é²")),
        send(PUSH, bearer, secret=new_token("admin")),
        send(PUSH, sender, "default/plain"),
        send(PUSH, sender, "no/such"),
    ]

    assert len({(each.status_code, each.content, str(each.headers)) for each in replies}) == 1
    assert replies[0].status_code == 401
    assert waits == replies
    assert not Run.objects.exists()


@pytest.mark.parametrize("sender", [github, standard])
def test_a_signature_covers_the_body_and_a_token_is_no_signature(sender):
    hooked(webhook(verify=sender.__name__))
    assert post(b'{"a": 2}', sender(b'{"a": 1}')).status_code == 401
    assert send(sender=bearer).status_code == 401


@pytest.mark.parametrize(("minutes", "status"), [(-6, 401), (-3, 202), (3, 202), (7, 401)])
def test_a_timestamp_must_be_near_the_present(minutes, status):
    hooked(webhook(verify="standard"))
    at = datetime.now(UTC) + timedelta(minutes=minutes)
    assert send(sender=standard, at=at).status_code == status
    assert ("timestamp" in Delivery.objects.get().reason) == (status == 401)


def test_one_of_several_signatures_is_enough_and_only_the_signed_id_counts():
    hooked(webhook(verify="standard"))
    headers = standard(b"{}")
    headers["webhook-signature"] = f"v1,b2xk v1a,b2xk {headers['webhook-signature']}"
    assert post(b"{}", headers).status_code == 202
    assert post(b"{}", headers | {"Idempotency-Key": "another"}).status_code == 200
    assert post(b"{}", headers | {"webhook-id": "another"}).status_code == 401


def test_the_secret_opens_nothing_else():
    hooked()
    assert Client(headers=bearer()).get("/api/v1/jobs/default/job").status_code == 401
    assert Client(headers=bearer()).get("/hooks/default/job").json()["detail"] == (
        "method not allowed"
    )


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda: set_secret(ADMIN, "HOOK", " "), "is blank"),
        (lambda: set_secret(ADMIN, "HOOK", "not base64!"), "must be whsec_"),
        (lambda: Secret.objects.update(sealed="x"), "under another key"),
        (lambda: Secret.objects.all().delete(), "there is no secret HOOK"),
        (lambda: Trigger.objects.update(definition={"webhook": "new"}), "can't read"),
    ],
)
def test_a_broken_webhook_refuses_and_says_why_only_on_its_page(damage, reason):
    hooked(webhook(verify="standard"))
    damage()
    reply = send(sender=standard)
    assert (reply.status_code, reason in reply.text) == (401, False)
    assert reason in Delivery.objects.get().reason


def test_githubs_form_is_read_and_its_ping_starts_nothing():
    hooked(webhook(verify="github", params={"message": "head_commit.message"}))
    form = urlencode({"payload": json.dumps(PUSH, ensure_ascii=False)}).encode()

    assert post(b"{}", github(b"{}") | {"X-GitHub-Event": "ping"}).status_code == 200
    assert post(form, github(form), kind="application/x-www-form-urlencoded").status_code == 202

    assert Run.objects.get().params == {"message": "a & b = ü+"}
    assert deliveries("outcome") == [("ignored",), ("accepted",)]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 422, "params.ref: the body has no head.id"),
        (b'{"head": null}', 422, "the body has no head.id"),
        (b'{"head": ["id"]}', 422, "the body has no head.id"),
        (b"<xml/>", 400, "can't be read as JSON"),
        (b'{"head": {"id": "\xff"}}', 400, "can't be read as JSON"),
        (b'{"head": {"id": "\\ud800"}}', 400, "can't be read as JSON"),
        (b'{"head": {"id": NaN}}', 400, "can't be read as JSON"),
        (b"[" * 5000, 400, "can't be read as JSON"),
        (b'{"head": {"id": 1e999}}', 422, "not a finite number"),
        (b'{"head": {"id": "a\\u0000"}}', 422, "params.ref: holds a NUL"),
        (b'{"head": {"id": {"\\u0000": "\\u0000"}}}', 422, "params.ref: holds a NUL"),
        (b'{"head": {"id": "%s"}}' % (b"x" * 70_000), 422, "larger than 64 kB"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_body_is_refused_and_its_id_can_be_used_again(body, status, cause):
    hooked(webhook(params={"ref": "head.id"}))
    reply = send(body, key="one")
    assert reply.status_code == status
    assert cause in reply.json()["detail"]
    assert cause in Delivery.objects.get(outcome="refused").reason
    assert send({"head": {"id": 1}, "unused": "\0"}, key="one").status_code == 202


def test_a_missing_path_leaves_the_jobs_own_param():
    hooked(webhook(params={"ref": "head.id"}), params={"ref": "main"})
    assert (send().status_code, Run.objects.get().params) == (202, None)


def test_any_id_can_be_stored():
    hooked()
    keys = ["\0é" + "k" * 4000 + end for end in "ab"]
    assert [send(key=key).status_code for key in (*keys, keys[0])] == [202, 202, 200]


def test_a_strangers_flood_is_one_row_and_locks_nobody_out(monkeypatch):
    monkeypatch.setattr(webhooks, "MOST_A_MINUTE", 2)
    monkeypatch.setattr(hooks, "REFUSAL_SECONDS", 0)
    hooked()
    for n in range(20):
        send(secret=f"guess {n}", key=str(n))
        send(job=f"default/guess-{n}")

    assert send(key="7").status_code == 202
    assert deliveries("outcome", "count", "key") == [("refused", 20, ""), ("accepted", 1, "7")]


@pytest.mark.parametrize("limit", ["MOST_WAITING", "MOST_A_MINUTE"])
def test_a_verified_flood_is_refused_until_there_is_room(limit, monkeypatch):
    monkeypatch.setattr(webhooks, limit, 3)
    monkeypatch.setattr(webhooks, "KEPT", 4)
    hooked()
    send(secret=WRONG)

    replies = [send(key=str(n)) for n in range(6)]

    assert [reply.status_code for reply in replies] == [202] * 3 + [429] * 3
    assert replies[-1]["Retry-After"] == "60"
    assert deliveries("key") == [("",), ("2",), ("3",), ("4",), ("5",)]
    assert send(key="0").status_code == 200
    long_ago = datetime.now(UTC) - timedelta(minutes=2)
    over = {"state": "cancelled", "finished_at": long_ago}
    Run.objects.update(**(over if limit == "MOST_WAITING" else {"scheduled_for": long_ago}))
    assert send(key="5").status_code == 202


@pytest.mark.django_db(transaction=True)
def test_through_the_web_server_to_a_node(serve, nodes):
    hooked(webhook(params={"ref": "ref"}), shell='printf %s "$TICKWELL_PARAM_REF"')
    server, text = serve("web", "--port", 0, "--workers", 1), "$(id) ${{ secrets.HOOK }}"
    nodes.start("a")

    def call(job, body, **headers):
        with closing(HTTPConnection(urlsplit(server.url).netloc, timeout=20)) as web:
            web.request("POST", f"/hooks/default/{job}", body, bearer() | headers)
            reply = web.getresponse()
            return reply.status, json.load(reply)

    status, run = call("job", iter([json.dumps({"ref": text}).encode()]))  # In chunks.
    assert (status, ended(Run(pk=run["id"])).output) == (202, text)

    # No body follows, so these are answered only if none is waited for.
    large = [call(job, None, **{"Content-Length": str(2**20 + 1)}) for job in ("job", "absent")]
    assert large == [(413, {"detail": "the request is larger than 1 MB", "errors": []})] * 2
    assert deliveries("outcome") == [("accepted",), ("refused",)]
    assert SECRET not in server.output
