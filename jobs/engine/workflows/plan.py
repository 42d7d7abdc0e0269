"""What a job's definition means for each of its steps. A job with `for_each` has one, unnamed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import JsonValue

from jobs.actions.placeholders import LAST_SUCCESS, Reference
from jobs.specs.job import JobSpec
from jobs.specs.steps import EVERY_NODE, MOST_AT_ONCE, StepSpec, When, ancestors_of, needs_of
from jobs.specs.strict import keys_of
from jobs.specs.work import RetryPolicy, Work

NOT_INHERITED = ("timeout", "pool", "steps", "triggers")  # The first two are the whole's.
MOST_KEPT = 256


@dataclass
class Step:
    name: str
    needs: list[str]
    ancestors: set[str]
    when: When
    spec: StepSpec | JobSpec
    settings: dict[str, Any]  # Its own, on top of its job's.
    is_quoted: bool  # A later step refers to its outputs.

    @property
    def for_each(self) -> JsonValue:
        return self.spec.for_each

    @property
    def fans_out_over(self) -> str:
        return "nodes" if self.for_each == EVERY_NODE else "items" if self.for_each else ""

    @property
    def at_once(self) -> int:
        return self.spec.at_once or MOST_AT_ONCE

    @cached_property
    def retry_policy(self) -> RetryPolicy:
        return RetryPolicy.stored_in(self.settings)

    @cached_property
    def work(self) -> dict[str, Any]:
        return {key: value for key, value in self.settings.items() if key in keys_of(Work)}

    @cached_property
    def routing(self) -> dict[str, Any]:
        action = self.spec.action
        usual = {"pool": "", "priority": 5, "nodes": [], "labels": []}
        own = {key: self.settings.get(key, value) for key, value in usual.items()}
        return own | {"lane": action.lane, "connection": action.connection_name}

    @cached_property
    def wants(self) -> set[Reference]:
        """The values of other runs that its action refers to."""
        return {
            reference
            for place, reference in self.spec.references()
            if place != ("for_each",)
            and (reference.source in ("steps", "last", "after") or LAST_SUCCESS in reference.path)
        }


class Plan:
    def __init__(self, spec: JobSpec) -> None:
        self.spec, self.is_confidential = spec, spec.is_confidential
        self.is_admins = spec.is_admins
        shared = {key: value for key, value in spec.definition.items() if key not in NOT_INHERITED}
        if not spec.steps:
            self.steps = {"": Step("", [], set(), "success", spec, shared, is_quoted=False)}
            self.in_order = [*self.steps.values()]
            return
        ancestors = ancestors_of(needs := needs_of(spec.steps))
        quoted = {path[0] for _, (source, path) in spec.references() if source == "steps"}
        self.steps = {}  # In the order of the file.
        for step, written in zip(spec.steps, spec.definition["steps"], strict=True):
            name, settings = step.name, shared | written | {"name": spec.name}
            if step.when == "always" and spec.timeout and not step.timeout:
                settings["timeout"] = spec.definition["timeout"]  # It outlasts the job's own.
            self.steps[name] = Step(
                name, needs[name], ancestors[name], step.when, step, settings, name in quoted
            )
        self.in_order = [self.steps[name] for name in ancestors]  # Each after those it needs.


def with_task(job: dict[str, Any], task: dict[str, Any]) -> dict[str, Any]:
    """A task's settings replace its job's, but its labels are added, to a step's own too."""

    def with_labels(part: dict[str, Any]) -> dict[str, Any]:
        return part | {"labels": [*dict.fromkeys([*part.get("labels", ()), *task["labels"]])]}

    whole = job | {key: value for key, value in task.items() if key != "labels"}
    if not task.get("labels"):
        return whole
    steps = [with_labels(step) if "labels" in step else step for step in job.get("steps", ())]
    return with_labels(whole) | {"steps": steps}


_plans: dict[str, Plan] = {}


def plan_for(digest: str, read: Callable[[], JobSpec]) -> Plan:
    """Reading a definition of many steps takes longer than running one, so it is done once."""
    if not (plan := _plans.get(digest)):
        if len(_plans) >= MOST_KEPT:
            _plans.clear()
        plan = _plans[digest] = Plan(read())
    return plan
