"""Call a Python function: in one of the node's workers, an app's, or a process of its own."""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import Field, JsonValue, field_validator, model_validator
from pydantic_core import from_json

from jobs.actions.attempt import Attempt, Failure
from jobs.actions.base import Lane, app_lane
from jobs.actions.outputs import LARGEST_OUTPUTS
from jobs.actions.placeholders import PLACEHOLDER, fill, fill_json
from jobs.actions.process_settings import ProcessAction
from jobs.actions.processes import Command, run_child
from jobs.actions.worker import calling
from jobs.exceptions import Place, Problem
from jobs.specs.names import Name
from jobs.specs.strict import Strict, refuse
from jobs.specs.values import Environment, strings_in

OWN_PACKAGES = ("jobs", "cluster", "scheduler_site")
# Read now, so that it is this version's even after an upgrade has replaced the file.
SCRIPT = Path(calling.__file__).read_text(encoding="utf-8")
OF_THE_PROCESS = ("interpreter", "cwd", "django_settings", "inherit_env", "user", "memory")
OF_A_DECLARED_TASK = {"app", "function", "args", "kwargs", "literal"}


def _words_in(command: str) -> list[str]:
    """Split before placeholders are filled, so that a value can add no word."""
    return shlex.split(PLACEHOLDER.sub(lambda found: "".join(found[0].split()), command))


class PythonFunction(Strict):
    app: Name | None = Field(None, description="Call it in this app's warm workers.")
    function: str | None = Field(None, description="Its module and name, such as reports.digest.")
    manage: str | None = Field(
        None, description="In place of a function: the app's command, such as purge --days 3."
    )
    # Whatever holds the action checks that these can be stored.
    args: list[JsonValue] = Field([], description="Positional arguments.")
    kwargs: dict[str, JsonValue] = Field({}, description="Keyword arguments.")
    literal: bool = Field(False, description="Fill in no placeholder in the arguments.")
    env: Environment = Field({}, description="Environment variables to add.")
    interpreter: str | None = Field(None, description="Your virtualenv's bin/python.")
    cwd: str | None = Field(None, description="The folder to run in and import from.")
    django_settings: str | None = Field(None, description="Your Django settings module.")

    @field_validator("function")
    @classmethod
    def _is_a_dotted_name(cls, function: str | None) -> str | None:
        parts = re.split(r"[.:]", (function or "").strip())
        if function is not None and (len(parts) < 2 or not all(map(str.isidentifier, parts))):
            raise ValueError("must be a module and a function, such as reports.digest")
        return function and function.strip()

    @field_validator("manage")
    @classmethod
    def _names_a_command(cls, manage: str | None) -> str | None:
        if manage is not None and not re.fullmatch(r"\w[\w-]*", [*_words_in(manage), ""][0]):
            raise ValueError("must be a command and its arguments, with no manage.py before it")
        return manage and manage.strip()


