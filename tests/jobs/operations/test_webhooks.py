"""A webhook among a job's other settings, and deliveries that meet edits and each other."""

import json
from datetime import timedelta

import pytest
from django.db.models import F

from cluster.duties import pruner
from jobs.exceptions import Conflict, Invalid
from jobs.models import Delivery, Run, Secret, Trigger
from jobs.operations.pausing import set_jobs_paused
from jobs.operations.saving import delete_jobs, save_job
from jobs.operations.secrets import delete_secrets, set_secret
from tests.cluster.duties.test_pruner import keep, prune
from tests.jobs.engine.test_interleaving import open_transaction
from tests.rig.api import Caller
from tests.rig.jobs import ADMIN, save, spec, start
from tests.rig.webhooks import hooked, send, webhook

pytestmark = pytest.mark.django_db(transaction=True)
URL = "http://127.0.0.1:1/"


@pytest.mark.parametrize(
    ("trigger", "problem"),
    [
        ({"webhook": {}}, "webhook.secret: is required"),
        ({"webhook": {"secret": "typed"}}, "webhook.secret: must be stored as a secret"),
        (webhook("ABSENT"), "webhook.secret: there is no secret 'ABSENT'"),
        (webhook(verify="none"), "webhook.verify: "),
        (webhook(params={"ref": "a..b"}), "webhook.params.ref: must be a dotted path"),
        (webhook(params={"a-b": "a"}), "webhook.params.a-b: a name has letters"),
    ],
)
def test_a_bad_webhook_is_not_saved(trigger, problem):
    with pytest.raises(Invalid, match=problem):
        hooked(trigger)


def test_a_placeholder_may_use_a_param_from_the_body():
    hooked(webhook(params={"ref": "ref"}), http=URL + "${{ params.ref }}")
    with pytest.raises(Invalid, match="params has no 'ref'"):
        hooked(webhook(), http=URL + "${{ params.ref }}")


def test_only_an_admin_saves_or_changes_one_and_its_secret_stays():
    set_secret(ADMIN, "HOOK", "value")
    plain, editor = {"http": {"url": URL}}, Caller("editor")
    assert editor.put("jobs/default/job", plain | {"triggers": [webhook()]}).status_code == 403
    assert Caller().put("jobs/default/job", plain | {"triggers": [webhook()]}).status_code == 201
    assert editor.put("jobs/default/job", plain).status_code == 403
    with pytest.raises(Conflict, match="default/job uses the secret HOOK"):
        delete_secrets(ADMIN, list(Secret.objects.all()))


def test_an_export_applies_with_no_change(capsys, tmp_path, call):
    hooked(webhook(verify="github", params={"ref": "commits.0.id"}))
    call("export")
    (file := tmp_path / "jobs.yaml").write_text(capsys.readouterr().out)
    call("apply", str(file), "--json")
    assert [each["change"] for each in json.loads(capsys.readouterr().out)] == ["unchanged"]


def test_a_paused_job_holds_its_deliveries():
    job = hooked()
    send()
    set_jobs_paused(ADMIN, [job], True)
    assert send().status_code == 202
    assert [run.held for run in Run.objects.all()] == [True, True]
    set_jobs_paused(ADMIN, [job], False)
    assert [run.held for run in Run.objects.all()] == [False, False]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"paused": True}, "is paused"),
        ({"starts_at": "2100-01-01"}, "starts at 2100-01-01"),
        ({"ends_at": "2020-01-01"}, "ended at 2020-01-01"),
    ],
)
def test_a_closed_trigger_refuses_all_but_a_repeat(settings, cause):
    hooked()
    send(key="earlier")
    hooked(webhook() | settings)
    reply = send()
    assert (reply.status_code, cause in reply.text) == (409, True)
    assert (send(key="earlier").status_code, Run.objects.count()) == (200, 1)


def test_max_runs_counts_no_repeat_and_outlasts_a_new_secret():
    hooked(webhook() | {"max_runs": 2})
    assert [send(key=key).status_code for key in "aabc"] == [202, 200, 202, 409]
    set_secret(ADMIN, "NEW", "new")
    hooked(webhook("NEW", params={"ref": "ref"}) | {"max_runs": 2})
    assert "has used its 2 runs" in send(secret="new").text


