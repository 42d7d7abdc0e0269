from datetime import timedelta

import pytest
from django.db.models import F

from cluster.models import TraceMark
from cluster.monitoring.traces import sender as sending
from jobs.engine.sql import database_now
from jobs.models import Run
from jobs.tracing import tracer, variables
from tests.jobs.pages.conftest import add_run
from tests.rig import engine
from tests.rig.jobs import save, start
from tests.rig.traces import CALLER, REQUEST, TRACE


@pytest.fixture
def new_sender(collector, monkeypatch, settings):
    def make(**env):
        for name, value in (collector.env | env).items():
            monkeypatch.setenv(name, value)
        settings.TRACING = variables.read()
        monkeypatch.setattr(tracer, "is_on", False)  # So that it is put back.
        tracer.turn_on()
        return sending.Sender(lambda: True)

    return make


@pytest.fixture
def job(transactional_db):
    return save(overlap="allow")


def send_all(sender):
    while sender.send():
        pass


def test_each_run_is_sent_once_when_it_has_ended_whoever_leads(new_sender, collector, job):
    start(job), start(job)
    slow, quick = engine.take(engine.node())
    engine.end(quick)
    add_run(job, "skipped", ago=5)
    send_all(new_sender())
    assert collector.runs == [quick.pk]
    engine.end(slow)
    for _ in range(2):
        send_all(new_sender())
    assert collector.runs == [quick.pk, slow.pk]
    assert not Run.objects.filter(pk__in=TraceMark.objects.get().pending).exists()


def test_a_run_that_commits_after_a_later_one_is_sent_too(new_sender, collector, job, monkeypatch):
    late, never, later = (add_run(job, ago=5) for _ in range(3))
    Run.objects.filter(pk__in=[late.pk, never.pk]).delete()
    sender = new_sender()
    for _ in range(3):
        send_all(sender)
    late.save(force_insert=True)
    send_all(sender)
    assert collector.runs == [later.pk, late.pk]
    assert never.pk in TraceMark.objects.get().pending
    monkeypatch.setattr(sending, "COMMITS_WITHIN_SECONDS", 0)
    send_all(sender)
    assert TraceMark.objects.get().pending == []


def test_a_refusal_loses_nothing_and_lets_no_list_grow(new_sender, collector, job, monkeypatch):
    sender = new_sender(OTEL_BSP_MAX_EXPORT_BATCH_SIZE="2")
    add_run(job, "skipped")
    send_all(sender)
    monkeypatch.setattr(sending, "STRIDE", 3)
    monkeypatch.setattr(sending, "COMMITS_WITHIN_SECONDS", 0)
    runs = [add_run(job, ago=5).pk for _ in range(8)]
    collector.refuses = True
    for _ in range(3):
        with pytest.raises(ConnectionError):
            send_all(sender)
    assert TraceMark.objects.get().pending == runs[:3]
    collector.refuses = False
    send_all(sender)
    assert collector.runs == runs


@pytest.mark.parametrize(("hours_away", "sent"), [(1.5, [5, 1800]), (48, [5])])
def test_only_recent_runs_are_sent_after_a_gap(new_sender, collector, job, hours_away, sent):
    send_all(new_sender())
    TraceMark.objects.update(since=F("since") - timedelta(hours=hours_away))
    ages = {add_run(job, ago=ago).pk: ago for ago in (5, 1800, 4000)}
    send_all(new_sender())
    assert [ages[pk] for pk in collector.runs] == sent


def test_a_run_from_before_the_first_look_is_sent_as_it_ends(
    new_sender, collector, job, monkeypatch
):
    monkeypatch.setattr(sending, "STRIDE", 1)
    start(job)
    [running] = engine.take(engine.node())
    add_run(job, ago=9000), add_run(job, ago=9000)
    send_all(new_sender())
    engine.end(running)
    send_all(new_sender())
    assert collector.runs == [running.pk]


def test_the_standard_sampler_decides_and_a_callers_choice_comes_first(new_sender, collector, job):
    own = [add_run(job, ago=5) for _ in range(60)]
    wanted = add_run(job, ago=5, traceparent=REQUEST)
    add_run(job, ago=5, traceparent=f"00-{TRACE}-{CALLER}-00")
    half = {"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0.5"}
    send_all(new_sender(**half))
    told = [run.pk for run in own if tracer.span_of(str(run.slot), 1, None).endswith("-01")]
    assert collector.runs == [*told, wanted.pk]
    assert 0 < len(told) < len(own)


def test_a_span_names_its_service_and_its_run(new_sender, collector, job, settings):
    settings.PUBLIC_URL = "https://tickwell.example.com"
    run = add_run(job, "expired", ago=5)
    Run.objects.update(started_at=None, finished_at=database_now(), node="")
    send_all(new_sender(OTEL_SERVICE_NAME="jobs", OTEL_RESOURCE_ATTRIBUTES="region=north"))
    [span] = collector.spans
    assert (span.resource["service.name"], span.resource["region"]) == ("jobs", "north")
    assert (span.error, span.ended - span.began) == ("expired", 0)
    assert span.facts == {
        "job": "default/job",
        "job.group": "default",
        "run.id": run.pk,
        "run.key": str(run.slot),
        "run.attempt": 1,
        "run.cause": "clock",
        "run.state": "expired",
        "run.lane": run.lane,
        "run.scheduled_for": run.scheduled_for.isoformat(),
        "run.link": f"https://tickwell.example.com/runs/{run.pk}/",
    }


ENDPOINT = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:9"}
GRPC = {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}


@pytest.mark.parametrize(
    ("env", "protocol", "fault"),
    [
        ({"OTEL_SERVICE_NAME": "jobs", "OTEL_EXPORTER_OTLP_ENDPOINT": ""}, "", ""),
        (ENDPOINT, "http", ""),
        ({"OTEL_TRACES_EXPORTER": "console, OTLP"}, "http", ""),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1:9/v1/traces"}, "http", ""),
        (ENDPOINT | {"OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "grpc"}, "grpc", ""),
        (ENDPOINT | {"OTEL_SDK_DISABLED": "True"}, "", ""),
        (ENDPOINT | {"OTEL_TRACES_EXPORTER": "none"}, "", ""),
        (ENDPOINT | {"OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"}, "", "http/protobuf or grpc"),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "user:key@127.0.0.1:9"}, "", "http:// or https://"),
        (GRPC | {"OTEL_EXPORTER_OTLP_ENDPOINT": "127.0.0.1:9"}, "grpc", ""),
        (ENDPOINT | {"OTEL_EXPORTER_OTLP_HEADERS": "a=Basic b==,\n c=d%0A\n"}, "http", ""),
        (ENDPOINT | {"OTEL_EXPORTER_OTLP_HEADERS": "a=b%0Ac"}, "", "with commas between"),
    ],
)
def test_which_variables_turn_it_on(monkeypatch, env, protocol, fault):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    tracing = variables.read()
    assert tracing.exporter.rpartition(".")[2] == protocol
    assert tracing.fault.endswith(fault)
    assert bool(tracing.fault) == bool(fault)


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "otlp")
    monkeypatch.setitem(variables.EXPORTERS, "http/protobuf", ("absent.otlp", "more"))
    assert variables.read().exporter == ""
    assert variables.read().fault.endswith("installed with its extra [more]")
