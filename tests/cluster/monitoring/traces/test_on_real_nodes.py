import json
import signal

import psutil
import pytest

from cluster.models import TraceMark
from jobs.models import Run
from jobs.operations.secrets import set_secret
from tests.rig.api import Caller
from tests.rig.jobs import ADMIN, ended, outcome, reaches, save, start
from tests.rig.nodes import QUICK
from tests.rig.traces import CALLER, REQUEST, TRACE
from tests.rig.waiting import wait_for

FUNCTIONS = "tests.rig.functions"


def test_each_kind_of_action_is_told_the_span_that_then_arrives(collector, nodes, target):
    nodes.start("a")
    call = outcome("call", http=target.url)
    command = outcome("command", shell='echo "$TRACEPARENT"; exit 3')
    in_a_worker = outcome("worker", python=f"{FUNCTIONS}.current_span")
    alone = outcome("alone", python={"function": f"{FUNCTIONS}.current_span", "cwd": "."})

    span = collector.span_of(call)
    assert target.calls[0].headers["traceparent"] == span.traceparent
    assert (span.name, span.parent, span.error) == ("default/call", "", "")
    assert span.resource["service.name"] == "tickwell"
    assert span.began == pytest.approx(call.started_at.timestamp(), abs=1e-5)
    assert span.ended == pytest.approx(call.finished_at.timestamp(), abs=1e-5)
    span = collector.span_of(command)
    assert (command.output.strip(), span.error) == (span.traceparent, "failed")
    assert (span.facts["run.code"], span.facts["node"]) == (3, "a")
    for run in (in_a_worker, alone):
        span = collector.span_of(run)
        assert run.output.split() == [span.traceparent, span.id]
    assert len({span.trace for span in collector.spans}) == len(collector.spans) == 4


def test_a_jobs_own_traceparent_replaces_the_runs(collector, nodes, target):
    nodes.start("a")
    outcome("call", http={"url": target.url, "headers": {"traceparent": "own"}})
    command = outcome(shell={"command": "printenv TRACEPARENT", "env": {"TRACEPARENT": "own"}})
    assert target.calls[0].headers["traceparent"] == command.output.strip() == "own"


def test_a_workflow_is_one_trace_across_nodes_under_its_request(collector, nodes, target):
    nodes.joined(*(nodes.launch(name, "--label", name) for name in "ab"))
    steps = [
        *({"name": name, "http": f"{target.url}/{name}"} for name in ("one", "two", "three")),
        *({"name": name, "labels": [name], "http": f"{target.url}/{name}"} for name in "ab"),
        {"name": "each", "for_each": 2, "http": f"{target.url}/each"},
    ]
    save("flow", steps=steps)
    reply = Caller().post("jobs/default/flow/run", {}, traceparent=REQUEST)
    parent = ended(Run(pk=reply.json()["id"]))

    root = collector.span_of(parent)
    children = [collector.span_of(child) for child in parent.children.all()]
    assert (root.trace, root.parent) == (TRACE, CALLER)
    assert {(span.trace, span.parent) for span in children} == {(TRACE, root.id)}
    assert {span.facts["node"] for span in children} == {"a", "b"}
    sent = {call.headers["traceparent"]: call.path[1:] for call in target.calls}
    assert {s.traceparent: s.name.removeprefix("default/flow ") for s in children} == sent
    assert len(sent) == 7


def test_no_secret_is_in_a_span_and_no_job_gets_the_collectors_headers(collector, nodes):
    set_secret(ADMIN, "KEY", "stored-credential")
    headers = "x-key=collectors-credential,not a header: mistyped-credential"
    node = nodes.start(
        "a",
        env={
            "OTEL_EXPORTER_OTLP_HEADERS": headers,
            "ALIAS": headers,
            "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT": "http://user:collectors-credential@127.0.0.1",
        },
    )
    env = {"KEY": "${{ secrets.KEY }}"}
    shell = {"command": "env # typed-credential", "inherit_env": "*", "env": env}
    fails = {"function": "builtins.int", "args": ["${{ params.key }}"]}
    runs = [
        outcome("command", shell=shell),
        outcome(
            "worker", python={"function": "os.system", "args": ["env"], "inherit_env": "OTEL_*"}
        ),
        ended(start(save("fails", python=fails, params={"key": ""}), key="param-credential")),
    ]

    assert [collector.span_of(run).error for run in runs] == ["", "", "failed"]
    assert "param-credential" in runs[2].reason
    for run in runs[:2]:
        assert "OTEL_EXPORTER_OTLP_ENDPOINT" in run.output
        assert "collectors-credential" not in run.output
    for sent, body in collector.requests:
        assert (sent["x-key"], b"credential" in body) == ("collectors-credential", False)
    assert "mistyped-credential" not in node.log
    assert "a header in OTEL_EXPORTER_OTLP_HEADERS is left out" in node.log


