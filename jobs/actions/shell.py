"""Run a command. Any exit code but 0 is a failure."""

import shlex
from collections.abc import Iterator

from pydantic import Field, field_validator

from jobs.actions.attempt import Attempt
from jobs.actions.base import Lane
from jobs.actions.placeholders import fill, references_in
from jobs.actions.process_settings import ProcessAction
from jobs.actions.processes import Command, run_child
from jobs.exceptions import Place
from jobs.specs.strict import Strict
from jobs.specs.values import Environment, strings_in

NEVER_FILLED_IN = "a command is never filled in"


class ShellCommand(Strict):
    command: str = Field(
        description="Params arrive as $TICKWELL_PARAM_NAME, and placeholders through its "
        "environment. It gives outputs by writing NAME=value lines to the file $TICKWELL_OUTPUT."
    )
    env: Environment = Field({}, description="Environment variables to add.")
    cwd: str | None = Field(None, description="The folder to run in. Default: the node's.")
    stdin: str = Field("", description="Text for the command's standard input.")
    # With pipefail, a failed `pg_dump | gzip` is a failure.
    program: str = Field("bash -o pipefail", description="The shell, which is given -c COMMAND.")

    @field_validator("command")
    @classmethod
    def _is_never_filled_in(cls, command: str) -> str:
        if not command.strip():
            raise ValueError("is required")
        # Longer and shorter ones are checked with a job's steps. Elsewhere they may be its text.
        if any(len(path) == 1 for _, path in references_in(command)):
            raise ValueError(
                f"{NEVER_FILLED_IN}: use $TICKWELL_PARAM_NAME, or a placeholder in env"
            )
        # A browser's text area and a Windows editor end lines with CRLF, which a shell can't read.
        return command.replace("\r\n", "\n")

    @field_validator("program")
    @classmethod
    def _names_a_program(cls, program: str) -> str:
        if not shlex.split(program):
            raise ValueError("must name a shell, such as /bin/sh")
        return program


# pydantic orders the fields from the last base to the first.
class ShellAction(ProcessAction, ShellCommand):
    @property
    def lane(self) -> Lane:
        return Lane.PROCESS

    def summary(self) -> str:
        return self.command

    def templates(self) -> Iterator[tuple[Place, str]]:
        return strings_in({"env": self.env, "stdin": self.stdin})

    async def perform(self, attempt: Attempt) -> None:
        attempt.command = self.command
        argv = [*shlex.split(self.program), "-c", self.command]
        env = self.environment(attempt, self.env)
        await run_child(Command(argv, env, self.cwd, fill(self.stdin, attempt)), self, attempt)
