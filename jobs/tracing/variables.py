"""Reads whether OpenTelemetry's standard variables ask for traces. Its SDK reads the others."""

import logging
import os
from importlib.util import find_spec
from typing import NamedTuple
from urllib.parse import unquote

log = logging.getLogger(__name__)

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
    endpoint = _word(variable_for("ENDPOINT"))
    if not (exporters or endpoint) or "none" in exporters or _word("OTEL_SDK_DISABLED") == "true":
        return Tracing()
    if exporters and "otlp" not in exporters:
        return Tracing(fault="OTEL_TRACES_EXPORTER must be otlp or none")
    protocol = _word(variable_for("PROTOCOL")) or "http/protobuf"
    if protocol not in EXPORTERS:
        return Tracing(fault=f"{variable_for('PROTOCOL')} must be {' or '.join(EXPORTERS)}")
    if endpoint and protocol != "grpc" and not endpoint.startswith(("http://", "https://")):
        return Tracing(fault=f"{variable_for('ENDPOINT')} must start with http:// or https://")
    # The exporter would fail on such a header at every try, and quote it.
    headers = _word(variable_for("HEADERS")).split(",")
    if not all(unquote(header).strip().isprintable() for header in headers):
        return Tracing(fault=f"{variable_for('HEADERS')} must be one line, with commas between")
    package, extra = EXPORTERS[protocol]
    if not (_is_installed("opentelemetry.sdk.trace") and _is_installed(package)):
        return Tracing(fault=f"{protocol} needs Tickwell to be installed with its extra [{extra}]")
    return Tracing(package)


def variable_for(setting: str) -> str:
    """The name of the variable that gives the exporter this setting."""
    own = f"OTEL_EXPORTER_OTLP_TRACES_{setting}"
    return own if _word(own) else f"OTEL_EXPORTER_OTLP_{setting}"


def whole_number(variable: str, default: int) -> int:
    """OpenTelemetry's rule for a value that is not valid is to warn, and use the default."""
    text = _word(variable) or str(default)
    if text.isdecimal() and 0 < int(text) < 2**31:
        return int(text)
    log.warning("%s must be a whole number above 0, not %r. Using %s", variable, text, default)
    return default


def _word(variable: str) -> str:
    return os.environ.get(variable, "").strip().lower()


def _is_installed(module: str) -> bool:
    try:
        return bool(find_spec(module))
    except ModuleNotFoundError:  # One of the packages above it.
        return False
