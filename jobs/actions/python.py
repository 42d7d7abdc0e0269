"""Call a Python function: in one of the node's workers, or in a process of its own."""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from jobs.actions import python_call
from jobs.actions.attempt import Attempt, Failure
from jobs.actions.base import Lane
from jobs.actions.outputs import LARGEST_OUTPUTS
from jobs.actions.placeholders import fill_json
from jobs.actions.process_settings import ProcessAction
from jobs.actions.processes import Command, run_child
from jobs.exceptions import Place, Problem
from jobs.specs.strict import Strict, refuse
from jobs.specs.values import Environment, Json, strings_in

OWN_PACKAGES = ("jobs", "cluster", "scheduler_site")
# Read now, so that it is this version's even after an upgrade has replaced the file.
SCRIPT = Path(python_call.__file__).read_text()


class PythonFunction(Strict):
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


# pydantic orders the fields from the last base to the first.
class PythonAction(ProcessAction, PythonFunction):
    @property
    def lane(self) -> Lane:
        """A job with its own imports, user or limit gets a new process: a worker keeps them."""
        has_own = self.interpreter or self.cwd or self.django_settings or "PYTHONPATH" in self.env
        return Lane.PROCESS if has_own or self.user or self.memory else Lane.WORKER

    def summary(self) -> str:
        return f"{self.function}()"

    def templates(self) -> Iterator[tuple[Place, str]]:
        return strings_in({"args": self.args, "kwargs": self.kwargs, "env": self.env})

    async def perform(self, attempt: Attempt) -> None:
        attempt.command = self.summary()
        env = self.environment(attempt, self.env)
        if self.django_settings:
            env["DJANGO_SETTINGS_MODULE"] = self.django_settings
        request = {
            "function": self.function,
            "args": fill_json(self.args, attempt),
            "kwargs": fill_json(self.kwargs, attempt),
            "env": env,
            "has_cwd": bool(self.cwd),
            "needs_outputs": attempt.needs_outputs,
            "largest_outputs": LARGEST_OUTPUTS,
        }
        if self.lane is Lane.PROCESS:
            await self._call_in_a_process(request, attempt)
        elif reason := await attempt.workers.call(request, attempt):
            raise Failure(reason)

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
