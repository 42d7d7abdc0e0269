"""Call a method of a bean in another service, as Trendyol's scheduler-service does."""

from collections.abc import Iterator
from datetime import timedelta
from functools import cached_property
from typing import ClassVar, Self

from pydantic import Field, model_validator

from jobs.actions.attempt import Attempt
from jobs.actions.base import Action, Lane
from jobs.actions.http import Headers, HttpAction, WebAddress
from jobs.exceptions import Place
from jobs.specs.values import strings_in

TASK_ID = "${{ run.key }}"
AGENT = "tickwell"


class RemoteMethodAction(Action):
    default_timeout: ClassVar[timedelta | None] = HttpAction.default_timeout

    url: WebAddress = Field(description="The service. /scheduler/invoke is added to it.")
    bean: str = Field(min_length=1, description="The name of the bean, such as sampleJobService.")
    method: str = Field(min_length=1, description="The method to call on it.")
    headers: Headers = Field({}, description="Sent along with the run's own headers.")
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
                "method": "POST",
                "url": f"{self.url.rstrip('/')}/scheduler/invoke",
                "headers": task | self.headers,
                "json": {"bean": self.bean, "method": self.method, "taskId": TASK_ID},
                "ca_file": self.ca_file,
            }
        )

    @property
    def lane(self) -> Lane:
        return Lane.CALL

    def summary(self) -> str:
        return f"{self.bean}.{self.method}() at {self.url}"

    def templates(self) -> Iterator[tuple[Place, str]]:
        return strings_in(self.model_dump(exclude={"ca_file"}))

    async def perform(self, attempt: Attempt) -> None:
        await self.call.perform(attempt)
