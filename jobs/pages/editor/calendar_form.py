"""A calendar as a form, for the browser and the admin alike."""

import json
from hashlib import sha256

from django.http import QueryDict
from pydantic import ValidationError

from jobs.exceptions import Invalid, Problem
from jobs.models import Calendar
from jobs.operations.access import Actor
from jobs.operations.calendars import save_calendars
from jobs.operations.reschedule import editing
from jobs.pages.editor.inputs import Inputs
from jobs.schedules import CalendarSpec
from jobs.schedules.calendar_spec import Exclusions


class CalendarForm:
    def __init__(self, actor: Actor, posted: QueryDict | None, calendar: Calendar | None) -> None:
        self.actor, self.calendar = actor, calendar
        self.errors: list[str] = []
        stored = calendar.definition if calendar else {}
        self.version = posted.get("version", "") if posted is not None else _version(calendar)
        self.overwrites = posted.get("overwrite") if posted is not None else None
        self.newer_version = ""  # Set if someone else saved first.
        self.inputs = Inputs([CalendarSpec], "", stored, posted)
        self.exclusions = Inputs([Exclusions], "exclude-", stored.get("exclude", {}), posted)
        if calendar:  # Triggers name it, so it can't be renamed.
            self.inputs["name"].is_hidden, self.inputs["name"].text = True, calendar.name
        self.identity, self.rules = self.inputs.others(), self.exclusions.others()

    @property
    def problems(self) -> list[str]:
        return [*self.errors, *self.inputs.problems(), *self.exclusions.problems()]

    @property
    def error_count(self) -> int:
        return len(self.problems)

    def spec(self, **defaults: str) -> CalendarSpec | None:
        written = self.inputs.read(CalendarSpec) | {"exclude": self.exclusions.read(Exclusions)}
        try:
            spec = CalendarSpec.model_validate(defaults | written)
        except ValidationError as error:
            self._add_errors(Invalid.of(error).problems)
        return None if self.problems else spec

    @editing()
    def save(self) -> Calendar | None:
        """None if it was refused, and then the form shows why."""
        if not (spec := self.spec()):
            return None
        stored = Calendar.objects.filter(name=spec.name)
        if not self.calendar and stored.exists():
            self.inputs.add_error(("name",), "another calendar already has this name")
            return None
        if self.calendar and (now := _version(stored.first())) not in (
            self.version,
            self.overwrites,
        ):
            self.newer_version = now
            return None
        try:
            save_calendars(self.actor, [spec])
        except Invalid as invalid:
            self._add_errors([Problem(place[1:], message) for place, message in invalid.problems])
            return None
        return stored.get()

    def _add_errors(self, problems: list[Problem]) -> None:
        for place, message in problems:
            is_rule = place[:1] == ("exclude",)
            inputs, inside = (self.exclusions, place[1:]) if is_rule else (self.inputs, place)
            if not inputs.add_error(inside, message):
                self.errors.append(str(Problem(place, message)))


def _version(calendar: Calendar | None) -> str:
    definition = calendar.definition if calendar else None
    return sha256(json.dumps(definition, sort_keys=True).encode()).hexdigest()
