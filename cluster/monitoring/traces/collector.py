"""The OTLP receiver, through the SDK's exporter, which reads most of the variables itself.

The exporter says why it failed only in its log, several times in each try, and quotes its address
there. So its lines are kept back, and the first is the cause of one error, without credentials.
"""

import logging
import os
import re
from collections.abc import Sequence
from functools import cached_property
from importlib import import_module

from django.conf import settings
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from jobs.tracing.variables import variable_for, whole_number

log = logging.getLogger(__name__)

# The standard gives the timeout in milliseconds, and this SDK reads seconds. Without a limit, a
# platform's 10000 would have a request hang for longer than its spans are kept.
LONGEST_WAIT_SECONDS = 60
CREDENTIALS = re.compile(r"[^\s/']+@|\?[^\s']+")  # An address's user and password, and its query.
# Without these, the same failure has the same text, and so is logged once.
VARYING = re.compile(r", retrying in [\d.]+s| object at 0x\w+")


class Collector(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._said: list[str] = []
        for name in ("opentelemetry.exporter", "opentelemetry.util.re"):
            logger = logging.getLogger(name)
            logger.handlers, logger.propagate = [self], False

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == "opentelemetry.util.re":  # It quotes the whole header.
            log.warning("a header in %s is left out: write name=value", variable_for("HEADERS"))
        else:
            self._said.append(CREDENTIALS.sub("", VARYING.sub("", record.getMessage())))

    def send(self, spans: Sequence[ReadableSpan]) -> None:
        exporter = self._exporter
        self._said.clear()
        if exporter.export(spans) is not SpanExportResult.SUCCESS:
            raise ConnectionError(next(iter(self._said), "the collector has not taken them"))

    @cached_property
    def _exporter(self) -> SpanExporter:
        timeout = min(whole_number(variable_for("TIMEOUT"), 10), LONGEST_WAIT_SECONDS)
        for name in ("OTEL_EXPORTER_OTLP_COMPRESSION", "OTEL_EXPORTER_OTLP_TRACES_COMPRESSION"):
            if os.environ.get(name) in ("", "none"):  # Both are valid, and gRPC's refuses them.
                del os.environ[name]
        module = import_module(f"{settings.TRACING.exporter}.trace_exporter")
        exporter: SpanExporter = module.OTLPSpanExporter(timeout=timeout)
        for line in self._said:
            log.warning("%s", line)
        return exporter
