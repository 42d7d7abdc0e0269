"""A valid step of a workflow, and what must hold between a job's steps."""

import re
from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, model_validator

from jobs.actions.placeholders import Reference, mistakes_in, only_reference, references_in
from jobs.actions.shell import NEVER_FILLED_IN
from jobs.exceptions import Place, Problem, suggestion
from jobs.schedules import Duration
from jobs.specs.codes import FailureCodes
from jobs.specs.names import Name
from jobs.specs.strict import Strict, refuse
from jobs.specs.values import Json
from jobs.specs.work import RETRY_ON, Actions, Names, Priority, Retries, Timeout

MOST_STEPS, MOST_ITEMS, MOST_AT_ONCE = 200, 10_000, 1000
EVERY_NODE = "nodes"


def check_step_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w-]{0,99}", name := name.strip()):
        raise ValueError("a step's name has up to 100 letters, digits, _ and -")
    return name


def items_in(value: JsonValue) -> list[JsonValue]:
    """Raises ValueError unless it is a list, or a number N for the items 0 to N-1."""
    if isinstance(value, bool) or not isinstance(value, list | int):
        raise ValueError("must be a list or a whole number")
    if not 0 <= (count := value if isinstance(value, int) else len(value)) <= MOST_ITEMS:
        raise ValueError(f"can have up to {MOST_ITEMS:,} items, not {count:,}")
    return value if isinstance(value, list) else [*range(value)]


def _gives_items(value: JsonValue) -> JsonValue:
    if isinstance(value, str) and (value := value.strip()).isdecimal():
        value = int(value[:18])
    if not isinstance(value, str):
        if value is not None and not items_in(value):
            raise ValueError("needs at least one item")
    elif value != EVERY_NODE:
        for mistake in mistakes_in(value):
            raise ValueError(mistake)
        if not (only := only_reference(value)) or only.is_trusted or only.source == "item":
            raise ValueError("must be a list, a number, nodes, or a placeholder that gives a list")
    return value


StepName = Annotated[str, AfterValidator(check_step_name)]
When = Literal["success", "failure", "always"]


class FanOut(Strict):
    for_each: Annotated[Json, AfterValidator(_gives_items)] = Field(
        None,
        description="Run once for each item: of a list, a placeholder, a number, or nodes. "
        "The item is ${{ item }}, and in a command $TICKWELL_ITEM.",
    )
    at_once: Annotated[int, Field(ge=1, le=MOST_AT_ONCE)] | None = Field(
        None, description=f"The most items at a time. Default: {MOST_AT_ONCE:,}."
    )

    @property
    def items_from(self) -> Reference | None:
        return only_reference(self.for_each) if isinstance(self.for_each, str) else None

    def fan_out_problems(self, references: Iterator[tuple[Place, Reference]]) -> Iterator[Problem]:
        if self.for_each is None:
            if self.at_once:
                yield Problem(("at_once",), "needs for_each")
            for place, reference in references:
                if reference.source == "item":
                    yield Problem(place, "there is no item without for_each")


class _Position(Strict):
    name: StepName
    needs: Names | None = Field(None, description="The steps to wait for. Default: the one above.")
    when: When = Field("success", description="How those before it must have ended.")


class _Overrides(Strict):
    """What a step leaves out is as its job has it, but for `timeout` and `pool`."""

    timeout: Timeout | None = Field(None, description="Default: 5m for calls, else none.")
    kill_after: Duration | None = Field(None, description="From SIGTERM to SIGKILL.")
    await_result: bool = Field(False, description="The reply only starts the work.")
    stop_if_isolated: bool | None = Field(None, description="Stop it if its node is cut off.")
    retries: Retries | None = Field(None, description="More attempts after a failure.")
    retry_delay: Duration | None = Field(None, description="The wait before the first retry.")
    retry_on: FailureCodes | None = Field(None, description=RETRY_ON)
    recover: bool | None = Field(None, description="Start it again if its node dies.")
    pool: Name | None = Field(None, description="It waits for a place or a turn in this pool.")
    priority: Priority | None = Field(None, description="Higher goes first.")
    nodes: Names | None = Field(None, description="Run on the first available of these nodes.")
    labels: Names | None = Field(None, description="Run only on a node with all of these labels.")


# pydantic orders the fields from the last base to the first.
class StepSpec(_Overrides, FanOut, Actions, _Position):
    noun: ClassVar[str] = "step"

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        problems = [*self.action_problems(self.await_result)]
        if problems := problems or [*self.fan_out_problems(super().references()), *unfilled(self)]:
            refuse(*problems)
        return self

    def references(self) -> Iterator[tuple[Place, Reference]]:
        yield from super().references()
        if self.items_from:
            yield ("for_each",), self.items_from


def unfilled(spec: Actions) -> Iterator[Problem]:
    sources = {source for source, _ in references_in(spec.shell.command)} if spec.shell else set()
    if "steps" in sources:
        yield Problem(("shell", "command"), f"{NEVER_FILLED_IN}: put the placeholder in env")
    elif "item" in sources:
        message = f"{NEVER_FILLED_IN}: use $TICKWELL_ITEM, or a placeholder in env"
        yield Problem(("shell", "command"), message)


def needs_of(steps: Sequence[StepSpec]) -> dict[str, list[str]]:
    """By name, the steps that each needs directly."""
    above = [[], *([step.name] for step in steps)]
    return {s.name: above[n] if s.needs is None else s.needs for n, s in enumerate(steps)}


def ancestors_of(needs: dict[str, list[str]]) -> dict[str, set[str]]:
    """The steps that each needs, directly or not. Each comes after all of those."""
    ancestors: dict[str, set[str]] = {}
    for name in TopologicalSorter(needs).static_order():
        ancestors[name] = set(needs[name]).union(*(ancestors[each] for each in needs[name]))
    return ancestors


def problems_between(steps: Sequence[StepSpec]) -> Iterator[Problem]:
    """Each place starts with a step's position."""
    if problems := [*_bad_names(steps)]:
        yield from problems
        return
    try:
        ancestors = ancestors_of(needs_of(steps))
    except CycleError as error:
        ring = error.args[1]
        position = next(n for n, step in enumerate(steps) if step.name in ring and step.needs)
        yield Problem((position, "needs"), f"these would wait for ever: {' → '.join(ring)}")
        return
    for position, step in enumerate(steps):
        if step.when == "failure" and not ancestors[step.name]:
            yield Problem((position, "when"), "it needs no step, so none can fail before it")
        for place, (source, path) in step.references():
            if source == "steps" and path[0] not in ancestors:
                yield Problem((position, *place), _no_such_step(path[0], steps))
            elif source == "steps" and path[0] not in ancestors[step.name]:
                message = f"{step.name} does not wait for {path[0]}: add it to needs"
                yield Problem((position, *place), message)


def _bad_names(steps: Sequence[StepSpec]) -> Iterator[Problem]:
    first: dict[str, int] = {}
    for position, step in enumerate(steps):
        if first.setdefault(step.name, position) != position:
            yield Problem((position, "name"), f"another step is called {step.name}")
    for position, step in enumerate(steps):
        for name in (each for each in step.needs or () if each not in first):
            yield Problem((position, "needs"), _no_such_step(name, steps))
            break  # A suggestion reads every name, and a list can be long.


def _no_such_step(name: str, steps: Sequence[StepSpec]) -> str:
    return f"there is no step {name!r}{suggestion(name, (step.name for step in steps))}"
