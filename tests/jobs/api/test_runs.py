import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from jobs.models import AuditEntry, Run
from tests.jobs.api.conftest import fields
from tests.jobs.pages.conftest import add_run
from tests.rig.api import Caller
from tests.rig.jobs import save

RUN = "jobs/default/job/run"
KEY = {"Idempotency-Key": "order 17"}


def test_a_run_is_started_with_params_cancelled_and_retried(api):
    save()
    started = api.post(RUN, {"params": {"day": 3}})
    assert (started.status_code, started.json()["state"]) == (201, "waiting")
    run = f"runs/{started.json()['id']}"
    assert api.get(run).json()["params"] == {"day": 3}
    assert api.post(f"{run}/retry").status_code == 409
    assert api.post(f"{run}/cancel").json()["reason"] == "cancelled by token admin"
    assert api.post(f"{run}/cancel").status_code == 409
    assert api.post(f"{run}/retry").json()["attempt"] == 2


def test_a_repeated_key_starts_nothing_new(api):
    save(), save("other")
    first = api.post(RUN, **KEY).json()["id"]
    api.post(f"runs/{first}/cancel")
    assert api.post(RUN, **KEY).json()["id"] == first
    assert api.post("jobs/default/other/run", **KEY).json()["id"] != first
    assert api.post(RUN).json()["id"] != api.post(RUN).json()["id"]
    assert AuditEntry.objects.filter(verb="ran").count() == Run.objects.count() == 4


@pytest.mark.django_db(transaction=True)
def test_one_key_sent_many_times_at_once_starts_one_run():
    save()

    def send(caller):
        try:
            return caller.post(RUN, **KEY).json()["id"]
        finally:
            connection.close()

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(send, [Caller() for _ in range(6)])) == {Run.objects.get().pk}


def test_a_bad_param_or_key_is_named(api):
    save()
    assert fields(api.post(RUN, {"params": {"a b": 1}})) == ["params.a b"]
    assert fields(api.post(RUN, **{"Idempotency-Key": "k" * 256})) == ["Idempotency-Key"]


def test_lists_are_what_the_command_line_prints(api, capsys, call):
    add_run(save("job", {"cron": "0 9 1 1 *"}))
    for what in ("runs", "jobs"):
        call(what, json=True)
        assert api.every(what) == json.loads(capsys.readouterr().out) != []


def test_runs_of_one_instant_are_each_listed_once_and_can_be_filtered(api):
    job, other = save(), save("other", group="ops")
    runs = [add_run(job), add_run(job, "failed"), add_run(other, node="b"), add_run(other, "lost")]
    Run.objects.update(scheduled_for="2020-01-01T00:00:00Z")
    add_run(job, "waiting", ago=-600)

    def listed(query, caller=api):
        return [[r.pk for r in runs].index(run["id"]) for run in caller.every(f"runs?{query}")]

    assert listed("limit=1") == [3, 2, 1, 0]
    assert listed("state=failures") == [3, 1]
    assert listed("job=job&state=succeeded") == [0]
    assert listed("node=b") == [2]
    assert listed("since=2020-01-02") == []
    assert listed("", Caller("viewer", "ops")) == [3, 2]
    for field in ("job", "cursor", "since", "state"):
        assert fields(api.get(f"runs?{field}=nonsense")) == [field]


def test_a_search_that_stops_early_still_finds_every_run(api, monkeypatch):
    monkeypatch.setattr("jobs.queries.history.MOST_SEARCHED", 20)
    jobs = [save(group="ours"), save(group="theirs"), save("other", group="theirs")]
    states = ["failed", "lost", "failed", "succeeded"]
    runs = [add_run(jobs[n % 3], states[n % 4], ago=60 + n) for n in range(36)]
    viewer, wanted = Caller("viewer", "ours"), [r.pk for r in runs[::3] if r.state != "succeeded"]
    assert len(viewer.get("runs?state=failures").json()["items"]) < len(wanted)
    assert [run["id"] for run in viewer.every("runs?state=failures")] == wanted


def test_output_is_given_as_text(api):
    reply = api.get(f"runs/{add_run(save(), output='<b>é</b>').pk}/output")
    assert (reply["Content-Type"], reply.text) == ("text/plain; charset=utf-8", "<b>é</b>")


def test_a_backfill_adds_a_run_for_each_slot(api):
    save("job", {"cron": "0 9 * * *"})
    week = {"start": "2020-01-01", "end": "2020-01-08"}
    assert api.post("jobs/default/job/backfill", week).json() == {"runs": 7}
    assert fields(api.post("jobs/default/job/backfill", week | {"start": "2020-02-01"})) == [
        "start"
    ]
