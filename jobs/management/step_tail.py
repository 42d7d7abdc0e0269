"""Watch a workflow from a terminal: a line as each step starts and ends."""

import json
import time

from django.db.models import Case, QuerySet, When
from django.utils.text import Truncator
from pydantic import JsonValue

from jobs.actions.placeholders import as_text
from jobs.engine.sql import database_now
from jobs.management.terminal import printable, remark
from jobs.models import Run, State
from jobs.models.run import FAILURES, LIVE
from jobs.queries.steps import last_attempts
from jobs.queries.waiting import explain
from jobs.queries.workflows import StepRow, step_rows, workflow_of
from jobs.schedules.elapsed import duration
from jobs.schedules.words import counted

MOST_ITEMS_SHOWN = 10
COUNT_SECONDS = 1  # Between two lines that only count items.
WARN_AFTER_SECONDS = 2


class StepTail:
    def __init__(self) -> None:
        self._told: dict[str, str] = {}
        self._counted_at = 0.0

    def show_news(self, run: Run) -> None:
        workflow = workflow_of(run)
        may_count = time.monotonic() > self._counted_at + COUNT_SECONDS
        for step in step_rows(workflow) if workflow else ():
            name = step["name"]
            if step["state"] == State.WAITING or self._told.get(name) == "ended":
                continue
            if step["state"] in LIVE and name in self._told and not may_count:
                continue
            children = Run.objects.filter(parent=run, step=name)
            child = children.filter(position=None).order_by("-pk").first()
            line = _describe(step, child)
            if step["state"] not in LIVE and child:
                _print_output(name, child)
            elif step["state"] not in LIVE:
                _show_items(run, name, last_attempts(children))
            if line != self._told.get(name):
                remark(f"{name or 'Items'}: {line}")
            self._told[name] = line if step["state"] in LIVE else "ended"
        self._counted_at = time.monotonic() if may_count else self._counted_at


def short_item(item: JsonValue) -> str:
    return Truncator(as_text(item)).chars(40)


def _print_output(label: str, child: Run) -> None:
    for text in child.output.splitlines():
        print(printable(f"{label} | {text}"), flush=True)


def _show_items(run: Run, step: str, items: QuerySet[Run]) -> None:
    """What a few of them printed, and why they failed. Those that failed come first."""
    in_order = items.order_by(Case(When(state__in=FAILURES, then=0), default=1), "position")
    ids = list(in_order.values_list("pk", flat=True)[: MOST_ITEMS_SHOWN + 1])
    for item in in_order.filter(pk__in=ids[:MOST_ITEMS_SHOWN]):
        label = f"{step}[{short_item(json.loads(item.item or 'null'))}]"
        _print_output(label, item)
        if item.state in FAILURES:
            remark(f"{label}: {_in_words(item.state, item.reason, item)}")
    if ids[MOST_ITEMS_SHOWN:]:
        remark(f"To list all the items: tickwell runs --parent {run.pk}")


def _describe(step: StepRow, child: Run | None) -> str:
    state = State(step["state"]).label.lower()
    if step["is_kept"]:
        return "kept from an earlier attempt"
    if step["items"] is not None and step["state"] in LIVE:
        failed = f", {step['failed']:,} failed" if step["failed"] else ""
        return f"{step['ended']:,} of {counted(step['items'], 'item')} done{failed}"
    if step["items"] is not None:
        return f"{state}: {step['reason'] or counted(step['items'], 'item')}"
    if child and child.state == State.WAITING:
        return _waiting(child)
    return _in_words(step["state"], step["reason"], child)


def _in_words(state: str, reason: str, child: Run | None) -> str:
    where = f" on {child.node}" if child and child.node else ""
    # The child is read after its step, and may have ended in between.
    if state not in LIVE and child and child.started_at and child.finished_at:
        where += f" after {duration(child.finished_at - child.started_at)}"
    words = f"{State(state).label.lower()}{where}"
    return f"{words}: {reason}" if reason else words


def _waiting(child: Run) -> str:
    now = database_now()
    if (now - child.due_at).total_seconds() > WARN_AFTER_SECONDS:
        return f"waiting: {explain([child], now)[0][1]}"
    return f"attempt {child.attempt} is due" if child.due_at > now else "starting"
