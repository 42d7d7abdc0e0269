"""A task's attempts, and for one that calls an app, what its function returned or raised."""

from datetime import datetime
from functools import cache

from pydantic import JsonValue
from typing_extensions import TypedDict

from jobs.actions.base import app_of
from jobs.models import Run, Task
from jobs.models.secret import outputs_key
from jobs.operations.access import Actor
from jobs.queries.workflows import shown_values


class AttemptRow(TypedDict):
    attempt: int
    run: int
    state: str
    reason: str
    node: str
    started_at: datetime | None
    finished_at: datetime | None
    exception_class: str | None  # Such as builtins.ValueError.
    traceback: str | None


class TaskResult(TypedDict):
    attempts: list[AttemptRow]  # Oldest first. The last may still be waiting.
    return_value: JsonValue


def result_of(actor: Actor, task: Task) -> TaskResult:
    runs = Run.objects.filter(slot=task.slot).defer(None).defer("output", "work", "inputs")
    result, key = TaskResult(attempts=[], return_value=None), cache(outputs_key)
    for run in runs.order_by("attempt") if task.planned else ():
        given = shown_values(actor, task.group, run.outputs, key) if app_of(task.lane) else {}
        result["return_value"] = given.get("return_value")
        result["attempts"].append(
            AttemptRow(
                attempt=run.attempt,
                run=run.pk,
                state=run.state,
                reason=run.reason,
                node=run.node,
                started_at=run.started_at,
                finished_at=run.finished_at,
                exception_class=given.get("exception_class"),
                traceback=given.get("traceback"),
            )
        )
    return result
