import pytest
from opentelemetry.sdk.trace import TracerProvider

from cluster.monitoring.traces import collector as module
from jobs.tracing import variables
from tests.rig.broker import free_ports


@pytest.fixture
def send(collector, monkeypatch, settings):
    span = TracerProvider(shutdown_on_exit=False).get_tracer("tests").start_span("run")
    span.end()

    def with_settings(**given):
        for name, value in (
            collector.env | {f"OTEL_EXPORTER_OTLP_{k}": given[k] for k in given}
        ).items():
            monkeypatch.setenv(name, value)
        settings.TRACING = variables.read()
        module.Collector().send([span])

    return with_settings


def test_a_refusal_gives_its_cause(send, collector):
    collector.refuses = True
    with pytest.raises(ConnectionError, match="500"):
        send()


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_an_outage_has_one_text_with_no_credential(send, caplog, protocol):
    [port], causes = free_ports(1), set()
    endpoint = f"http://user:credential@127.0.0.1:{port}/path?key=credential"
    if protocol == "grpc":  # It would take a user for a part of the host's name, and look that up.
        endpoint = f"http://127.0.0.1:{port}"
    for _ in range(2):
        with pytest.raises(ConnectionError) as raised:
            send(ENDPOINT=endpoint, PROTOCOL=protocol, TIMEOUT="2", COMPRESSION="none")
        causes.add(str(raised.value))
    [cause] = causes
    assert ("refused" in cause, "credential" in cause) == (True, False)
    assert caplog.text == ""


def test_an_address_that_cannot_be_parsed_is_quoted_without_its_password(send):
    with pytest.raises(ConnectionError, match=r"http://127\.0\.0\.1:99999") as raised:
        send(ENDPOINT="http://user:credential@127.0.0.1:99999")
    assert "credential" not in str(raised.value)


def test_a_timeout_in_milliseconds_does_not_hang_for_hours(send, collector, monkeypatch):
    monkeypatch.setattr(module, "LONGEST_WAIT_SECONDS", 0.2)
    collector.answers.clear()
    with pytest.raises(ConnectionError):
        send(TRACES_TIMEOUT="10000")


def test_a_bad_value_is_named_and_the_spans_go(send, collector, caplog):
    send(TIMEOUT="10s", COMPRESSION="zstd", HEADERS='a=b,Authorization="Bearer credential"')
    [(headers, _)] = collector.requests
    assert (headers["a"], len(collector.spans), "credential" in caplog.text) == ("b", 1, False)
    for word in ("OTEL_EXPORTER_OTLP_TIMEOUT", "zstd", "OTEL_EXPORTER_OTLP_HEADERS"):
        assert word in caplog.text