def test_runs_go_on_while_the_collector_hangs_and_their_spans_follow(collector, nodes):
    collector.answers.clear()
    node = nodes.start("a", env={"OTEL_EXPORTER_OTLP_TIMEOUT": "300"})
    runs = [outcome()]
    wait_for(lambda: collector.requests, "a span is on its way")
    runs += [outcome() for _ in range(3)]

    assert ({run.state for run in runs}, collector.spans) == ({"succeeded"}, [])
    assert not node.row.failing_loops
    forking = (psutil.Process(node.pid), node.part("sentinel"))
    assert [process.num_threads() for process in forking] == [1, 1]
    collector.answers.set()
    collector.span_of(runs[-1])
    assert collector.runs == [run.pk for run in runs]


def test_a_collector_that_hangs_does_not_keep_a_node_from_stopping(collector, nodes):
    collector.answers.clear()
    node = nodes.start("a", env={"OTEL_EXPORTER_OTLP_TIMEOUT": "300"})
    run = outcome()
    wait_for(lambda: collector.requests, "a span is on its way")
    assert node.stop() == 0
    mark = TraceMark.objects.get()
    assert run.pk > mark.passed or run.pk in mark.pending  # So the next leader sends it.


def test_a_run_whose_node_died_has_a_span_and_its_recovery_links_to_it(collector, nodes, target):
    first = nodes.start("a", env=QUICK)
    run = reaches(start(save(http=f"{target.url}/hold", recover=True)), "running")
    wait_for(lambda: target.calls, "it is called")
    first.signal_family(signal.SIGSTOP)
    first.kill()
    target.release()
    nodes.start("b", env=QUICK)
    again = ended(wait_for(Run.objects.filter(attempt=2).first, "it is recovered"))

    lost, recovered = collector.span_of(run), collector.span_of(again)
    assert (lost.error, recovered.error, recovered.links) == ("lost", "", [lost.id])
    sent = [call.headers["traceparent"] for call in target.calls]
    assert sent == [lost.traceparent, recovered.traceparent]


def test_a_message_continues_its_trace_into_the_message_that_it_causes(collector, broker, nodes):
    queue = broker.listen(exchange := f"{broker.queue}-events", "DONE")
    node = nodes.start("a")
    wait_for(lambda: "reads the queue" in node.log, "it has declared the exchanges")
    task = {"at": "2020-01-01", "message": {"exchange": exchange, "type": "DONE"}}
    broker.send("schedule", task, headers={"traceparent": REQUEST})

    span = collector.span_of(ended(wait_for(Run.objects.first, "the task has a run")))
    [(properties, body)] = broker.take(queue)
    assert (span.trace, span.parent, json.loads(body)["type"]) == (TRACE, CALLER, "DONE")
    assert properties.headers["traceparent"] == span.traceparent


@pytest.mark.parametrize(
    ("env", "warning"),
    [
        ({}, ""),
        ({"OTEL_TRACES_EXPORTER": "zipkin"}, "tracing is off: OTEL_TRACES_EXPORTER must be otlp"),
    ],
)
def test_with_tracing_off_nothing_is_loaded_sent_or_stored(nodes, target, env, warning):
    node = nodes.start("a", env=env | {"PYTHONPROFILEIMPORTTIME": "1"})
    save("flow", steps=[{"name": "call", "http": target.url}, {"name": "env", "shell": "env"}])
    reply = Caller().post("jobs/default/flow/run", {}, traceparent=REQUEST)
    ended(Run(pk=reply.json()["id"]))
    in_a_worker = outcome(python={"function": f"{FUNCTIONS}.loaded", "args": ["opentelemetry"]})

    assert "traceparent" not in target.calls[0].headers
    assert "TRACEPARENT" not in Run.objects.get(step="env").output
    assert in_a_worker.output.strip() == "False"
    assert ("cluster.node.housekeeping" in node.log, "opentelemetry" in node.log) == (True, False)
    assert warning in node.log
    assert not TraceMark.objects.exists()


def test_a_variable_that_the_sdk_refuses_stops_no_run(collector, nodes):
    node = nodes.start("a", env={"OTEL_SPAN_EVENT_COUNT_LIMIT": "many"})
    assert outcome().state == "succeeded"
    assert "tracing is off: OTEL_SPAN_EVENT_COUNT_LIMIT must be" in node.log
