"""Watch a workflow from a terminal: a line as each step starts and ends."""

import time

from jobs.engine.sql import database_now
from jobs.management.terminal import printable, remark
from jobs.models import Run, State
from jobs.models.run import LIVE
from jobs.queries.waiting import explain
from jobs.queries.workflows import StepRow, step_rows, workflow_of
from jobs.schedules.elapsed import duration
from jobs.schedules.words import counted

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
            child = Run.objects.filter(parent=run, step=name).order_by("-position", "-pk").first()
            line = _describe(step, child)
            if step["state"] not in LIVE and child and step["items"] is None and child.output:
                for text in child.output.splitlines():
                    print(printable(f"{name} | {text}"), flush=True)
            if line != self._told.get(name):
                remark(f"{name or 'Items'}: {line}")
            self._told[name] = line if step["state"] in LIVE else "ended"
        self._counted_at = time.monotonic() if may_count else self._counted_at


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
    where = f" on {child.node}" if child and child.node else ""
    if child and child.started_at and child.finished_at:
        where += f" after {duration(child.finished_at - child.started_at)}"
    return f"{state}{where}: {step['reason']}" if step["reason"] else f"{state}{where}"


def _waiting(child: Run) -> str:
    now = database_now()
    if (now - child.due_at).total_seconds() > WARN_AFTER_SECONDS:
        return f"waiting: {explain([child], now)[0][1]}"
    return f"attempt {child.attempt} is due" if child.due_at > now else "starting"
