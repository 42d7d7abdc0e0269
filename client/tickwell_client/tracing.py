"""The trace that the caller is in, which the tasks and runs that it makes continue."""

import os
import re
import sys

TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")


def trace_context() -> dict[str, str]:
    """OpenTelemetry's current span, if the program has loaded that, or else its own run's."""
    traceparent = os.environ.get("TRACEPARENT", "")
    if current_span := getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None):
        span = current_span().get_span_context()
        if span.is_valid:
            traceparent = f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}"
    return {"traceparent": traceparent} if TRACEPARENT.fullmatch(traceparent) else {}
