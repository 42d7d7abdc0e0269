"""A calendar as a form, for the browser and the admin alike."""

from django.http import QueryDict
from pydantic import ValidationError

from jobs.exceptions import Invalid, Problem
from jobs.models import Calendar
from jobs.operations.access import Actor
from jobs.operations.calendars import save_calendars
from jobs.pages.editor.inputs import Inputs
from jobs.pages.edits import Edit, was_deleted
from jobs.schedules import CalendarSpec
from jobs.schedules.calendar_spec import Exclusions
from jobs.specs.labels import labelled


class CalendarForm:
    def __init__(self, actor: Actor, posted: QueryDict | None, calendar: Calendar | None) -> None:
        self.actor, self.calendar = actor, calendar
        self.errors: list[str] = []
        self.edit = (
            Edit(f"the calendar {calendar}", calendar.definition, posted) if calendar else None
        )
        self.was_deleted = was_deleted(self.edit, posted)
        stored = self.edit.opened if self.edit else {}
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

    def save(self) -> Calendar | None:
        """None if it was refused, and then the form shows why."""
        if self.was_deleted or not (spec := self.spec()):
            return None
        stored = Calendar.objects.filter(name=spec.name)
        if not self.calendar and stored.exists():
            self.inputs.add_error(("name",), "another calendar already has this name")
            return None
        if self.edit:
            if (merged := self.edit.merged(spec.written(), CalendarSpec.parse)) is None:
                return None
            spec = CalendarSpec.parse(merged)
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
                self.errors.append(labelled(Problem(place, message)))
