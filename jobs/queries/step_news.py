"""One step of a workflow in words, for someone who follows the run from a terminal."""

import json

from django.db.models import Case, When
from pydantic import JsonValue
from typing_extensions import TypedDict

from jobs.engine.sql import database_now
from jobs.exceptions import NotFound
from jobs.models import Run, State
from jobs.models.run import FAILURES, LIVE
from jobs.operations.access import Actor
from jobs.queries.steps import last_attempts
from jobs.queries.waiting import PROMPT, explain
from jobs.queries.workflows import StepRow, step_rows, workflow_of
from jobs.schedules.elapsed import duration
from jobs.schedules.words import counted

MOST_ITEMS_SHOWN = 10


class ItemNews(TypedDict):
    item: JsonValue
    output: str
    failure: str  # In words. Empty unless it failed.


class StepNews(TypedDict):
    state: str
    sentence: str
    output: str  # This and the items are empty until the step has ended.
    items: list[ItemNews]  # A few, and those that failed first.
    has_more_items: bool


def step_news(actor: Actor, run: Run, name: str) -> StepNews:
    steps = step_rows(workflow) if (workflow := workflow_of(run)) else []
    if not (step := next((each for each in steps if each["name"] == name), None)):
        raise NotFound(f"run {run.pk} has no step {name!r}")
    children = Run.objects.filter(parent=run, step=name)
    child = children.filter(position=None).order_by("-pk").first()
    news = StepNews(
        state=step["state"],
        sentence=_describe(step, child),
        output="",
        items=[],
        has_more_items=False,
    )
    if step["state"] in LIVE:
        return news
    if child:
        return news | {"output": actor.shown_run(child).output}
    failures_first = Case(When(state__in=FAILURES, then=0), default=1)
    items = last_attempts(children).order_by(failures_first, "position")
    ids = list(items.values_list("pk", flat=True)[: MOST_ITEMS_SHOWN + 1])
    shown = map(actor.shown_run, items.filter(pk__in=ids[:MOST_ITEMS_SHOWN]))
    return news | {"items": [*map(_item, shown)], "has_more_items": len(ids) > MOST_ITEMS_SHOWN}


def _item(child: Run) -> ItemNews:
    failure = _in_words(child.state, child.reason, child) if child.state in FAILURES else ""
    return ItemNews(item=json.loads(child.item or "null"), output=child.output, failure=failure)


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
    if now - child.due_at > PROMPT:
        return f"waiting: {explain([child], now)[0][1]}"
    return f"attempt {child.attempt} is due" if child.due_at > now else "starting"
