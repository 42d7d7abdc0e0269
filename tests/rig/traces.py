"""A loopback OTLP receiver that keeps the spans that it gets, for a test to look into."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.rig.waiting import wait_for

TRACE, CALLER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
REQUEST = f"00-{TRACE}-{CALLER}-01"


class Span(NamedTuple):
    name: str
    trace: str
    id: str
    parent: str
    error: str
    facts: dict
    resource: dict
    links: list
    began: float
    ended: float

    @classmethod
    def of(cls, span, resource):
        return cls(
            span.name,
            *(each.hex() for each in (span.trace_id, span.span_id, span.parent_span_id)),
            span.status.message,
            {key.removeprefix("tickwell."): value for key, value in _values(span).items()},
            _values(resource),
            [link.span_id.hex() for link in span.links],
            span.start_time_unix_nano / 1e9,
            span.end_time_unix_nano / 1e9,
        )

    @property
    def traceparent(self):
        return f"00-{self.trace}-{self.id}-01"


def _values(owner):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in owner.attributes}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.requests.append((self.headers, body))
        self.server.answers.wait()
        if is_taken := self.path == "/v1/traces" and not self.server.refuses:
            self.server.spans += [
                Span.of(span, each.resource)
                for each in ExportTraceServiceRequest.FromString(body).resource_spans
                for scope in each.scope_spans
                for span in scope.spans
            ]
        self.send_response(200 if is_taken else 500)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class Collector(ThreadingHTTPServer):
    """It fails while `refuses` is set, and hangs while `answers` is clear."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "OTEL_BSP_SCHEDULE_DELAY": "200",
        }
        self.spans, self.requests, self.refuses, self.answers = [], [], False, threading.Event()
        self.answers.set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def runs(self):
        return [span.facts["run.id"] for span in self.spans]

    def span_of(self, run):
        wait_for(lambda: run.pk in self.runs, f"the span of {run} arrives")
        return self.spans[self.runs.index(run.pk)]

    def handle_error(self, *_):
        """Senders are killed on purpose."""

    def close(self):
        self.answers.set()
        self.shutdown()
        self.server_close()
