"""Spans arrive, whatever befalls the leader that sends them or the collector."""

from collections.abc import Iterator

from benchmarks.faults.evidence import Evidence
from tests.rig.traces import Collector


def runs_without_a_span(evidence: Evidence, collector: Collector) -> list[str]:
    arrived = set(collector.runs)
    called = [run for run in evidence.with_children if run.call or run.was_opened]
    return [f"{run} has no span" for run in called if run.id not in arrived]


def misplaced_spans(evidence: Evidence, collector: Collector) -> Iterator[str]:
    spans = {span.facts["run.id"]: span for span in list(collector.spans)}
    for run in (run for run in evidence.with_children if run.id in spans):
        own, parent = spans[run.id], spans.get(run.parent)
        if parent and (own.trace, own.parent) != (parent.trace, parent.id):
            yield f"the span of {run} is not under its workflow's"
        if run.call and run.call.traceparent not in (None, own.traceparent):
            yield f"{run} sent {run.call.traceparent}, and its span is {own.traceparent}"
