"""A valid app, defined once for the browser, the admin, the API and job files."""

import os
from collections.abc import Mapping
from datetime import timedelta
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from jobs.actions.placeholders import PLACEHOLDER, mistakes_in, names_in, references_in
from jobs.actions.process_settings import Patterns, inherited
from jobs.exceptions import Problem, Refusal
from jobs.schedules import Duration
from jobs.specs.names import DEFAULT_GROUP, Name
from jobs.specs.strict import Strict, refuse
from jobs.specs.values import Environment, unstorable
from jobs.specs.work import Names

START_TIMEOUT = timedelta(minutes=2)
SETTINGS = "DJANGO_SETTINGS_MODULE"


def _is_a_full_path(path: str) -> str:
    if not path.strip().startswith(("/", "~")):
        raise ValueError("must be a full path, such as /srv/shop")
    return path.strip()


def _is_a_module(name: str) -> str:
    if not all(part.isidentifier() for part in name.strip().split(".")):
        raise ValueError("must be a module, such as shop.settings")
    return name.strip()


class AppSpec(Strict):
    name: Name = Field(description="What jobs and tasks call it.")
    interpreter: str = Field(
        min_length=1,
        description="Its virtualenv's bin/python: a full path, or one from its folder.",
    )
    cwd: Annotated[str, AfterValidator(_is_a_full_path)] = Field(
        description="The project's folder, to run in and import from. It may be a link."
    )
    django_settings: Annotated[str, AfterValidator(_is_a_module)] | None = Field(
        None, description="Its Django settings module."
    )
    env: Environment = Field({}, description="Environment variables to add. They can use secrets.")
    inherit_env: Patterns = Field([], description="The node's variables to pass on, such as AWS_*.")
    labels: Names = Field([], description="Only nodes with all of these labels have it.")
    workers: int = Field(4, ge=1, le=256, description="Its runs at once, on each node.")
    keep_warm: Duration = Field(
        timedelta(minutes=5), description="A worker ends when it has been idle for this long."
    )
    group: Name = Field(
        DEFAULT_GROUP, description="Its tasks go here, and this group's editors may enqueue them."
    )
    messages: bool = Field(False, description="Messages from RabbitMQ may enqueue its tasks too.")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        problems = list(unstorable(self.definition))
        for name, text in self.env.items():
            problems += [Problem(("env", name), mistake) for mistake in mistakes_in(text)]
            if any(source != "secrets" for source, _ in references_in(text)):
                problems.append(Problem(("env", name), "an app's placeholders can only be secrets"))
        if problems:
            refuse(*problems)
        return self

    @cached_property
    def secrets(self) -> frozenset[str]:
        return frozenset(name for text in self.env.values() for name in names_in(text, "secrets"))

    @cached_property
    def definition(self) -> dict[str, Any]:
        return self.written()

    @property
    def has_django(self) -> bool:
        return bool(self.django_settings or self.env.get(SETTINGS))

    @property
    def paths(self) -> tuple[str, str]:
        """Its interpreter and its folder, on this machine."""
        interpreter, folder = map(os.path.expanduser, (self.interpreter, self.cwd))
        return os.path.join(folder, interpreter), folder  # noqa: PTH118

    def environment(self, secrets: Mapping[str, str]) -> dict[str, str]:
        """What its workers start with."""
        for name in self.secrets - secrets.keys():
            raise Refusal(f"there is no secret {name!r}")
        return {
            **inherited(tuple(self.inherit_env), is_other_user=False),
            "PYTHONUNBUFFERED": "1",
            **{n: PLACEHOLDER.sub(lambda m: secrets[m[2][1:]], v) for n, v in self.env.items()},
            **({SETTINGS: self.django_settings} if self.django_settings else {}),
        }
