"""One of Django's tasks as a task of Tickwell's, and back."""

import secrets
import time
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from django.conf import settings
from django.utils import timezone

from tickwell_client.django.framework import AnyResult, AnyTask
from tickwell_client.replies import parse_time
from tickwell_client.tracing import trace_context

DEFAULT_PRIORITY = 5  # Tickwell's. Django's is 0, and the two must rank the same.
LONGEST_NAME = 200


def new_key() -> str:
    """Keys sort by time, so the outbox needs no second index."""
    return f"{time.time_ns():016x}{secrets.token_hex(8)}"


def body_of(result: AnyResult, app: str, how: Mapping[str, Any]) -> dict[str, Any]:
    """`how` is the settings of its queue. The params keep what Tickwell has no field for."""
    task = result.task
    assert result.enqueued_at
    params = {
        "queue": task.queue_name,
        "priority": int(task.priority),
        "enqueued_at": _with_offset(result.enqueued_at),
    }
    if task.run_after:
        params["run_after"] = _with_offset(task.run_after)
    call = {"function": task.module_path, "args": result.args, "kwargs": result.kwargs}
    return {
        "key": result.id,
        "at": params.get("run_after", params["enqueued_at"]),
        "name": task.module_path[-LONGEST_NAME:],
        "priority": int(task.priority) + DEFAULT_PRIORITY,
        "python": {"app": app, "literal": True, **call},
        "params": params,
        **trace_context(),
        **({"recover": True} if how.get("atomic") else {}),
        **{name: value for name, value in how.items() if name != "atomic" and value is not None},
    }


def as_enqueued(
    task: AnyTask, params: Mapping[str, Any], backend: str, queues: set[str]
) -> AnyTask:
    """With what `using()` changed. A queue that has since been removed would make it invalid."""
    queue = params.get("queue") or task.queue_name
    queue = queue if queue in queues or not queues else task.queue_name
    priority = int(params.get("priority") or 0) if params.get("queue") else task.priority
    run_after = project_time(params.get("run_after"))
    as_declared = (task.backend, task.queue_name, task.priority, task.run_after)
    if as_declared == (backend, queue, priority, run_after):
        return task  # A new one is validated, which is slow.
    return replace(task, backend=backend, queue_name=queue, priority=priority, run_after=run_after)


def project_time(text: str | None) -> datetime | None:
    """As `timezone.now()` would give it."""
    if not text:
        return None
    moment = parse_time(text)
    return moment if settings.USE_TZ else timezone.make_naive(moment, _project_zone())


def _with_offset(moment: datetime) -> str:
    is_aware = timezone.is_aware(moment)
    return (moment if is_aware else timezone.make_aware(moment, _project_zone())).isoformat()


def _project_zone() -> Any:
    return timezone.get_default_timezone()  # Not the current one, which may be a visitor's.
