"""What a run can call in an app: a function, a Django or Celery task, or a management command."""

import dataclasses
import inspect
import os
import sys
from collections.abc import Callable
from datetime import datetime, timezone
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from .calling import resolve
from .session import Request

DJANGO_TASKS = ("django.tasks.base", "django_tasks.base", "django_tasks.task")
CELERY_TASKS = ("celery.app.task",)
INSTALLED = {"site-packages", "dist-packages"}  # A virtualenv may be inside the project's folder.


def call_target(request: Request, folder: str) -> Any:
    args, kwargs, run = request["args"], request["kwargs"], request["run"]
    if request["manage"]:
        return _manage([*request["manage"], *args], kwargs)
    target, call_task = _find(request["function"], request["only_declared"], folder)
    if call_task:
        request["needs_outputs"] |= request["keeps_result"]  # Django promises to keep the value.
        return call_task(args, kwargs, run)
    if _framework_of(target, CELERY_TASKS):
        ended = target.apply(args, kwargs, task_id=run["key"], throw=False)
        return ended.get(disable_sync_subtasks=False)
    if inspect.iscoroutinefunction(target) and "django.db" in sys.modules:
        # Its queries then run in this thread, whose connections are the ones that are tidied.
        target = resolve("asgiref.sync.async_to_sync")(target)
    return target(*args, **kwargs)


def _manage(words: list[Any], options: dict[str, Any]) -> None:
    if not os.environ.get("DJANGO_SETTINGS_MODULE"):
        raise LookupError("manage needs Django: give the app its django_settings")
    resolve("django.core.management.get_commands").cache_clear()  # Its file may be new.
    resolve("django.core.management.call_command")(*words, **options)


def _framework_of(target: object, modules: tuple[str, ...]) -> ModuleType | None:
    """The one of these modules whose `Task` it is. If one is not imported, it has no tasks."""
    kind = target.__class__  # First, since Celery's shared task imports its class only now.
    for module in map(sys.modules.get, modules):
        if issubclass(kind, getattr(module, "Task", ())):
            return module
    return None


@cache
def _find(name: str, only_declared: bool, folder: str) -> tuple[Any, Callable[..., Any] | None]:
    """What has this name; and how to call it, if it is a Django task."""
    target = _declared_task(name, folder) if only_declared else resolve(name)
    if not (framework := _framework_of(target, DJANGO_TASKS)):
        return target, None
    if run_it := getattr(target.get_backend(), "run_for_tickwell", None):
        return target, partial(run_it, target)
    return target, partial(_call_django_task, target, framework)


def _call_django_task(
    task: Any, framework: ModuleType, args: list[Any], kwargs: dict[str, Any], run: dict[str, Any]
) -> Any:
    if not getattr(task, "takes_context", False):
        return task.call(*args, **kwargs)
    now = datetime.now(timezone.utc)
    facts = {
        **dict.fromkeys(("enqueued_at", "finished_at")),
        **dict.fromkeys(("started_at", "last_attempted_at"), now),
        "task": task,
        "id": run["key"],
        "args": args,
        "kwargs": kwargs,
        "errors": [],
        "status": (getattr(framework, "TaskResultStatus", None) or framework.ResultStatus).RUNNING,
        "backend": task.backend,
        "worker_ids": [run["node"]] * run["attempt"],  # The context counts these as its attempt.
        "metadata": {},
    }
    fields = {field.name for field in dataclasses.fields(framework.TaskResult)}  # By its version.
    result = framework.TaskResult(**{name: facts[name] for name in fields & facts.keys()})
    return task.call(framework.TaskContext(task_result=result), *args, **kwargs)


def _declared_task(name: str, folder: str) -> Any:
    """Importing runs code, so each package on the way is checked before it is imported."""
    *path, attribute = name.replace(":", ".").split(".")
    for length in range(1, len(path) + 1):
        if not _is_the_projects(module := ".".join(path[:length]), Path(folder)):
            raise PermissionError(f"{module} is not a module in the app's own folder")
    target = getattr(import_module(module), attribute)
    if not _framework_of(target, DJANGO_TASKS + CELERY_TASKS):
        raise PermissionError(f"{name} is not declared as a task, so only an admin may run it")
    return target


def _is_the_projects(module: str, folder: Path) -> bool:
    if module.endswith("__main__") or module.partition(".")[0] in sys.stdlib_module_names:
        return False
    if not (spec := find_spec(module)):
        return False
    places = [spec.origin] if spec.has_location else spec.submodule_search_locations or ()
    if any(Path(place or "", "pyvenv.cfg").exists() for place in places):
        return False  # A virtualenv's bin can be imported as a package, with the scripts in it.
    return any(
        place.is_relative_to(folder) and INSTALLED.isdisjoint(place.relative_to(folder).parts)
        for given in map(Path, filter(None, places))
        for place in (given, given.resolve())
    )
