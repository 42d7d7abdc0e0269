"""A valid job, defined once for the browser, the admin and job files."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from jobs.actions.base import Action, Lane
from jobs.actions.placeholders import LAST_SUCCESS, Reference
from jobs.exceptions import Place, Problem, suggestion
from jobs.schedules import AfterTrigger, AnyTrigger
from jobs.schedules.words import counted
from jobs.specs.credentials import hidden
from jobs.specs.names import Name
from jobs.specs.steps import MOST_STEPS, FanOut, StepSpec, problems_between, unfilled
from jobs.specs.strict import Strict, refuse
from jobs.specs.values import unstorable
from jobs.specs.work import ACTION_KINDS, Names, Priority, RetryPolicy, Work

Overlap = Literal["queue", "skip", "replace", "allow"]


class Timing(Strict):
    description: str = Field("", max_length=10_000)
    triggers: list[AnyTrigger] = Field([], max_length=100)
    overlap: Overlap = Field("queue", description="What a slot does when the job is still running.")


# pydantic orders the fields from the last base to the first.
class JobSpec(RetryPolicy, Timing, FanOut, Work):
    pool: Name | None = Field(
        None, description="Limits how many of its jobs' runs go at once, or how fast they start."
    )
    priority: Priority = Field(5, description="Higher goes first.")
    nodes: Names = Field([], description="Run on the first available of these nodes.")
    labels: Names = Field([], description="Run only on a node that has all of these labels.")
    paused: bool = False
    steps: list[StepSpec] = Field([], max_length=MOST_STEPS, description="In place of an action.")

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        problems = [*self._problems_of_steps()] if self.steps else self._problems_of_action()
        if problems := problems or [*self._missing_values(), *unstorable(self.definition)]:
            refuse(*problems)
        return self

    def _problems_of_action(self) -> list[Problem]:
        if problems := [*self.action_problems(self.await_result, "or steps")]:
            return problems
        problems = [*self.fan_out_problems(self.references())]
        problems += unfilled(self) if self.for_each else ()
        of_steps = (place for place, (source, _) in self.references() if source == "steps")
        return [*problems, *(Problem(place, "this job has no steps") for place in of_steps)]

    def _problems_of_steps(self) -> Iterator[Problem]:
        for key in (*ACTION_KINDS, "for_each", "at_once", "await_result"):
            if getattr(self, key):
                yield Problem((key,), "a job with steps has none of its own: give it to a step")
        for place, message in problems_between(self.steps):
            yield Problem(("steps", *place), message)
        for position, step in enumerate(self.steps):
            if step.pool and step.pool == self.pool:
                message = f"the whole job holds a place in {self.pool}, so no step may wait for it"
                yield Problem(("steps", position, "pool"), message)

    def _missing_values(self) -> Iterator[Problem]:
        for place, (source, path) in self.references():
            if source == "last" and self.overlap == "allow":
                yield Problem(
                    place, "with overlap: allow, two runs would start from one last value"
                )
            if source not in ("params", "last", "after") or (name := path[0]) in self.params:
                continue
            # With no trigger, whoever runs the job gives the value.
            lacking = [trigger for trigger in self.triggers if name not in trigger.param_names]
            if source == "params" and lacking:
                yield Problem(place, f"params has no {name!r}{suggestion(name, self.params)}")
            elif source == "last" and lacking:
                yield Problem(
                    place, f"params has no {name!r}, which the first run would start from"
                )
            elif source == "after" and not all(isinstance(t, AfterTrigger) for t in lacking):
                yield Problem(place, f"params has no {name!r}, for a run that follows no other")

    @property
    def secrets(self) -> frozenset[str]:
        return super().secrets.union(*(trigger.secrets for trigger in self.triggers))

    @cached_property
    def definition(self) -> dict[str, Any]:
        return self.written()

    @property
    def is_workflow(self) -> bool:
        return bool(self.steps or self.for_each)

    @property
    def lane(self) -> str:
        return Lane.WORKFLOW if self.is_workflow else self.action.lane

    @property
    def actions(self) -> list[tuple[Place, Action]]:
        if not self.steps:
            return super().actions
        return [(("steps", n, step.kind), step.action) for n, step in enumerate(self.steps)]

    @property
    def pools(self) -> list[tuple[Place, str]]:
        steps = [(("steps", n, "pool"), step.pool) for n, step in enumerate(self.steps)]
        return [(place, name) for place, name in [(("pool",), self.pool), *steps] if name]

    def references(self) -> Iterator[tuple[Place, Reference]]:
        yield from super().references()
        fan_outs: list[tuple[Place, FanOut]] = [((), self)]
        fan_outs += [(("steps", n), step) for n, step in enumerate(self.steps)]
        for place, each in fan_outs:
            if each.items_from:
                yield (*place, "for_each"), each.items_from

    @cached_property
    def reads(self) -> list[str]:
        """The values of other runs that it refers to, such as `last.cursor`."""
        return sorted(
            {
                f"{source}.{path[0]}"
                for _, (source, path) in self.references()
                if source in ("last", "after") or (source, path) == ("run", (LAST_SUCCESS,))
            }
        )

    @property
    def is_confidential(self) -> bool:
        """Its outputs may hold a credential, or what only a credential can reach."""
        return bool(self.secrets or self.connections or self.apps)

    def summary(self) -> str:
        """One line for lists."""
        if self.steps:
            return f"{counted(len(self.steps), 'step')}: {', '.join(s.name for s in self.steps)}"
        return self.action.summary()

    def summaries_to_search(self) -> tuple[str, str]:
        """What it calls or runs, with credentials and without, in the case that searches use."""
        lines = [step.name for step in self.steps] + [each.summary() for _, each in self.actions]
        return "\n".join(lines).casefold(), "\n".join(hidden(lines)).casefold()
