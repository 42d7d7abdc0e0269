"""One step of the job's editor."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from django.http import QueryDict
from pydantic import BaseModel

from jobs.actions.placeholders import with_steps_renamed
from jobs.exceptions import Place, Problem
from jobs.pages.editor import layout
from jobs.pages.editor.action_form import ActionForm, action_form
from jobs.pages.editor.inputs import Collapsible, Input, Inputs, Written
from jobs.pages.workflow_graph import Box, GraphStep
from jobs.schedules.words import listed
from jobs.specs.labels import label_of, labelled, with_labels
from jobs.specs.steps import StepSpec
from jobs.specs.work import ACTION_KINDS

PREFIX = "step-"


class StepState(BaseModel):
    """All that the page remembers of a step. It comes from the browser, so nothing trusts it."""

    key: str  # Links go by this, so they hold through a rename or a move.
    known_as: str  # Its last usable name, which is the one in the others' placeholders.
    kind: str = "http"
    needs: list[str] = []
    stored: dict[str, Any] = {}
    typed: dict[str, str] = {}  # By input, each text that is not what `stored` shows.
    refused: list[Problem] = []  # What only saving can find, kept until the step is opened.
    is_new: bool = False  # It has not been left yet, so its empty inputs are no errors yet.

    @property
    def name(self) -> str:
        return self.typed.get(f"{PREFIX}name", str(self.stored.get("name", ""))).strip()

    def take(self, posted: QueryDict, kinds: list[str], prefix: str = PREFIX) -> None:
        """Remembers what the inputs with this prefix hold, of every kind of action."""
        parts = [Inputs([StepSpec], prefix, self.stored, posted, layout.INHERITED)]
        parts += [action_form(k, self.stored.get(k, {}), posted, prefix).inputs for k in kinds]
        self.kind, self.refused = posted.get(f"{prefix}kind", self.kind), []
        self.typed = {
            PREFIX + each.name.removeprefix(prefix): each.text
            for part in parts
            for each in part.values()
            if each.text != each.shown and each.key != "needs"
        }

    def follow_renames(self, names: Mapping[str, str]) -> None:
        self.known_as = names.get(self.known_as, self.known_as)
        self.stored = with_steps_renamed(self.stored, names)
        self.typed = with_steps_renamed(self.typed, names)


class StepForm:
    def __init__(self, state: StepState, kinds: list[str], needs: list[str]) -> None:
        self.state, self.kinds, self.needs = state, kinds, needs
        self.kind = state.kind if state.kind in kinds else "http"
        self.errors: list[str] = []
        self.inputs = Inputs([StepSpec], PREFIX, state.stored, None, layout.INHERITED)
        self.inputs.fill(state.typed)
        self.action = self._action(self.kind)

    def _action(self, kind: str) -> ActionForm:
        action = action_form(kind, self.state.stored.get(kind, {}), None, PREFIX)
        action.inputs.fill(self.state.typed)
        return action

    @cached_property
    def actions(self) -> dict[str, ActionForm]:
        return {k: self.action if k == self.kind else self._action(k) for k in self.kinds}

    @property
    def identity(self) -> list[Input]:
        return self.inputs.only(layout.STEP_FIELDS)

    @property
    def fan_out(self) -> Collapsible:
        return Collapsible(self.inputs.only(layout.OF_THE_ACTION))

    @property
    def overrides(self) -> Collapsible:
        usual = ("timeout", "pool", *layout.INHERITED)
        others = self.inputs.others(layout.STEP_FIELDS, layout.OF_THE_ACTION, usual, ["needs"])
        return Collapsible(self.inputs.only(usual) + others)

    @property
    def summary(self) -> str:
        texts = (each.text for each in self.action.main if each.widget in ("line", "text"))
        return next(filter(None, texts), "").strip().partition("\n")[0]

    @property
    def after(self) -> str:
        return f"after {few_of(self.needs)}" if self.needs else "starts at once"

    @property
    def drawn(self) -> GraphStep:
        when, has_items = self.inputs["when"].text, bool(self.inputs["for_each"].text.strip())
        link = f"#step-{self.state.key}"
        return GraphStep(self.state.known_as, self.needs, when, has_items, link=link)

    @property
    def note(self) -> str:
        return Box(self.drawn).note

    def read(self, above: list[str]) -> Written:
        """`needs` is left out if that says the same, unless the step was stored with it."""
        written = self.inputs.read(StepSpec) | {"needs": self.needs}
        if self.needs == above and self.state.stored.get("needs") is None:
            del written["needs"]
        return written | {self.kind: self.action.inputs.read(ACTION_KINDS[self.kind])}

    def add_error(self, place: Place, message: str) -> None:
        message = with_labels(message, {key: label_of(key) for key in self.inputs})
        is_of_action = place[:1] == (self.kind,)
        inputs = self.action.inputs if is_of_action else self.inputs
        if not inputs.add_error(place[1:] if is_of_action else place, message):
            self.errors.append(labelled(Problem(place, message)))

    def problems(self) -> Iterator[str]:
        yield from self.errors
        yield from self.inputs.problems()
        yield from self.action.inputs.problems()


def few_of(names: list[str]) -> str:
    return listed(names if len(names) <= 4 else [*names[:3], f"{len(names) - 3} others"])
