"""A workflow's timeline: a row for each step, in which waiting is told apart from running."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

from django.utils.html import format_html_join

from jobs.models import State
from jobs.models.run import LIVE
from jobs.pages.charts import percent, round_seconds
from jobs.queries.steps import StepHistory
from jobs.schedules.elapsed import duration

NOTABLE_WAIT = 0.1  # Seconds. A shorter one is drawn, but not put into words.
NARROWEST = 0.004
WAITS = {
    "for-needs": "Steps before it",
    "for-pool": "A pool",
    "for-node": "A node",
    "for-retry": "Retry delay",
}


class Span(NamedTuple):
    css: str  # One of WAITS, or a state.
    start: datetime
    end: datetime
    cause: str = ""  # Of a wait.


class Row(NamedTuple):
    step: StepHistory
    bars: str
    words: str


class Timeline:
    def __init__(self, steps: Mapping[str, StepHistory], start: datetime, end: datetime) -> None:
        self._steps, self._start, self._end = steps, start, end
        self._seconds = _round_up((end - start).total_seconds())
        spans = {name: [*self._spans(step)] for name, step in steps.items()}
        self.rows = [
            Row(step, self._bars(spans[name]), _in_words(step, spans[name]))
            for name, step in steps.items()
        ]
        drawn = {span.css for each in spans.values() for span in each}
        self.legend = {css: words for css, words in WAITS.items() if css in drawn}
        self.ticks = ["0", duration(self._seconds / 2), duration(self._seconds)]

    def _spans(self, step: StepHistory) -> Iterator[Span]:
        if step.row["is_kept"] or step.state == State.SKIPPED:
            return
        since = max(step.tries[0].due_at, self._start) if step.tries else self._end
        needs = [self._steps[name] for name in step.row["needs"]]
        if needs := [need for need in needs if not need.row["is_kept"]]:
            slowest = max(needs, key=lambda need: need.finished_at or self._end)
            yield Span("for-needs", self._start, since, f"for {slowest.row['name']}")
        for number, each in enumerate(step.tries):
            end = each.finished_at or self._end
            start = each.started_at or end
            due = min(each.due_at, start)
            if number:
                yield Span("for-retry", since, due, "to retry")
            if each.pool:  # Which of the two held it up is not kept.
                yield Span("for-pool", due, start, f"for the pool {each.pool} and a node")
            else:
                yield Span("for-node", due, start, "for a node")
            if each.started_at:
                yield Span(each.state, start, end)
            since = end

    def _bars(self, spans: list[Span]) -> str:
        bars = []
        for span in spans:
            left, right = (self._fraction(instant) for instant in (span.start, span.end))
            width = right - left if span.cause else max(right - left, NARROWEST)
            if width >= NARROWEST / 4:
                bars.append((span.css, percent(min(left, 1 - width)), percent(width)))
        return format_html_join("", '<rect class="{}" x="{}" width="{}"/>', bars)

    def _fraction(self, instant: datetime) -> float:
        return min(max((instant - self._start).total_seconds() / self._seconds, 0), 1)


def _round_up(seconds: float) -> float:
    """The axis grows in steps, so that the bars of a running workflow mostly hold still."""
    top = round_seconds(seconds)
    return next(top * tenths / 10 for tenths in range(1, 11) if top * tenths / 10 >= seconds)


def _in_words(step: StepHistory, spans: list[Span]) -> str:
    if step.row["is_kept"]:
        return "kept from an earlier attempt"
    if step.waits_for or (step.state not in LIVE and not step.started_at):
        return step.waits_for or step.row["reason"]
    waits: defaultdict[str, float] = defaultdict(float)
    for span in spans:
        waits[span.cause] += (span.end - span.start).total_seconds()
    notable = [f"{duration(s)} {why}" for why, s in waits.items() if why and s >= NOTABLE_WAIT]
    return f"waited {', '.join(notable)}" if notable else ""
