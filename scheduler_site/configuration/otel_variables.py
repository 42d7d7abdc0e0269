"""Reads whether OpenTelemetry's standard variables ask for traces. Its SDK reads the others."""

import os
from importlib.util import find_spec
from typing import NamedTuple

# By protocol: the exporter's module, and the extra that installs it.
EXPORTERS = {
    "http/protobuf": ("opentelemetry.exporter.otlp.proto.http", "traces"),
    "grpc": ("opentelemetry.exporter.otlp.proto.grpc", "traces-grpc"),
}


class Tracing(NamedTuple):
    exporter: str = ""  # Its package. Empty while tracing is off.
    fault: str = ""  # Why it is off, although it was asked for.


def read() -> Tracing:
    """A fault stops nothing, since a platform may set these variables for all that it runs."""
    exporters = {name.strip() for name in _word("OTEL_TRACES_EXPORTER").split(",")} - {""}
    is_asked_for = exporters or _of_the_exporter("ENDPOINT")
    if not is_asked_for or "none" in exporters or _word("OTEL_SDK_DISABLED") == "true":
        return Tracing()
    if exporters and "otlp" not in exporters:
        return Tracing(fault="OTEL_TRACES_EXPORTER must be otlp or none")
    protocol = _of_the_exporter("PROTOCOL") or "http/protobuf"
    if protocol not in EXPORTERS:
        return Tracing(fault=f"OTEL_EXPORTER_OTLP_PROTOCOL must be {' or '.join(EXPORTERS)}")
    package, extra = EXPORTERS[protocol]
    if not (_is_installed("opentelemetry.sdk.trace") and _is_installed(package)):
        return Tracing(fault=f"{protocol} needs Tickwell to be installed with its extra [{extra}]")
    return Tracing(package)


def _word(variable: str) -> str:
    return os.environ.get(variable, "").strip().lower()


def _of_the_exporter(name: str) -> str:
    return _word(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or _word(f"OTEL_EXPORTER_OTLP_{name}")


def _is_installed(module: str) -> bool:
    try:
        return bool(find_spec(module))
    except ModuleNotFoundError:  # One of the packages above it.
        return False
