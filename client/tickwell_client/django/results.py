"""A task's result, from the outbox while it is there, and from Tickwell once that has it."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from django.utils.module_loading import import_string

from tickwell_client import NotFound, Refused, Task, TaskStopped, TickwellError
from tickwell_client.django.bodies import as_enqueued, project_time
from tickwell_client.django.framework import AnyResult, AnyTask, base, exceptions
from tickwell_client.django.options import client_for

if TYPE_CHECKING:
    from tickwell_client.django.backend import Backend

Status = base.TaskResultStatus
STATUSES = {"waiting": Status.READY, "running": Status.RUNNING, "succeeded": Status.SUCCESSFUL}
NOT_STARTED = {
    "status": Status.READY,
    **dict.fromkeys(("enqueued_at", "started_at", "last_attempted_at", "finished_at")),
}


def new(
    task: AnyTask, key: str, args: Sequence[Any], kwargs: Mapping[str, Any], **known: Any
) -> AnyResult:
    fields: dict[str, Any] = {**NOT_STARTED, "errors": [], "worker_ids": [], **known}
    fields["args"], fields["kwargs"] = args, kwargs
    return base.TaskResult(task=task, id=key, backend=task.backend, **fields)


def update(result: AnyResult, **fields: Any) -> None:
    for name, value in fields.items():
        object.__setattr__(result, name, value)  # It is frozen. Django's back ends do the same.


def error_of(kind: type[BaseException], traceback: str) -> base.TaskError:
    path = f"{kind.__module__}.{kind.__qualname__}"
    return base.TaskError(exception_class_path=path, traceback=traceback)


def find(backend: "Backend", key: str) -> AnyResult:
    """The outbox is read first. A row leaves it only once Tickwell has the task, so one has it."""
    app = backend.app  # First, since the outbox can't be imported unless it is installed.
    from tickwell_client.django import outbox

    if not (key.isprintable() and key.strip(".") and len(key) <= 200):
        raise exceptions.TaskResultDoesNotExist(key)
    row = outbox.rows().filter(key=key).first()
    try:
        return _from_server(backend, client_for(backend.options).get_task(key, app=app))
    except TickwellError as error:
        if not row and isinstance(error, NotFound):
            raise exceptions.TaskResultDoesNotExist(key) from error
        if not row:
            raise
    result = _as_enqueued(backend, key, json.loads(row.body))
    if row.refusal:
        errors = [error_of(Refused, row.refusal)]
        update(result, status=Status.FAILED, errors=errors, finished_at=result.enqueued_at)
    return result


def _as_enqueued(backend: "Backend", key: str, body: Mapping[str, Any]) -> AnyResult:
    call, params = body.get("python") or {}, body.get("params") or {}
    # The app's group may have other tasks, and a key that a visitor typed may be one of theirs.
    is_ours = call.get("app") == backend.app and call.get("function")
    task = import_string(call["function"].replace(":", ".")) if is_ours else None
    if not isinstance(task, base.Task):
        raise exceptions.TaskResultDoesNotExist(key)
    return new(
        as_enqueued(task, params, backend.alias, backend.queues),
        key,
        call.get("args", []),
        call.get("kwargs", {}),
        enqueued_at=project_time(params.get("enqueued_at")),
    )


def _from_server(backend: "Backend", task: Task) -> AnyResult:
    result = _as_enqueued(backend, task.key, task.data["definition"])
    started = [attempt for attempt in task.data["attempts"] if attempt["started_at"]]
    errors = [_error_in(each) for each in started if each["state"] not in STATUSES]
    status = STATUSES.get(task.state, Status.FAILED)
    if status == Status.FAILED and not (started and started[-1]["state"] == task.state):
        errors.append(_stopped(task.state, task.reason))
    ends = [attempt["finished_at"] for attempt in task.data["attempts"]] or [None]
    update(
        result,
        status=status,
        enqueued_at=result.enqueued_at or project_time(task.data["created_at"]),
        started_at=project_time(started[0]["started_at"]) if started else None,
        last_attempted_at=project_time(started[-1]["started_at"]) if started else None,
        finished_at=project_time(ends[-1]) if task.is_finished else None,
        worker_ids=[attempt["node"] for attempt in started],
        errors=errors,
        _return_value=task.data["return_value"],
    )
    return result


def _error_in(attempt: Mapping[str, Any]) -> base.TaskError:
    if path := attempt["exception_class"]:
        return base.TaskError(exception_class_path=path, traceback=attempt["traceback"])
    return _stopped(attempt["state"], attempt["reason"])


def _stopped(state: str, reason: str) -> base.TaskError:
    return error_of(TaskStopped, f"{state}: {reason}")
