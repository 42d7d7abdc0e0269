"""Workflows from a job file, through the command line and the API, on node processes."""

import json
import re
from urllib.parse import quote

import pytest
from django.db import connection

from jobs.models import Run
from jobs.operations.connections import save_connections
from jobs.operations.secrets import set_secret
from jobs.queries.workflows import shown_values
from jobs.specs.connection import ConnectionSpec
from tests.jobs.pages.conftest import signed_in
from tests.jobs.workflows.driving import step
from tests.rig.api import Caller
from tests.rig.jobs import ADMIN, ended, history, outcome, save, start
from tests.rig.waiting import wait_for

GIVE = "tests.rig.functions.give"
NIGHTLY = """
defaults:
  http: {method: POST}
jobs:
  - name: nightly
    steps:
      - {name: orders, shell: {command: 'echo rows=10 >> "$TICKWELL_OUTPUT"; echo counted'}}
      - name: stock
        needs: []
        http: {url: "URL/echo", json: {shops: [7, 8], day: "${{ run.date }}"}}
      - name: load
        needs: [orders, stock]
        python:
          function: tests.rig.functions.give
          kwargs: {rows: "${{ steps.orders.rows }}", shops: "${{ steps.stock.shops }}"}
      - name: mail
        for_each: "${{ steps.load.shops }}"
        at_once: 1
        shell: {command: 'echo mailing; test -e MENDED -o "$TICKWELL_ITEM" = 7'}
      - {name: tidy, when: always, shell: {command: 'true'}}
"""


@pytest.fixture
def node(nodes):
    return nodes.start("a")


def outputs_of(run):
    return shown_values(ADMIN, "default", run.outputs)


def test_a_nightly_job_is_applied_run_listed_and_resumed(node, target, tmp_path, cli):
    file, mended = tmp_path / "jobs.yaml", tmp_path / "mended"
    file.write_text(NIGHTLY.replace("URL", target.url).replace("MENDED", str(mended)))
    cli("apply", file)

    failed = cli("run", "nightly", "--wait")
    [run] = json.loads(cli("runs", "--json").stdout)
    children = json.loads(cli("runs", "--parent", run["id"], "--json").stdout)
    mended.touch()
    resumed = cli("retry", run["id"], "--wait")

    assert failed.returncode == 1
    assert "orders | counted\n" in failed.stdout
    assert "mail[8] | mailing\nmail[7] | mailing\n" in failed.stdout
    assert re.search(r"mail\[8\]: failed on a after .*: exit code 1\n", failed.stderr)
    assert "mail: failed: 1 of 2 items failed: exit code 1\n" in failed.stderr
    assert [(c["step"], c["item"], c["state"], c["outputs"]) for c in children] == [
        ("orders", None, "succeeded", {"rows": "10"}),
        ("stock", None, "succeeded", {"shops": [7, 8], "day": run["scheduled_for"][:10]}),
        ("load", None, "succeeded", {"rows": "10", "shops": [7, 8]}),
        ("mail", 7, "succeeded", {}),
        ("mail", 8, "failed", {}),
        ("tidy", None, "succeeded", {}),
    ]
    assert {child["scheduled_for"] for child in children} == {run["scheduled_for"]}
    assert "load: kept from an earlier attempt\n" in resumed.stderr
    listed = cli("runs", "--parent", Run.objects.get(parent=None, attempt=2).pk).stdout
    assert listed.count(f"kept from run {run['id']}") == 4
    assert (len(target.calls), Run.objects.filter(step="mail").count()) == (1, 3)
    again = cli("apply", "-", "--json", input=cli("export").stdout)
    assert [change["change"] for change in json.loads(again.stdout)] == ["unchanged"]


def test_a_step_awaits_its_result_and_the_api_has_the_steps(node, target):
    api = Caller()
    ask = step("ask", http=target.url, await_result=True)
    use = step("use", python={"function": GIVE, "kwargs": {"got": "${{ steps.ask.id }}"}})
    run = start(save(steps=[ask, use]))
    [call] = wait_for(lambda: target.calls, "it is called")
    report = {"success": True, "outputs": {"id": 42}}

    assert api.post(f"runs/{run.pk}/result", report).status_code == 409
    assert api.post(f"runs/{call.headers['idempotency-key']}/result", report).status_code == 200

    detail = api.get(f"runs/{ended(run).pk}").json()
    assert detail["outputs"] == {"id": 42, "got": 42}
    assert [(s["name"], s["state"]) for s in detail["steps"]] == [
        ("ask", "succeeded"),
        ("use", "succeeded"),
    ]
    page = api.get(f"runs?parent={run.pk}&limit=1").json()
    rest = api.get(f"runs?parent={run.pk}&cursor={quote(page['next'])}").json()
    assert [row["outputs"] for row in page["items"] + rest["items"]] == [{"id": 42}, {"got": 42}]
    assert '"{""got"": 42}"' in b"".join(signed_in().get(f"/runs/{run.pk}/export/")).decode()
    again = api.post(f"runs/{run.pk}/retry", {"from": "use"}).json()
    assert [child.step for child in ended(Run(pk=again["id"])).children.all()] == ["use"]


