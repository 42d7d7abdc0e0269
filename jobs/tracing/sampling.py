"""Which traces are kept. Every standard sampler decides alike on every node."""

from collections.abc import Callable

from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags, set_span_in_context

from jobs.tracing import FLAGS, SPAN_ID, TRACE_ID


def context_of(traceparent: str, is_remote: bool = True) -> SpanContext:
    trace_id, span_id, flags = (int(traceparent[part], 16) for part in (TRACE_ID, SPAN_ID, FLAGS))
    return SpanContext(trace_id, span_id, is_remote, TraceFlags(flags))


def configured_sampler() -> Callable[[str, str | None], bool]:
    """That of OTEL_TRACES_SAMPLER. It takes a trace's id, and the span that is continued."""
    sampler = TracerProvider(resource=Resource.get_empty(), shutdown_on_exit=False).sampler

    def samples(trace_id: str, parent: str | None) -> bool:
        context = Context()
        if parent:
            context = set_span_in_context(NonRecordingSpan(context_of(parent)), context)
        result = sampler.should_sample(context, int(trace_id, 16), "run")
        return result.decision is Decision.RECORD_AND_SAMPLE

    return samples
