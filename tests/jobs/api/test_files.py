"""Several files with variables, and the token that may only plan."""

import json

import pytest
from django.contrib.auth.models import User

from jobs.models import Grant, Job, Role, Token
from jobs.operations.access import Actor
from jobs.operations.secrets import set_secret
from jobs.operations.tokens import TokenSpec, create_token, end_tokens_beyond_rights
from jobs.specs.credentials import MASK
from tests.jobs.jobfile.files import apply
from tests.rig.api import Caller
from tests.rig.jobs import ADMIN
from tests.site.access.test_walk import contents

pytestmark = pytest.mark.django_db

PLAN = "apply/files?dry_run=true&prune=true"
EVERYTHING = """\
pools: {db: "${{ vars.N }}"}
retention:
  max_runs: 10${{ vars.N }}
connections:
  - {name: c, url: "http://a/${{ vars.N }}", headers: {X-Key: "${{ vars.KEY }}"}}
apps:
  - {name: shop, interpreter: p, cwd: "/${{ vars.N }}", env: {PASSWORD: "${{ vars.KEY }}"}}
channels:
  - {name: own, url: "json://127.0.0.1/${{ vars.KEY }}"}
  - {name: shared, secret: STORED, at_most_every: "${{ vars.N }}m"}
alerts:
  - {name: all, channel: own, failures_in_a_row: "${{ vars.N }}"}
jobs:
  - name: sh
    shell:
      command: ./tidy ${{ vars.N }}
      env: {API_TOKEN: "${{ vars.KEY }}", S: "${{ secrets.STORED }}"}
  - name: call
    http: {url: "http://a/?k=${{ vars.KEY }}"}
  - name: only-${{ vars.N }}
    http: {url: "http://user:${{ vars.KEY }}@a/"}
"""
SECRET = "json://127.0.0.1/stored-secret"


def files(text=EVERYTHING, **values):
    return {"files": {"jobs/a.yaml": text}, "vars": values}


def verbs(reply):
    assert reply.status_code == 200, reply.text
    return {item["name"]: item["change"] for item in reply.json()["items"]}


@pytest.fixture
def deployed():
    set_secret(ADMIN, "STORED", SECRET)
    verbs(Caller().post("apply/files", files(N="1", KEY="old-credential")))


def test_files_and_variables_are_one_change_and_the_job_names_its_file():
    editor = Caller("editor")
    job = "jobs: [{name: a, pool: db, http: {url: 'http://${{ vars.H }}/${{ vars.P }}'}}]"
    sent = {
        "files": {"jobs/a.yaml": job, "jobs/pools.json": '\ufeff{"pools": {"db": 1}}'},
        "vars_files": {"staging.yaml": "H: file\nP: path"},
        "vars": {"H": "single", "UNUSED": ""},
    }

    reply = editor.post("apply/files", sent)

    assert verbs(reply) == {"db": "created", "default/a": "created"}
    assert reply.json()["warnings"] == ["no file uses the variable UNUSED"]
    assert Job.objects.get().spec.http.url == "http://single/path"
    assert editor.get("jobs").json()["items"][0]["file"] == "jobs/a.yaml"


@pytest.mark.parametrize(
    ("sent", "told"),
    [
        (files("jobs:\n- {name: a, shel: 1}"), "jobs/a.yaml, line 2: job a: shel: unknown key"),
        (files("jobs: []", **{"a-b": ""}), "the variable 'a-b': a name has letters"),
        (files("jobs: []", A=1.10), "vars.A: must be text"),
        (files("jobs: []", A="\0"), "NUL"),
        ({"files": {"a\0": "jobs: []"}}, "NUL"),
        ({"files": {}}, "files: "),
        ({"jobs": []}, "jobs: unknown key"),
        ([], "must be"),
    ],
)
def test_a_bad_request_names_its_cause(sent, told):
    reply = Caller().post("apply/files", sent)

    assert (reply.status_code, told in reply.json()["detail"]) == (422, True), reply.text


def test_changing_a_job_that_came_from_a_file_is_warned_of():
    admin = Caller()
    admin.post("apply/files", files("jobs: [{name: a, shell: {command: x}}]"))

    same = admin.put("jobs/default/a", {"shell": {"command": "x"}})
    changed = admin.put("jobs/default/a", {"shell": {"command": "y"}})

    assert "Tickwell-Warnings" not in same
    assert json.loads(changed["Tickwell-Warnings"]) == [
        "the next apply will undo whatever in default/a differs from jobs/a.yaml"
    ]


