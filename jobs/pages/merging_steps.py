"""Puts a workflow's steps in a form in which two people's edits can be merged, and back.

In a list, a step with no `needs` waits for the one above, so one person's move or new step would
change what the other's steps wait for. They are merged by name instead, with every link spelt out.
"""

from typing import Any

from jobs.exceptions import Invalid, Problem
from jobs.pages.merging import Values
from jobs.specs.job import JobSpec

ORDER = "order_of_steps"


class StepsByName:
    def __init__(self, opened: Values, mine: Values, theirs: Values) -> None:
        sides = (opened, mine, theirs)
        self.opened, self.mine, self.theirs = map(_by_name, sides)
        self.common = self.opened.keys() & self.mine.keys() & self.theirs.keys()
        was, my, their = (
            {step["name"] for step in _steps(side) if "needs" in step} for side in sides
        )
        self.with_needs = (my & their) | ((my | their) - was)

    def keyed(self, definition: Values) -> Values:
        """The order is of the steps that all three have, so that two additions don't clash."""
        if not (steps := _by_name(definition)):
            return definition
        order = [name for name in steps if name in self.common]
        return definition | {"steps": steps, ORDER: order}

    def listed(self, merged: Values) -> Values:
        definition = {key: value for key, value in merged.items() if key != ORDER}
        if not isinstance(steps := merged.get("steps"), dict):
            return definition
        order = [name for name in merged.get(ORDER, ()) if name in steps]
        for side in (self.mine, self.theirs):
            position = 0
            for name in filter(steps.__contains__, side):
                if name not in order:
                    order.insert(position, name)
                position = order.index(name) + 1
        definition["steps"] = [{"name": name} | steps[name] for name in order]
        for position, step in enumerate(definition["steps"]):
            if step["name"] not in self.with_needs and step["needs"] == order[:position][-1:]:
                del step["needs"]
        return definition

    def check(self, merged: Values) -> None:
        """Raises Invalid if the two edits don't fit together."""
        JobSpec.parse(self.listed(merged))
        for one, other in ((self.mine, self.theirs), (self.theirs, self.mine)):
            # A rename looks like a removal and an addition. Merged with the other's change to
            # that step, it would leave the step there under both names, to run twice.
            has_new = one.keys() - self.opened.keys() - other.keys()
            gone = self.opened.keys() - one.keys()
            if has_new and any(_is_touched(name, self.opened, other) for name in gone):
                raise Invalid([Problem(("steps",), "a step was both renamed and changed")])


def _is_touched(name: str, opened: Values, side: Values) -> bool:
    return side[name] != opened[name] if name in side else bool(side.keys() - opened.keys())


def _steps(definition: Values) -> list[Values]:
    """None if they are too damaged to tell apart, and then they are merged as any list is."""
    steps = definition.get("steps") if isinstance(definition, dict) else None
    if not isinstance(steps, list):
        return []
    names = {s["name"] for s in steps if isinstance(s, dict) and isinstance(s.get("name"), str)}
    return steps if len(names) == len(steps) else []


def _by_name(definition: Values) -> dict[str, Any]:
    steps: dict[str, Any] = {}
    for step in _steps(definition):
        settings = {key: value for key, value in step.items() if key != "name"}
        steps[step["name"]] = {"needs": [*steps][-1:]} | settings
    return steps
