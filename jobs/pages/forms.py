"""Helpers for plain Django forms, which collect values and leave the checks to an operation."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, cast

from django import forms
from django.http import QueryDict
from django.utils.functional import lazy
from django.utils.text import capfirst, format_lazy
from django.utils.timezone import get_current_timezone
from pydantic import ValidationError

from jobs.exceptions import Forbidden, Invalid, Refusal, as_sentence
from jobs.models import Role
from jobs.pages.edits import Edit, was_deleted
from jobs.schedules import parse_duration
from jobs.specs.labels import with_labels

ROLE_CHOICES = [(role.name.lower(), role.label) for role in Role]
WHAT_ROLES_DO = (
    "A viewer reads. An operator also runs and pauses. An editor also saves jobs, except those "
    "that run code or use a secret. An admin does everything."
)


class Lines(forms.CharField):
    """A textarea whose value is the list of its lines that are not blank.

    `names` is the kind of name to complete in it, and `each` the pattern of one within a line.
    """

    def __init__(
        self, placeholder: str, names: str = "", each: str = "^.*", **options: Any
    ) -> None:
        widget = forms.Textarea({"rows": 2, "class": "code", "placeholder": placeholder})
        widget.attrs |= {"data-names": names, "data-each": each} if names else {}
        super().__init__(required=False, widget=widget, **options)

    def clean(self, value: Any) -> list[str]:
        return [line.strip() for line in super().clean(value).splitlines() if line.strip()]


class Period(forms.TypedChoiceField):
    """How far back a search goes. `parts/periods.html` offers the choices as links."""

    def __init__(self) -> None:
        choices = [("1h", "Last hour"), ("24h", "Last day")]
        super().__init__(choices=choices, coerce=parse_duration, required=False, empty_value=None)


def moment_field(**options: Any) -> forms.DateTimeField:
    widget = forms.DateTimeInput({"type": "datetime-local", "step": "any"}, "%Y-%m-%dT%H:%M")
    zone = format_lazy("In {}.", lazy(get_current_timezone, object)())
    return forms.DateTimeField(widget=widget, help_text=zone, **options)


class EditForm(forms.Form):
    """Merges in what others have saved since it was opened, before it validates (see edits.py).

    `initial` must be what is stored. Its template includes parts/edit_check.html.
    """

    subject = ""  # What the audit trail calls the thing. Empty while it is new.

    @cached_property
    def edit(self) -> Edit | None:
        if not self.subject:
            return None
        stored = {each.name: _comparable(each.initial, each) for each in self._editable()}
        posted = cast(QueryDict, self.data) if self.is_bound else None
        return Edit(self.subject, stored, posted, lambda place: str(self[str(place[0])].label))

    @property
    def was_deleted(self) -> bool:
        return was_deleted(self.edit, self.data)

    def _editable(self) -> list[forms.BoundField]:
        return [each for each in self if not each.field.disabled]

    def full_clean(self) -> None:
        if self.is_bound and self.edit:
            typed = {each.name: _comparable(each.data, each) for each in self._editable()}
            if (merged := self.edit.merged(typed)) is not None:
                self.data = data = cast(QueryDict, self.data).copy()
                for name in (name for name in typed if merged[name] != typed[name]):
                    value = merged[name]
                    data.setlist(name, value if isinstance(value, list) else [str(value)])
                self.edit.reopen()
        super().full_clean()

    def is_valid(self) -> bool:
        return super().is_valid() and not self.was_deleted and not (self.edit and self.edit.clash)


def _comparable(value: object, field: forms.BoundField) -> bool | str | list[str]:
    """The same for a stored value as for what a browser sends back if it is left alone."""
    if isinstance(field.field, forms.BooleanField):
        return bool(value)
    if isinstance(field.field, forms.MultipleChoiceField):
        return sorted(map(str, cast(list[object], value or [])))
    return "" if value is None else str(value).replace("\r\n", "\n").strip()


@contextmanager
def problems_on(form: forms.Form) -> Iterator[None]:
    """Catches a refusal, and adds it to the form, beside its field if it has one."""
    try:
        yield
    except (Invalid, ValidationError) as error:
        labels = {each.name: str(each.label) for each in form}
        for each in form.fields.values():
            labels |= {str(value): str(label) for value, label in getattr(each, "choices", ())}
        for place, message in (error if isinstance(error, Invalid) else Invalid.of(error)).problems:
            field = next((str(step) for step in place if step in form.fields), None)
            words = with_labels(message, labels)
            match place[place.index(field) + 1 :] if field else ():
                case (str(key), *_):  # Such as one of several headers.
                    form.add_error(field, as_sentence(f"{key}: {words}"))
                case _:
                    form.add_error(field, _sentence(words))
    except Forbidden:
        raise
    except Refusal as refusal:
        form.add_error(None, _sentence(str(refusal)))


def _sentence(message: str) -> str:
    return as_sentence(capfirst(message).removesuffix("."))