def test_a_planner_gets_an_admins_plan_with_no_credential_and_writes_nothing(deployed, monkeypatch):
    planner, sent = Caller("planner"), files(N="2", KEY="new-credential")
    real = Caller().post(PLAN, sent)
    before = contents()
    monkeypatch.setattr("jobs.models.secret.decrypt", lambda *_: pytest.fail("it was decrypted"))

    plan = planner.post(PLAN, sent)
    items = {item["name"]: item for item in plan.json()["items"]}

    assert verbs(plan) == verbs(real) | {"own": "unchanged"}
    assert contents() == before
    assert "old-credential" in real.text
    assert not any(word in plan.text for word in ("-credential", "stored-secret"))
    assert items["default/sh"]["after"]["shell"] == {
        "command": "./tidy 2",
        "env": {"API_TOKEN": MASK, "S": "${{ secrets.STORED }}"},
    }
    assert items["default/call"]["warnings"] == [
        "what differs is a value that a planner is not shown"
    ]
    assert "can't tell whether its url differs" in items["own"]["warnings"][0]


def test_a_planner_cannot_test_a_guess_at_a_channels_address(deployed):
    planner, text = Caller("planner"), "channels: [{name: own, url: 'json://127.0.0.1/%s'}]"

    right, wrong = (planner.post(PLAN, files(text % key)) for key in ("old-credential", "guess"))

    assert verbs(right) == {"own": "unchanged"}
    assert right.text == wrong.text


@pytest.mark.parametrize(
    "text",
    [
        "jobs: [{name: a, shell: {command: x, env: {A: '${{ secrets.STORE }}'}}}]",
        "connections: [{name: a, url: 'http://a/', headers: {A: '${{ secrets.STORE }}'}}]",
        "apps: [{name: a, interpreter: p, cwd: /, env: {A: '${{ secrets.STORE }}'}}]",
        "channels: [{name: a, secret: STORE}]",
    ],
)
def test_a_planner_is_refused_as_an_admin_is_but_with_no_secrets_name(deployed, text):
    told = Caller("planner").post(PLAN, files(text)).json()["detail"]

    assert told.endswith("there is no secret 'STORE'")
    assert Caller().post(PLAN, files(text)).json()["detail"] == f"{told}; did you mean 'STORED'?"


def test_a_planner_may_not_apply_and_a_viewer_may_not_plan():
    text = "jobs: [{name: a, shell: {command: x}}]"
    planner = Caller("planner")

    for reply in (planner.post("apply/files", files(text)), planner.post("apply", text.encode())):
        assert (reply.status_code, "is a planner" in reply.text) == (403, True)
    assert verbs(planner.post("apply?dry_run=true", text.encode())) == {"default/a": "created"}
    assert Caller("viewer").post(PLAN, files(text)).status_code == 403
    assert not Job.objects.exists()


def test_a_planner_of_one_group_plans_only_that():
    apply("jobs: [{name: private, group: payroll, shell: {command: x}}]")
    planner, text = (
        Caller("planner", "billing"),
        "jobs: [{name: a, group: %s, shell: {command: x}}]",
    )

    assert verbs(planner.post(PLAN, files(text % "billing"))) == {"billing/a": "created"}
    for refused in (text % "payroll", "defaults: {group: payroll}\njobs: []", "pools: {db: 1}"):
        reply = planner.post(PLAN, files(refused))
        assert (reply.status_code, "private" in reply.text) == (403, False)


def test_a_planner_is_listed_as_one_and_ends_when_its_user_is_no_longer_an_admin():
    user = User.objects.create(username="ann")
    grant = Grant.objects.create(user=user, role=Role.ADMIN)
    create_token(Actor.of(user, "tests"), TokenSpec(name="ci", role="planner"))
    assert Caller().get("tokens").json()["items"][-1]["role"] == "planner"

    Grant.objects.filter(pk=grant.pk).update(role=Role.EDITOR)
    end_tokens_beyond_rights(ADMIN, user)

    assert Token.objects.get(name="ci").revoked_at
