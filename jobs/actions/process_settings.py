"""What a command and a function can both say about their process, and the environment it gets."""

import os
import re
from fnmatch import fnmatchcase
from functools import cache
from typing import Annotated, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field

from jobs import secret_settings
from jobs.actions.attempt import Attempt
from jobs.actions.base import Action
from jobs.actions.placeholders import as_text, fill
from jobs.tracing import tracer

OF_THE_USER = ("HOME", "USER", "LOGNAME")
INHERITED = ("PATH", "HOME", "USER", "LANG", "TZ")
# The node's own settings, and its credentials for PostgreSQL and for a collector of traces.
NEVER_INHERITED = (
    *("DATABASE_URL*", "TICKWELL_*", "DJANGO_SETTINGS_MODULE"),
    *("PGPASS*", "PGSERVICE*", "PGSSLKEY", "PGSSLPASSWORD"),
    *("OTEL_*HEADERS", "OTEL_*CLIENT_KEY"),
)
NODES_SECRETS = (
    *("DATABASE_URL", "PGPASSWORD", "OTEL_*HEADERS", "TICKWELL_AMQP_URL"),
    *("TICKWELL_*_KEY", "TICKWELL_*_SECRET", "TICKWELL_*_PASSWORD"),
)
SIZE = re.compile(r"(\d{1,9}(?:\.\d{1,3})?) ?([KMGT])(?:i?B|i)?", re.IGNORECASE)


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _can_be_inherited(pattern: str) -> str:
    if not re.fullmatch(r"[\w*]+", pattern, re.ASCII):
        raise ValueError("must be a variable's name, or a pattern such as AWS_*")
    if _matches(pattern, NEVER_INHERITED):
        raise ValueError(
            f"{pattern} is the node's own, and is never passed on: use a secret in env"
        )
    return pattern


def bytes_in(size: str) -> int:
    if not (found := SIZE.fullmatch(size.strip())):
        raise ValueError("must be a size with its unit, such as 512M or 2G")
    return int(float(found[1]) * 1024 ** ("KMGT".index(found[2].upper()) + 1))


def _is_a_size(size: str) -> str:
    if bytes_in(size) < 2**20:
        raise ValueError("must be at least 1M")
    return size.strip()


Patterns = Annotated[
    list[Annotated[str, AfterValidator(_can_be_inherited)]],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]
Size = Annotated[str, AfterValidator(_is_a_size)]


class ProcessAction(Action):
    """An action that runs code on the node."""

    runs_code: ClassVar[bool] = True

    inherit_env: Patterns = Field([], description="The node's variables to pass on, such as AWS_*.")
    user: str | None = Field(
        None, min_length=1, max_length=256, description="Who to run as. The node must run as root."
    )
    memory: Size | None = Field(None, description="It fails if it uses more, such as 512M.")

    def environment(self, attempt: Attempt, own: dict[str, str]) -> dict[str, str]:
        usual = inherited(tuple(self.inherit_env), is_other_user=bool(self.user))
        return usual | self.run_variables(attempt, own)

    def run_variables(self, attempt: Attempt, own: dict[str, str]) -> dict[str, str]:
        return {
            # Writing to a pipe, Python would hold its prints until it exits.
            "PYTHONUNBUFFERED": "1",
            **({"TRACEPARENT": attempt.traceparent} if tracer.is_on else {}),
            **{f"TICKWELL_PARAM_{name.upper()}": as_text(v) for name, v in attempt.params.items()},
            **{name: fill(template, attempt) for name, template in own.items()},
            **({"TICKWELL_STEP": attempt.step} if attempt.step else {}),
            **(
                {"TICKWELL_ITEM": as_text(attempt.inputs["item"])}
                if "item" in attempt.inputs
                else {}
            ),
            "TICKWELL_RUN_ID": str(attempt.id),
            "TICKWELL_JOB": attempt.job,
            "TICKWELL_SCHEDULED_FOR": attempt.scheduled_for,
            "TICKWELL_ATTEMPT": str(attempt.attempt),
            "TICKWELL_IDEMPOTENCY_KEY": attempt.key,
        }


def _is_a_secret(name: str, value: str) -> bool:
    if fnmatchcase(name, "OTEL_*ENDPOINT"):
        return "@" in value  # It has a user and a password.
    return _matches(name.removesuffix("_FILE"), NODES_SECRETS)


@cache
def inherited(patterns: tuple[str, ...], is_other_user: bool) -> dict[str, str]:
    secrets = secret_settings.values_from_files() | {
        value for name, value in os.environ.items() if value and _is_a_secret(name, value)
    }
    usual = {name: os.environ[name] for name in INHERITED if name in os.environ}
    passed = usual | {
        name: value
        for name, value in os.environ.items()
        if _matches(name, patterns) and not _matches(name, NEVER_INHERITED)
        # A platform may give the same URL under a second name.
        if value not in secrets
    }
    # Another user's are filled in as its process starts.
    return {k: v for k, v in passed.items() if not (is_other_user and k in OF_THE_USER)}
