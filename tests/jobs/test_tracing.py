"""Where a trace comes in, and that it stays with the runs that it causes."""

import json
from datetime import timedelta

import pytest
from django.db import transaction
from opentelemetry.trace import NonRecordingSpan, use_span

from jobs.engine import tasks
from jobs.engine.sql import database_now
from jobs.exceptions import Invalid
from jobs.models import Run, Task
from jobs.operations.running import rerun
from jobs.operations.secrets import set_secret
from jobs.tracing import received
from jobs.tracing.sampling import context_of
from tests.rig import engine
from tests.rig.api import Caller
from tests.rig.jobs import ADMIN, save, spec
from tests.rig.traces import CALLER, REQUEST, TRACE
from tickwell_client.tracing import trace_context

OTHER = f"00-{'a' * 32}-{'b' * 16}-00"


@pytest.mark.parametrize(
    ("header", "kept"),
    [
        (f" {REQUEST}\t", REQUEST),
        (REQUEST.encode(), REQUEST),
        (f"07-{TRACE}-{CALLER}-01-what-comes-later", REQUEST),
        (f"ff-{TRACE}-{CALLER}-01", None),
        (f"{REQUEST}-more", None),
        (f"{REQUEST}\nX-Other: 1", None),
        (REQUEST.upper(), None),
        (f"00-{'0' * 32}-{CALLER}-01", None),
        (f"00-{TRACE}-{'0' * 16}-01", None),
        (7, None),
    ],
)
def test_only_a_valid_traceparent_is_kept(header, kept):
    assert received(header) == kept


def test_a_task_keeps_its_requests_span_until_it_runs_and_through_retries(transactional_db):
    save(retries=1)
    caller, later = Caller(), database_now() + timedelta(days=1)
    task = {"job": "job", "at": later.isoformat(), "key": "k"}
    caller.post("tasks", [task, task | {"key": "own", "traceparent": OTHER}], traceparent=REQUEST)
    assert caller.post("tasks", task, traceparent=OTHER).json()["repeated"]
    assert dict(Task.objects.values_list("key", "traceparent")) == {"k": REQUEST, "own": OTHER}

    Task.objects.update(at=database_now())
    with transaction.atomic():
        tasks.plan(list(Task.objects.filter(key="k")), database_now())
    engine.end(engine.take(engine.node())[0], "failed")
    assert list(Run.objects.values_list("traceparent", flat=True)) == [REQUEST, REQUEST]


def test_a_bad_header_is_ignored_and_a_bad_field_is_refused(transactional_db):
    save()
    caller, task = Caller(), {"job": "job", "at": "2099-01-01"}
    assert caller.post("tasks", task, traceparent="nonsense").status_code == 201
    assert Task.objects.get().traceparent is None
    [error] = caller.post("tasks", task | {"traceparent": "nonsense"}).json()["errors"]
    assert (error["field"], "W3C" in error["message"]) == ("traceparent", True)


def test_a_persons_retry_does_not_go_into_the_old_trace(transactional_db):
    save()
    Caller().post("jobs/default/job/run", {}, traceparent=REQUEST)
    [run] = engine.take(engine.node())
    engine.end(run, "failed")
    [again] = rerun(ADMIN, [Run.objects.get()])
    assert (run.traceparent, again.traceparent) == (REQUEST, None)


def test_a_webhooks_run_continues_its_delivery(transactional_db, client):
    set_secret(ADMIN, "HOOK", "a-long-enough-secret")
    save("job", {"webhook": {"secret": "${{ secrets.HOOK }}"}})
    headers = {"Authorization": "Bearer a-long-enough-secret", "Traceparent": REQUEST}
    client.post("/hooks/default/job", json.dumps({}), "application/json", headers=headers)
    assert Run.objects.get().traceparent == REQUEST


def test_no_job_can_ask_for_the_collectors_headers():
    with pytest.raises(Invalid, match="never passed on"):
        spec(shell={"command": "env", "inherit_env": "OTEL_EXPORTER_OTLP_TRACES_HEADERS"})


def test_the_client_prefers_the_current_span_to_its_own_runs(monkeypatch):
    assert trace_context() == {}
    monkeypatch.setenv("TRACEPARENT", "nonsense")
    assert trace_context() == {}
    monkeypatch.setenv("TRACEPARENT", OTHER)
    assert trace_context() == {"traceparent": OTHER}
    with use_span(NonRecordingSpan(context_of(REQUEST))):
        assert trace_context() == {"traceparent": REQUEST}