def test_each_of_several_webhooks_has_its_own_secret_and_keeps_its_row():
    set_secret(ADMIN, "NEW", "new")
    hooked(webhook(), webhook("NEW"))
    old, new = Trigger.objects.all()
    assert (send().status_code, send(secret="new").status_code) == (202, 202)
    assert [run.trigger for run in Run.objects.order_by("pk")] == [old, new]
    hooked(webhook("NEW", params={"ref": "ref"}))
    assert Trigger.objects.get() == new


@pytest.mark.parametrize("second", [{}, {"secret": "new"}], ids=["one trigger", "two"])
def test_two_at_once_make_one_run(second):
    set_secret(ADMIN, "NEW", "new")
    hooked(webhook(), webhook("NEW"))
    replies = []
    with open_transaction() as meanwhile:
        replies.append(send(key="one"))
        meanwhile(lambda: replies.append(send(key="one", **second)))
    run = Run.objects.get()
    assert [(r.status_code, r.json()["id"]) for r in replies] == [(202, run.pk), (200, run.pk)]


@pytest.mark.parametrize(
    ("change", "status", "runs"),
    [
        (lambda job: delete_jobs(ADMIN, [job]), 401, []),
        (lambda job: save("job"), 401, []),
        (lambda job: save("job", webhook("NEW")), 401, []),
        (lambda job: save_job(ADMIN, spec("renamed", webhook()), job), 401, []),
        (lambda job: save("job", webhook(params={"a": "a"})), 202, [({"a": 1}, False)]),
        (lambda job: set_jobs_paused(ADMIN, [job], True), 202, [(None, True)]),
    ],
    ids=["delete", "no webhook", "another secret", "rename", "params", "pause"],
)
def test_a_delivery_follows_a_change_that_is_under_way(change, status, runs):
    set_secret(ADMIN, "NEW", "new")
    job, replies = hooked(), []
    with open_transaction() as meanwhile:
        change(job)
        meanwhile(lambda: replies.append(send({"a": 1})))
    assert replies[0].status_code == status
    assert list(Run.objects.values_list("params", "held")) == runs


@pytest.mark.parametrize(
    ("change", "outcome"),
    [
        (lambda job: delete_jobs(ADMIN, [job]), {"state": "cancelled"}),
        (lambda job: set_jobs_paused(ADMIN, [job], True), {"held": True}),
        (lambda job: save("job", webhook(), priority=9), {"priority": 9}),
    ],
    ids=["delete", "pause", "edit"],
)
def test_a_change_reaches_a_delivery_that_is_under_way(change, outcome):
    job = hooked()
    with open_transaction() as meanwhile:
        send()
        meanwhile(lambda: change(job))
    assert Run.objects.values(*outcome).get() == outcome


def test_deliveries_are_listed_for_those_who_view_the_job(capsys, call):
    hooked()
    run = send(key="one").json()["id"]
    send(secret="wrong")
    rows = Caller("viewer").every("jobs/default/job/deliveries?limit=1")
    assert [(row["outcome"], row["run"], row["sender"]) for row in rows] == [
        ("refused", None, "127.0.0.1"),
        ("accepted", run, "127.0.0.1"),
    ]
    call("deliveries", "job", "--json")
    assert json.loads(capsys.readouterr().out) == rows
    call("deliveries", "job")
    assert "its token is wrong" in capsys.readouterr().out


def test_old_deliveries_are_pruned():
    hooked()
    send(secret="wrong")
    send()
    Delivery.objects.update(at=F("at") - timedelta(days=91))
    send(key="recent")
    list(pruner.tidy())
    assert Delivery.objects.get().key == "recent"


def test_an_id_holds_though_the_retention_is_short():
    job = hooked()
    keyed = send(key="one").json()["id"]
    send()
    Run.objects.update(state="cancelled", finished_at=F("scheduled_for") - timedelta(days=1))
    start(job)
    keep(max_runs=1)
    prune()
    assert Run.objects.get(cause="webhook").pk == keyed == send(key="one").json()["id"]
