"""What Django calls to enqueue a task and to read its result, and what a worker calls to run it.

Django can make a back end before its apps are loaded, so whatever has models is imported late.
"""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from traceback import format_exception
from typing import Any

from django.core.checks import CheckMessage
from django.core.exceptions import ImproperlyConfigured
from django.db import transaction
from django.utils import timezone

from tickwell_client import NotConfigured
from tickwell_client.django import bodies, results
from tickwell_client.django.checks import check_backend
from tickwell_client.django.framework import (
    AnyResult,
    AnyTask,
    BaseTaskBackend,
    base,
    normalize_json,
    signals,
)
from tickwell_client.django.options import client_for, mistakes_in, settings_for

Status = base.TaskResultStatus


class Backend(BaseTaskBackend):
    supports_defer = True
    supports_async_task = True
    supports_get_result = True
    supports_priority = True

    _is_checked = False

    @property
    def app(self) -> str:
        """Raises for wrong OPTIONS, since a production server runs no system checks."""
        if not self._is_checked:
            for mistake in mistakes_in(self.options, self.queues):
                raise ImproperlyConfigured(f"TASKS[{self.alias!r}]: {mistake}")
            self._is_checked = True
        return str(self.options["app"])

    def check(self, **kwargs: Any) -> list[CheckMessage]:
        return list(check_backend(self))

    def enqueue(self, task: AnyTask, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        from tickwell_client.django import outbox
        from tickwell_client.django.sender import Committed, sender

        self.validate_task(task)
        result = results.new(task, bodies.new_key(), args, kwargs, enqueued_at=timezone.now())
        body = bodies.body_of(result, self.app, settings_for(self.options, task.queue_name))
        text = json.dumps(body, allow_nan=False)
        database = outbox.add(result.id, self.app, text)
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
        """`run` has the task's `key`, and this attempt's `attempt` and `node`."""
        from tickwell_client.django import receipts
        from tickwell_client.django.sender import sender

        params = {name: os.environ.get(f"TICKWELL_PARAM_{name.upper()}") for name in bodies.PARAMS}
        now = timezone.now()
        result = results.new(
            bodies.as_enqueued(task, params, self.alias, self.queues),
            run["key"],
            args,
            kwargs,
            status=Status.RUNNING,
            enqueued_at=bodies.project_time(params["enqueued_at"]) or now,
            started_at=now,
            last_attempted_at=now,
            # Django counts attempts by these. A worker is not told where the earlier ones ran.
            worker_ids=[*[""] * (run["attempt"] - 1), run["node"]],
        )
        is_atomic = settings_for(self.options, result.task.queue_name).get("atomic")
        try:
            signals.task_started.send(type(self), task_result=result)
            value = receipts.once(result.id, partial(_call, result)) if is_atomic else _call(result)
        except BaseException as error:
            result.errors.append(results.error_of(type(error), "".join(format_exception(error))))
            self._finish(result, status=Status.FAILED)  # Here, since receivers read exc_info().
            raise
        else:
            self._finish(result, status=Status.SUCCESSFUL, _return_value=value)
            return value
        finally:
            sender.finish()  # With the tasks that this one has enqueued.

    def _finish(self, result: AnyResult, **outcome: Any) -> None:
        results.update(result, finished_at=timezone.now(), **outcome)
        # A receiver's fault is logged. Raised, it would fail and retry work that has been done.
        signals.task_finished.send_robust(type(self), task_result=result)


def _call(result: AnyResult) -> Any:
    context = [base.TaskContext(task_result=result)] if result.task.takes_context else []
    return normalize_json(result.task.call(*context, *result.args, **result.kwargs))
