"""What Django calls to enqueue a task and to read its result, and what a worker calls to run it.

Django can make a back end before its apps are loaded, so whatever has models is imported late.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from traceback import format_exception
from typing import TYPE_CHECKING, Any

from django.apps import apps
from django.core.checks import CheckMessage
from django.core.exceptions import ImproperlyConfigured
from django.db import transaction
from django.utils import timezone

from tickwell_client import NotConfigured
from tickwell_client.django import bodies, results
from tickwell_client.django.checks import APP, HOW_TO_INSTALL, check_backend
from tickwell_client.django.framework import (
    AnyResult,
    AnyTask,
    BaseTaskBackend,
    base,
    normalize_json,
    signals,
)
from tickwell_client.django.options import client_for, mistakes_in, settings_for

if TYPE_CHECKING:
    from tickwell_client.django.sender import Sender

Status = base.TaskResultStatus
LARGEST_VALUE = 256 * 1024 - len('{"return_value":}')  # What a node keeps, in bytes of JSON.


class Backend(BaseTaskBackend):
    supports_defer = True
    supports_async_task = True
    supports_get_result = True
    supports_priority = True

    _is_checked = False

    @property
    def app(self) -> str:
        """Raises for a wrong set-up, since a production server runs no system checks."""
        if not self._is_checked:
            if not apps.is_installed(APP):
                raise ImproperlyConfigured(f"The outbox is not installed. {HOW_TO_INSTALL}")
            for mistake in mistakes_in(self.options, self.queues):
                raise ImproperlyConfigured(f"TASKS[{self.alias!r}]: {mistake}")
            self._is_checked = True
        return str(self.options["app"])

    def check(self, **kwargs: Any) -> list[CheckMessage]:
        return list(check_backend(self))

    def enqueue(self, task: AnyTask, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        app = self.app  # First, since the outbox can't be imported unless it is installed.
        from tickwell_client.django import outbox
        from tickwell_client.django.sender import Committed, sender

        self.validate_task(task)
        result = results.new(task, bodies.new_key(), args, kwargs, enqueued_at=timezone.now())
        body = bodies.body_of(result, app, settings_for(self.options, task.queue_name))
        text = json.dumps(body, allow_nan=False)
        database = outbox.add(result.id, app, text)
        # The sweep sends it if there is no address, or if Django leaves commits to the caller.
        with suppress(NotConfigured, transaction.TransactionManagementError):
            committed = Committed(client_for(self.options), result.id, text)
            transaction.on_commit(lambda: sender.add(committed), database, robust=True)
        signals.task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> AnyResult:
        return results.find(self, str(result_id))

    def run_for_tickwell(
        self, task: AnyTask, args: Sequence[Any], kwargs: Mapping[str, Any], run: Mapping[str, Any]
    ) -> Any:
        """`run` has the task's `key` and `params`, and this attempt's `attempt` and `node`."""
        params, now = run["params"], timezone.now()
        result = results.new(
            bodies.as_enqueued(task, params, self.alias, self.queues),
            run["key"],
            args,
            kwargs,
            status=Status.RUNNING,
            enqueued_at=bodies.project_time(params.get("enqueued_at")) or now,
            started_at=now,
            last_attempted_at=now,
            # Django counts attempts by these. A worker is not told where the earlier ones ran.
            worker_ids=[*[""] * (run["attempt"] - 1), run["node"]],
        )
        # A job may call the task too, and then nothing asks for its value.
        call = partial(_call, result, is_kept="enqueued_at" in params)
        try:
            signals.task_started.send(type(self), task_result=result)
            value = _once(result.id, call) if _is_atomic(self, result.task.queue_name) else call()
        except BaseException as error:
            result.errors.append(results.error_of(type(error), "".join(format_exception(error))))
            self._finish(result, status=Status.FAILED)  # Here, since receivers read exc_info().
            raise
        else:
            self._finish(result, status=Status.SUCCESSFUL, _return_value=value)
            return value
        finally:
            _sender().finish()  # With the tasks that this one has enqueued.

    def _finish(self, result: AnyResult, **outcome: Any) -> None:
        results.update(result, finished_at=timezone.now(), **outcome)
        # A receiver's fault is logged. Raised, it would fail and retry work that has been done.
        signals.task_finished.send_robust(type(self), task_result=result)


@cache
def _is_atomic(backend: Backend, queue: str) -> bool:
    return bool(settings_for(backend.options, queue).get("atomic"))


@cache
def _sender() -> "Sender":
    from tickwell_client.django.sender import sender

    return sender


def _once(key: str, call: Callable[[], Any]) -> Any:
    from tickwell_client.django import receipts

    return receipts.once(key, call)


def _call(result: AnyResult, *, is_kept: bool) -> Any:
    """Raises if the task fails, so that its status, its signal and its rollback agree."""
    context = [base.TaskContext(task_result=result)] if result.task.takes_context else []
    try:
        if (value := result.task.call(*context, *result.args, **result.kwargs)) is None:
            return None
    except SystemExit as stop:
        # To Django any exit is a failure, and to a worker one with 0 is a success.
        raise SystemExit(stop.code or "it exited and did not return") from stop
    value = normalize_json(value)
    if is_kept:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        if len(text.encode()) > LARGEST_VALUE:
            raise ValueError("its return value is over 256 KiB")
    return value
