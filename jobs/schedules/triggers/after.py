"""When a run of another job ends."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from jobs.schedules.triggers.base import TriggerSpec

VERBS = {"success": "succeeds", "failure": "fails", "any": "succeeds or fails"}


def _with_its_group(job: str) -> str:
    parts = [part.strip() for part in job.split("/")]
    if len(parts) > 2 or not all(parts):
        raise ValueError("write a job as group/name, or as name for the group default")
    return "/".join(["default", *parts][-2:])


class AfterTrigger(TriggerSpec):
    kind = "after"

    after: Annotated[str, AfterValidator(_with_its_group)] = Field(
        description="The job to follow, as group/name."
    )
    outcome: Literal["success", "failure", "any"] = Field(
        "success", description="How that job must end. A failure counts after its last attempt."
    )
    same_node: bool = Field(False, description="Run on the node that ran that job.")

    def _when(self) -> str:
        return f"when {self.after} {VERBS[self.outcome]}"

    def _conditions(self) -> Iterator[str]:
        if self.same_node:
            yield "on the same node"