# pydantic orders the fields from the last base to the first.
class PythonAction(ProcessAction, PythonFunction):
    @model_validator(mode="after")
    def _can_be_called(self) -> Self:
        if problems := [*(self._problems_in_an_app() if self.app else self._problems_alone())]:
            refuse(*problems)
        return self

    def _problems_in_an_app(self) -> Iterator[Problem]:
        if self.function and self.manage:
            yield Problem(("manage",), "is in place of a function: give one of them")
        elif not (self.function or self.manage):
            yield Problem(("function",), "is required, or else manage")
        for key in OF_THE_PROCESS:
            if getattr(self, key):
                yield Problem((key,), "can't go with app, whose workers are already running")
        for name in self.env.keys() & {"PYTHONPATH", "DJANGO_SETTINGS_MODULE"}:
            yield Problem(("env", name), "is read as a worker starts: give it to the app")

    def _problems_alone(self) -> Iterator[Problem]:
        if self.manage:
            yield Problem(("app",), "is required for manage")
        elif not self.function:
            yield Problem(("function",), "is required")
        for key, module in (("function", self.function), ("django_settings", self.django_settings)):
            package = re.split(r"[.:]", module or "")[0]
            if package in OWN_PACKAGES and not (self.interpreter or self.cwd):
                message = (
                    f"Tickwell's own package {package!r} would be imported in place of yours: "
                    "set interpreter to your virtualenv's python, or cwd to your project's folder"
                )
                yield Problem((key,), message)

    @property
    def lane(self) -> str:
        """A job with its own imports, user or limit gets a new process: a worker keeps them."""
        if self.app:
            return app_lane(self.app)
        has_own = self.interpreter or self.cwd or self.django_settings or "PYTHONPATH" in self.env
        return Lane.PROCESS if has_own or self.user or self.memory else Lane.WORKER

    @property
    def app_name(self) -> str | None:
        return self.app

    @cached_property
    def only_names_a_task(self) -> bool:
        """It has only an app, a function and arguments, so an editor may enqueue it."""
        others = self.model_fields_set - OF_A_DECLARED_TASK
        return bool(self.app) and not any(getattr(self, key) for key in others)

    def summary(self) -> str:
        call = f"manage.py {self.manage}" if self.manage else f"{self.function}()"
        return f"{self.app}: {call}" if self.app else call

    def templates(self) -> Iterator[tuple[Place, str]]:
        arguments = {"manage": self.manage, "args": self.args, "kwargs": self.kwargs}
        return strings_in({**({} if self.literal else arguments), "env": self.env})

    @cached_property
    def _unchanging(self) -> tuple[str, bool, dict[str, Any]]:
        """Its summary, whether it needs a process, and the part of a request that all runs have."""
        request = {"function": self.function, "largest_outputs": LARGEST_OUTPUTS}
        own = {"kind": "run", "app": self.app} if self.app else {"has_cwd": bool(self.cwd)}
        return self.summary(), self.lane is Lane.PROCESS, request | own

    def prepare(self, attempt: Attempt) -> None:
        attempt.command, _, usual = self._unchanging
        request = self._for_an_app(attempt) if self.app else self._for_no_app(attempt)
        request["args"], request["kwargs"] = self._arguments(attempt)
        request["needs_outputs"] = attempt.needs_outputs
        attempt.prepared = request | usual

    async def perform(self, attempt: Attempt) -> None:
        if not attempt.prepared:
            self.prepare(attempt)
        if self._unchanging[1]:
            await self._call_in_a_process(attempt.prepared, attempt)
        elif reason := await attempt.workers.call(attempt.prepared, attempt):
            raise Failure(reason)

    def _arguments(self, attempt: Attempt) -> Any:
        if attempt.task and attempt.task.arguments:
            return from_json(attempt.task.arguments)
        arguments: JsonValue = [self.args, self.kwargs]
        return arguments if self.literal else fill_json(arguments, attempt)

    def _for_no_app(self, attempt: Attempt) -> dict[str, Any]:
        env = self.environment(attempt, self.env)
        if self.django_settings:
            env["DJANGO_SETTINGS_MODULE"] = self.django_settings
        return {"env": env}

    def _for_an_app(self, attempt: Attempt) -> dict[str, Any]:
        task, words = attempt.task, []
        if self.manage and self.literal:
            words = shlex.split(self.manage)
        elif self.manage:
            words = [fill(word, attempt) for word in _words_in(self.manage)]
        key = task.key if task else attempt.key
        return {
            "manage": words,
            "env": self.run_variables(attempt, self.env),
            "run": {
                "key": key,
                "attempt": attempt.attempt,
                "run_id": attempt.id,
                "params": attempt.params,
            },
            "only_declared": bool(task and task.only_declared),
            "keeps_result": bool(task),
        }

    async def _call_in_a_process(self, request: dict[str, Any], attempt: Attempt) -> None:
        argv = [self.interpreter or sys.executable, "-u", "-c", SCRIPT]
        reading, writing = os.pipe()
        os.set_blocking(reading, False)
        stdin = json.dumps(request | {"reason_pipe": writing})
        try:
            await run_child(
                Command(argv, request["env"], self.cwd, stdin, [writing]), self, attempt
            )
        except Failure:
            with suppress(BlockingIOError):
                if attempt.code == 1:
                    raise Failure(os.read(reading, 4096).decode(errors="replace")) from None
            raise
        finally:
            os.close(reading)
            os.close(writing)
