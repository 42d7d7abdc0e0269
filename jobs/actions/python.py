"""Call a Python function: in one of the node's workers, or in a process of its own."""

import inspect
import json
import re
import sys
from collections.abc import Iterator
from typing import ClassVar, Self

from pydantic import Field, field_validator, model_validator

from jobs.actions import python_call
from jobs.actions.attempt import Attempt, Failure
from jobs.actions.base import Action, Lane
from jobs.actions.placeholders import fill_json
from jobs.actions.processes import environment, run_child
from jobs.exceptions import Place, Problem
from jobs.specs.strict import refuse
from jobs.specs.values import Environment, Json, strings_in

OWN_PACKAGES = ("jobs", "cluster", "scheduler_site")


class PythonAction(Action):
    runs_code: ClassVar[bool] = True

    function: str = Field(description="Its module and name, such as reports.digest.")
    args: list[Json] = Field([], description="Positional arguments.")
    kwargs: dict[str, Json] = Field({}, description="Keyword arguments.")
    env: Environment = Field({}, description="Environment variables to add.")
    interpreter: str | None = Field(None, description="Your virtualenv's bin/python.")
    cwd: str | None = Field(None, description="The folder to run in and import from.")
    django_settings: str | None = Field(None, description="Your Django settings module.")

    @field_validator("function")
    @classmethod
    def _is_a_dotted_name(cls, function: str) -> str:
        parts = re.split(r"[.:]", function.strip())
        if len(parts) < 2 or not all(part.isidentifier() for part in parts):
            raise ValueError("must be a module and a function, such as reports.digest")
        return function.strip()

    @model_validator(mode="after")
    def _is_not_shadowed(self) -> Self:
        for key, module in (("function", self.function), ("django_settings", self.django_settings)):
            package = re.split(r"[.:]", module or "")[0]
            if package in OWN_PACKAGES and not (self.interpreter or self.cwd):
                message = (
                    f"Tickwell's own package {package!r} would be imported in place of yours: "
                    "set interpreter to your virtualenv's python, or cwd to your project's folder"
                )
                refuse(Problem((key,), message))
        return self

    @property
    def lane(self) -> Lane:
        """A job with its own imports or settings gets a new process: a worker would keep them."""
        has_own = self.interpreter or self.cwd or self.django_settings or "PYTHONPATH" in self.env
        return Lane.PROCESS if has_own else Lane.WORKER

    def summary(self) -> str:
        return f"{self.function}()"

    def templates(self) -> Iterator[tuple[Place, str]]:
        return strings_in({"args": self.args, "kwargs": self.kwargs, "env": self.env})

    async def perform(self, attempt: Attempt) -> None:
        attempt.command = self.summary()
        env = environment(attempt, self.env)
        if self.django_settings:
            env["DJANGO_SETTINGS_MODULE"] = self.django_settings
        request = {
            "function": self.function,
            "args": fill_json(self.args, attempt),
            "kwargs": fill_json(self.kwargs, attempt),
            "env": env,
            "has_cwd": bool(self.cwd),
        }
        if self.lane is Lane.PROCESS:
            argv = [self.interpreter or sys.executable, "-u", "-c", inspect.getsource(python_call)]
            await run_child(argv, attempt, env, self.cwd, json.dumps(request))
        elif reason := await attempt.workers.call(request, attempt):
            raise Failure(reason)
