"""Helpers for plain Django forms, which collect values and leave the checks to an operation."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.utils.text import capfirst
from pydantic import ValidationError

from jobs.exceptions import Conflict, Invalid
from jobs.models import Role
from jobs.schedules import parse_duration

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
    return forms.DateTimeField(widget=widget, **options)


@contextmanager
def problems_on(form: forms.Form) -> Iterator[None]:
    """Catches a validation error or a conflict, and adds it to the form beside its field."""
    try:
        yield
    except (Invalid, ValidationError) as error:
        for place, message in (error if isinstance(error, Invalid) else Invalid.of(error)).problems:
            field = str(place[0]) if place and place[0] in form.fields else None
            form.add_error(field, f"{capfirst(message).removesuffix('.')}.")
    except Conflict as conflict:
        form.add_error(None, f"{capfirst(str(conflict))}.")
