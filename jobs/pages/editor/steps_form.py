"""A list of steps as a form: what it says as a job file would, and what is wrong with it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from jobs.actions.placeholders import Reference
from jobs.exceptions import Invalid, Place, Problem
from jobs.pages.editor.step_form import StepForm
from jobs.pages.editor.step_list import MISSING, StepList
from jobs.pages.workflow_graph import Graph, lay_out
from jobs.specs.steps import MOST_STEPS, StepSpec, problems_between

MOST_IN_VIEW = 12


class Link(NamedTuple):
    key: str
    name: str
    is_chosen: bool


class _Unfinished(StepSpec):
    """Stands in for a step that is not valid yet, so that its links can be checked meanwhile."""

    def references(self) -> Iterator[tuple[Place, Reference]]:
        return iter(())


class StepsForm:
    def __init__(self, state: StepList, kinds: list[str]) -> None:
        self.state = state
        needs = zip(state.steps, state.needs_by_name(), strict=True)
        self.steps = [StepForm(step, kinds, names) for step, names in needs]
        above = [[], *([step.known_as] for step in state.steps)]
        self.written = [step.read(above[n]) for n, step in enumerate(self.steps)]
        self.problems = [*self._problems()]  # Each place starts with a step's position.

    def _problems(self) -> Iterator[Problem]:
        specs: list[StepSpec] = []
        for position, (step, written) in enumerate(zip(self.steps, self.written, strict=True)):
            name = step.state.known_as
            try:
                specs.append(StepSpec.parse(written).model_copy(update={"name": name}))
            except Invalid as invalid:
                yield from (Problem((position, *at), message) for at, message in invalid.problems)
                specs.append(_Unfinished.model_construct(name=name, needs=step.needs))
                if any(place == ("name",) for place, _ in invalid.problems):
                    continue
            if step.state.name != name:
                yield Problem((position, "name"), f"another step is called {step.state.name}")
        yield from problems_between(specs)

    def show_problems(self) -> None:
        for (position, *place), message in self.problems:
            step = self.steps[int(position)]
            if not (step.state.is_new and message == "is required"):
                step.add_error(tuple(place), message)
        for step in self.steps:
            for problem in step.state.refused:
                step.add_error(*problem)

    def refuse(self, problems: Iterable[Problem]) -> None:
        """Shows why a save failed, with a step open that has to be mended."""
        for step in self.steps:
            step.state.refused, step.state.is_new = [], False
        if not self.problems:  # Otherwise saving found those same ones.
            for (position, *place), message in problems:
                self.steps[int(position)].state.refused.append(Problem(tuple(place), message))
        self.show_problems()
        faulty = [step.state.key for step in self.steps if any(step.problems())]
        if faulty and self.state.open_key not in faulty:
            self.state.open(faulty[0])

    @property
    def error_count(self) -> int:
        return sum(1 for step in self.steps for _ in step.problems())

    @property
    def labelled_problems(self) -> list[str]:
        """The open step's come first."""
        steps = sorted(self.steps, key=lambda step: step.state.key != self.state.open_key)
        return [f"{step.state.known_as}, {text}" for step in steps for text in step.problems()]

    @property
    def graph(self) -> Graph:
        is_open = [step.state.key == self.state.open_key for step in self.steps]
        graph = lay_out(
            [s.drawn._replace(is_selected=is_open[n]) for n, s in enumerate(self.steps)]
        )
        for box, step in zip(graph.boxes, self.steps, strict=True):
            box.problem = box.problem or ("has an error" if any(step.problems()) else "")
        return graph

    @property
    def is_long(self) -> bool:
        """The choice of what to need then scrolls, so it gets a search and has the chosen first."""
        return len(self.steps) > MOST_IN_VIEW

    @property
    def is_full(self) -> bool:
        return len(self.steps) >= MOST_STEPS

    @property
    def links(self) -> list[Link]:
        """What the open step can need."""
        if not (opened := self.state.find(self.state.open_key)):
            return []
        names = {key: key.removeprefix(MISSING) for key in opened.needs if key.startswith(MISSING)}
        names |= {step.key: step.known_as for step in self.state.steps if step is not opened}
        links = [Link(key, name, key in opened.needs) for key, name in names.items()]
        return sorted(links, key=lambda link: not link.is_chosen) if self.is_long else links
