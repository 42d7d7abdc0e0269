"""When another system calls the job's address."""

from collections.abc import Set
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field

from jobs.actions.placeholders import OPENING, names_in
from jobs.exceptions import Problem
from jobs.schedules.triggers.base import TriggerSpec
from jobs.specs.connection import SecretReference
from jobs.specs.strict import Strict, refuse
from jobs.specs.values import Environment

Scheme = Literal["bearer", "github", "standard"]
CREDENTIALS = {
    "bearer": "a bearer token",
    "github": "GitHub's signature",
    "standard": "a Standard Webhooks signature",
}


def _are_paths(paths: dict[str, str]) -> dict[str, str]:
    for name, path in paths.items():
        if not all(path.split(".")) or path.startswith(("$.", OPENING)):
            refuse(Problem((name,), "must be a dotted path into the body, such as commits.0.id"))
    return paths


class Webhook(Strict):
    model_config = ConfigDict(json_schema_extra={"x-inline": True})

    verify: Scheme = Field("bearer", description="How the sender proves that it has the secret.")
    secret: SecretReference = Field(description="A stored secret, which the sender has too.")
    params: Annotated[Environment, AfterValidator(_are_paths)] = Field(
        {}, description="Params to take from the JSON body, by dotted paths such as commits.0.id."
    )

    @property
    def secret_name(self) -> str:
        return names_in(self.secret, "secrets")[0]


class WebhookTrigger(TriggerSpec):
    kind = "webhook"

    webhook: Webhook = Field(description="Run at each POST to /hooks/GROUP/NAME.")

    @property
    def param_names(self) -> Set[str]:
        return self.params.keys() | self.webhook.params.keys()

    @property
    def secrets(self) -> frozenset[str]:
        return frozenset({self.webhook.secret_name})

    def _when(self) -> str:
        return f"when its webhook is called with {CREDENTIALS[self.webhook.verify]}"
