"""The steps in a job's editor, and what a person can do to the list.

A step has about 80 inputs, so 200 steps would be too many to draw or to post. Only the open step
has inputs on the page. The rest travel in one hidden field, and each press sends that here and gets
the list back. Nothing is stored until the job is saved.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from secrets import token_hex

from django.core.exceptions import BadRequest
from django.http import QueryDict
from pydantic import BaseModel, Field, ValidationError

from jobs.pages.editor import layout
from jobs.pages.editor.step_form import PREFIX, StepState, few_of
from jobs.specs.steps import MOST_STEPS, check_step_name
from jobs.specs.work import ACTION_KINDS

MISSING = "?"  # Before the name of a step that a damaged definition needs and does not have.


class Removal(BaseModel):
    step: StepState
    position: int
    needs_before: dict[str, list[str]]  # Of the steps that needed it, by key.


class StepList(BaseModel):
    steps: list[StepState] = Field([], max_length=2 * MOST_STEPS)
    open_key: str = ""
    removal: Removal | None = None  # The last press, if it can be undone.

    @classmethod
    def of(cls, stored: object) -> "StepList":
        """It takes what it can from a definition that has come to be repaired."""
        entries = [s for s in stored if isinstance(s, dict)] if isinstance(stored, list) else []
        keys = {str(entry.get("name", "")): str(n) for n, entry in enumerate(entries)}
        steps: list[StepState] = []
        for position, entry in enumerate(entries):
            if (names := entry.get("needs")) is None:
                needs = [above.key for above in steps[-1:]]
            else:
                names = names if isinstance(names, list) else [names]
                needs = [keys.get(name, MISSING + name) for name in map(str, names)]
            kind = next((kind for kind in ACTION_KINDS if kind in entry), "http")
            name = str(entry.get("name", ""))
            steps.append(
                StepState(key=str(position), known_as=name, kind=kind, needs=needs, stored=entry)
            )
        return cls(steps=steps)

    @classmethod
    def posted(cls, posted: QueryDict, kinds: list[str]) -> "StepList":
        try:
            self = cls.model_validate_json(posted.get("steps") or "{}")
        except ValidationError:
            raise BadRequest("those are not the steps of this form") from None
        if step := self.find(self.open_key):
            step.take(posted, kinds)
            ticked = posted.getlist(f"{PREFIX}needs")
            step.needs = [key for key in step.needs if key in ticked]  # In their stored order.
            step.needs += [key for key in ticked if key not in step.needs]
        if renames := dict(self._renames()):
            for each in self.steps:
                each.follow_renames(renames)
        return self

    def _renames(self) -> Iterator[tuple[str, str]]:
        """A name that is invalid or taken waits, or two steps' placeholders would be mixed up."""
        uses = Counter(step.name for step in self.steps)
        usable = {}
        for step in self.steps:
            with suppress(ValueError):
                if step.name != step.known_as and uses[check_step_name(step.name)] == 1:
                    usable[step.key] = step
        held = {step.known_as for step in self.steps if step.key not in usable}
        return ((s.known_as, s.name) for s in usable.values() if s.name not in held)

    @property
    def packed(self) -> str:
        return self.model_dump_json(exclude_defaults=True)

    def find(self, key: str) -> StepState | None:
        return next((step for step in self.steps if step.key == key), None)

    def needs_by_name(self) -> list[list[str]]:
        names = {step.key: step.known_as for step in self.steps}
        return [[names.get(k, k.removeprefix(MISSING)) for k in s.needs] for s in self.steps]

    def open(self, key: str) -> None:
        self.open_key = key
        for step in self.steps:
            step.is_new &= step.key == key

    def add(self, after: str = "") -> StepState:
        """Below that step, or else the last. It needs that step, and no other link changes."""
        above = self.find(after) or next(reversed(self.steps), None)
        taken = {name for step in self.steps for name in (step.name, step.known_as)}
        names = (f"step-{number}" for number in count(len(self.steps) + 1))
        name = next(name for name in names if name not in taken)
        step = StepState(key=f"n{token_hex(4)}", known_as=name, stored={"name": name}, is_new=True)
        if above:
            step.kind, step.needs = above.kind, [above.key]
        self.steps.insert(self.steps.index(above) + 1 if above else 0, step)
        self.open(step.key)
        return step

    def start_from_action(self, posted: QueryDict, kinds: list[str]) -> None:
        """The job's action, as it is typed, becomes the first step."""
        step = self.add()
        step.take(posted, kinds, prefix="")
        # The job's other settings are the step's anyway, and its name and pool are the whole's.
        for key in ("name", "pool", *layout.INHERITED):
            step.typed.pop(PREFIX + key, None)

    def move(self, step: StepState, position: int) -> None:
        self.steps.remove(step)
        self.steps.insert(max(position, 0), step)

    def remove(self, step: StepState) -> str:
        """Those that needed it need what it did, and so start no earlier. Says so in words."""
        position = self.steps.index(step)
        inherited = self.needs_by_name()[position]
        del self.steps[position]
        later = [each for each in self.steps if step.key in each.needs]
        before = {each.key: each.needs for each in later}
        self.removal = Removal(step=step, position=position, needs_before=before)
        for each in later:
            needs = dict.fromkeys([*each.needs, *step.needs])
            each.needs = [key for key in needs if key not in (step.key, each.key)]
        self.open("")
        if not later:
            return f"Removed {step.known_as}."
        now = f"will wait for {few_of(inherited)} instead" if inherited else "will not wait for it"
        return f"Removed {step.known_as}, so {few_of([each.known_as for each in later])} {now}."

    def restore(self, removal: Removal) -> None:
        self.steps.insert(removal.position, removal.step)
        for step in self.steps:
            step.needs = removal.needs_before.get(step.key, step.needs)
        self.open(removal.step.key)
