"""Call a method of a bean in another service, as Trendyol's scheduler-service does."""

from collections.abc import Iterator
from functools import cached_property
from typing import Self

from pydantic import Field, model_validator

from jobs.actions.attempt import Attempt
from jobs.actions.expectations import Expectation
from jobs.actions.http import CallAction, HttpAction
from jobs.exceptions import Place
from jobs.specs.addresses import Headers
from jobs.specs.values import strings_in

TASK_ID = "${{ run.key }}"
AGENT = "tickwell"


class RemoteMethodAction(CallAction):
    """/scheduler/invoke is added to its address."""

    bean: str = Field(min_length=1, description="The name of the bean, such as sampleJobService.")
    method: str = Field(min_length=1, description="The method to call on it.")
    headers: Headers = Field({}, description="Sent along with the run's own headers.")
    expect: Expectation | None = None
    ca_file: str | None = Field(None, description="A PEM file on the node with a CA to trust too.")

    @model_validator(mode="after")
    def _makes_a_valid_call(self) -> Self:
        self.call  # noqa: B018
        return self

    @cached_property
    def call(self) -> HttpAction:
        task = {"x-correlationId": TASK_ID, "X-TASK-ID": TASK_ID, "x-agentname": AGENT}
        return HttpAction.model_validate(
            {
                "connection": self.connection,
                "method": "POST",
                "url": f"{self.url.rstrip('/')}/scheduler/invoke",
                "headers": task | self.headers,
                "json": {"bean": self.bean, "method": self.method, "taskId": TASK_ID},
                "expect": self.expect,
                "ca_file": self.ca_file,
            }
        )

    def summary(self) -> str:
        return f"{self.bean}.{self.method}() at {self.target}"

    def templates(self) -> Iterator[tuple[Place, str]]:
        return strings_in(self.model_dump(exclude={"connection", "ca_file", "expect"}))

    def prepare(self, attempt: Attempt) -> None:
        self.call.prepare(attempt)

    async def perform(self, attempt: Attempt) -> None:
        await self.call.perform(attempt)
