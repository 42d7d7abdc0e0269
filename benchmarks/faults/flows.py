"""One attempt of a workflow, beside the definition that it ran by and the attempts before it."""

import json
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from benchmarks.faults.evidence import Evidence, Run

WENT_WRONG = ("failed", "timed_out", "lost", "missed", "cancelled")


@dataclass
class Flow:
    evidence: Evidence
    run: Run

    @cached_property
    def called(self) -> list[Run]:
        return [child for child in self.run.children if child.call]

    @cached_property
    def steps(self) -> dict[str | None, dict]:
        """As it was when the run began, by name. Empty if no such definition has all its calls."""
        first = min((child.call.at for child in self.called), default=0)
        log, since = self.evidence.log, self.evidence.taken_after(self.run)
        for job in filter(None, log.values(("job", self.run.job), since, first)):
            if self.called and all(child.call.path in json.dumps(job) for child in self.called):
                return {step.get("name"): step for step in job.get("steps", [job])}
        return {}

    def ancestors(self, name: str | None) -> set[str]:
        """The steps that it needs, directly or not."""
        above = list(self.steps)[: list(self.steps).index(name)]
        needs = self.steps[name].get("needs", above[-1:])
        return set(needs).union(*map(self.ancestors, needs))

    @cached_property
    def attempts(self) -> list[Run]:
        """Those at its slot that were opened, up to this one."""
        opened = (other for other in self.evidence.attempts(self.run) if other.was_opened)
        return [other for other in opened if other.attempt <= self.run.attempt]

    @cached_property
    def tries(self) -> list[list[Run]]:
        """Its own children, for each step and item."""
        found = defaultdict(list)
        for child in self.run.children:
            found[child.step, json.dumps(child.item)].append(child)
        return list(found.values())

    def latest(self, name: str | None, item: Any = None) -> Run | None:
        """The last child for that step and item, in this attempt or an earlier one."""
        children = (child for attempt in self.attempts[::-1] for child in attempt.children[::-1])
        return next((c for c in children if (c.step, c.item) == (name, item)), None)

    def results(self, name: str | None) -> list[Run | None]:
        """The last child of each of the step's items, in their order."""
        if not (source := self.steps[name].get("for_each")):
            return [self.latest(name)]
        if source == "nodes":
            return [tries[-1] for tries in self.tries]
        return [self.latest(name, item) for item in self.value_of(source) or [None]]

    def value_of(self, placeholder: str) -> Any:
        """What the target gave for `${{ steps.STEP.NAME }}`. A command gives only its run's id."""
        _, step, name = placeholder.strip("${ }").split(".")
        values = [
            child and child.call and (child.call.body or {"by": str(child.id)}).get(name)
            for child in self.results(step)
        ]
        return values if "for_each" in self.steps[step] else values[0]

    def has_succeeded(self, name: str | None) -> bool:
        return all(c and c.call and c.state == "succeeded" for c in self.results(name))

    def went_wrong_before(self, name: str | None) -> bool:
        before = self.ancestors(name)
        return any(t[-1].step in before and t[-1].state in WENT_WRONG for t in self.tries)


def flows_in(evidence: Evidence) -> list[Flow]:
    """Those that made a call, and whose definition that shows."""
    flows = (Flow(evidence, run) for run in evidence.runs if run.children)
    return [flow for flow in flows if flow.steps]
