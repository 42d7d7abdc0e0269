"""Giving a workflow's next child straight to the node that is recording the one before it.

A hint, an agenda, a claim and a mark take longer than a quick step does. So a node with room says
so as it records, and a child that any node could run is made as already started there. That commit
is its mark. A child with a pool, a placement or a credential is claimed as usual.
"""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from jobs.engine.workflows.flow import Child, Flow
from jobs.models import State
from jobs.models.values import is_sealed

CLAIMED_IF_SET = ("pool", "connection", "nodes", "labels", "pinned_to", "state", "cause")


class Handed(NamedTuple):
    id: int
    lane: str
    slot: str
    attempt: int
    scheduled_for: float
    timezone: str
    params: str | None
    work: str
    inputs: str | None
    traceparent: str | None = None
    claim: Any = None  # For a run from a line: the `Claim` that has it and its credentials.


def handed(run_id: int, flow: Flow, child: Child) -> Handed:
    identity = (run_id, child["lane"], str(UUID(child["slot"])), child.get("attempt", 1))
    given = (flow.params, child["work"], child["inputs"], flow.span)
    return Handed(*identity, flow.scheduled_for, flow.timezone, *given)


class Chain(NamedTuple):
    """A workflow as it was saved, whose only live child is a step that was handed over."""

    flow: Flow
    step: str
    next_id: int  # Set aside for the child that will follow.


@dataclass
class Offer:
    """`taken` is filled in before the commit, so it is known even if the commit's reply is lost."""

    room: dict[str, int]  # By lane.
    owner: int = 0
    node: str = ""
    taken: list[Handed] = field(default_factory=list)
    chains: dict[int, Chain] = field(default_factory=dict)  # By the id of the child.
    # The lane of each run that is now first in a long line. The store starts or announces them.
    next_in_line: dict[int, str] = field(default_factory=dict)

    def note_chain(self, flow: Flow, child: Child, next_id: int) -> None:
        live = sum(step.made - step.ended for step in flow.steps.values())
        if live == 1 and "position" not in child:
            self.chains[child["id"]] = Chain(flow, child["step"], next_id)

    def accept(self, child: Child, now: datetime) -> bool:
        """If so, the child's columns now say that it has started on this node."""
        is_plain = not any(map(child.get, CLAIMED_IF_SET)) and not is_sealed(child.get("inputs"))
        if not (is_plain and self.room.get(child["lane"])):
            return False
        self.room[child["lane"]] -= 1
        child.update(state=State.RUNNING, owner=self.owner, node=self.node, started_at=now)
        return True