def test_a_secret_in_an_output_is_passed_on_whole_masked_and_stored_encrypted(node, target):
    set_secret(ADMIN, "KEY", "open-sesame")
    login = {
        "url": f"{target.url}/echo",
        "json": {"header": "Key ${{ secrets.KEY }}", "plain": "visible"},
    }
    save("leader", steps=[step("login", http=login)])
    use = {"url": f"{target.url}/echo", "body": "${{ after.header }}"}
    follower = save("next", {"after": "leader"}, http=use)

    run = ended(start(save("leader", steps=[step("login", http=login)])))
    followed = ended(wait_for(lambda: history(follower), "it follows")[0])

    assert target.calls[-1].body == b"Key open-sesame"
    assert (outputs_of(run), followed.output) == (
        {"header": "Key ***", "plain": "visible"},
        "Key ***",
    )
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT string_agg(run::text, ''), string_agg(outputs, '') FROM jobs_run run"
        )
        everything, stored = cursor.fetchone()
    assert "open-sesame" not in everything
    assert "visible" not in stored


def test_a_reply_is_kept_only_if_something_refers_to_it(node, target):
    call = {"url": f"{target.url}/echo", "json": {"cursor": 5, "from": "${{ params.cursor }}"}}
    assert outcome(http=call, params={"cursor": 0}).outputs is None
    call["json"]["from"] = "${{ last.cursor }}"

    runs = [outcome(http=call, params={"cursor": 0}) for _ in range(2)]

    assert [outputs_of(run)["from"] for run in runs] == [0, 5]


@pytest.mark.parametrize(
    "own_process", [{}, {"env": {"PYTHONPATH": "."}}], ids=["worker", "process"]
)
def test_a_dict_that_cannot_be_kept_fails_a_function_only_where_it_is_wanted(node, own_process):
    def ends(function, argument, is_wanted):
        python = {"function": f"{GIVE}_{function}", "args": [argument], **own_process}
        if is_wanted:
            python["env"] = python.get("env", {}) | {"X": "${{ last.x }}"}
        run = outcome(python=python, params={"x": 1})
        return run.reason or outputs_of(run)

    assert ends("odd_values", "date", is_wanted=False) == {"value": "2027-01-02"}
    assert ends("odd_values", "set", is_wanted=False) == ends("text", 2**18, is_wanted=False) == {}
    assert ends("odd_values", "set", is_wanted=True) == "its outputs are not JSON: one is a set"
    assert ends("text", 2**18, is_wanted=True) == "its outputs are over 256 KiB"


def test_a_link_in_place_of_the_outputs_file_is_not_followed(node, tmp_path):
    (other := tmp_path / "other").write_text("x=1")

    run = outcome(shell=f'ln -sf {other} "$TICKWELL_OUTPUT"')

    assert run.reason.startswith("$TICKWELL_OUTPUT can't be read")


def test_a_placeholder_alone_keeps_its_type(node, target):
    body = {
        "id": "${{ params.id }}",
        "text": "#${{ params.id }}",
        "in": ["${{ params.user.ids.1 }}"],
    }

    outcome(http={"url": target.url, "json": body}, params={"id": 42, "user": {"ids": [1, True]}})

    assert json.loads(target.calls[0].body) == {"id": 42, "text": "#42", "in": [True]}


def test_an_editors_workflow_cannot_hand_on_a_connections_credential(node, target):
    set_secret(ADMIN, "KEY", "open-sesame")
    partner = {"name": "partner", "url": target.url, "headers": {"X-Key": "${{ secrets.KEY }}"}}
    save_connections(ADMIN, [ConnectionSpec.parse(partner)])
    # The reply repeats the key, as one from a debugging address would.
    ask = {"connection": "partner", "url": "/echo", "json": {"key": "open-sesame", "id": 7}}
    tell = {"url": target.url, "body": "${{ steps.ask.key }} ${{ steps.ask.id }}"}

    outcome(steps=[step("ask", http=ask), step("tell", http=tell)])

    assert target.calls[-1].body == b"*** 7"


def test_a_watermark_loses_its_secret_when_the_job_becomes_one_for_editors(node, target):
    set_secret(ADMIN, "KEY", "open-sesame")
    call = {"url": f"{target.url}/echo", "json": {"was": "${{ last.key }}"}}
    with_secret = call | {"json": call["json"] | {"key": "${{ secrets.KEY }}"}}

    for http in (with_secret, with_secret, call):
        outcome(http=http, params={"key": ""})

    assert [json.loads(call.body)["was"] for call in target.calls] == ["", "open-sesame", "***"]
