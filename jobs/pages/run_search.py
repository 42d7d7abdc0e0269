"""The runs page's filter form, and the search of the history that it describes."""

from collections import Counter
from datetime import datetime
from typing import Any

from django import forms

from jobs.models import Run, State
from jobs.pages.context import Context
from jobs.pages.forms import Period, moment_field
from jobs.pages.names import name_input
from jobs.queries.cursor import Cursor
from jobs.queries.history import (
    MOST_RUNS_COUNTED,
    STATE_FILTERS,
    FailureCause,
    Filters,
    History,
)
from jobs.queries.jobs import job_with_key

ALWAYS_OFFERED = (State.RUNNING, State.SUCCEEDED, State.FAILED)


class FilterForm(forms.Form):
    job = forms.CharField(required=False, widget=name_input("jobs", "Part of a name", is_part=True))
    node = forms.CharField(required=False, widget=name_input("nodes", "Any"))
    since = moment_field(required=False, label="From")
    until = moment_field(required=False, label="To")
    last = Period()
    state = forms.ChoiceField(required=False, choices=[(name, name) for name in STATE_FILTERS])
    reason = forms.CharField(required=False, strip=False)
    before = forms.CharField(required=False, strip=False)

    def clean_before(self) -> Cursor | None:
        try:
            return Cursor.parse(text) if (text := self.cleaned_data["before"]) else None
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None


class RunSearch:
    """While the form has an error, nothing is found, rather than more than was asked for."""

    def __init__(self, context: Context) -> None:
        self.filters = FilterForm(context.query)
        self.filters.is_valid()
        self.wanted = wanted = self.filters.cleaned_data
        self._history = None if self.filters.errors else _history(context, wanted)
        if self._history and self._history.named == []:
            self.filters.add_error("job", f"No job has “{wanted['job']}” in its name.")
            self._history = None

    @property
    def since(self) -> datetime | None:
        """As it was typed, or as a shortcut implies it."""
        return self._history.filters.since if self._history else None

    def page(self, before: Cursor | None, size: int) -> tuple[list[Run], Cursor | None]:
        return self._history.page(before, size) if self._history else ([], None)

    def counts(self) -> list[tuple[State, str]]:
        """The states to offer, each with its count as text, and a + where counting stopped."""
        counts = self._history.counts() if self._history else Counter()
        is_partial, most = self._history and self._history.counts_are_partial, MOST_RUNS_COUNTED
        return [
            (state, f"{min(n, most):,}{'+' if n > most or is_partial else ''}")
            for state in State
            if (n := counts[state]) or state in (*ALWAYS_OFFERED, self.wanted.get("state"))
        ]

    def causes(self) -> list[FailureCause]:
        return self._history.causes() if self._history else []


def _history(context: Context, wanted: dict[str, Any]) -> History:
    job = job_with_key(context.actor, wanted["job"])
    filters = Filters(
        job=job,
        name="" if job else wanted["job"],
        states=STATE_FILTERS.get(wanted["state"], ()),
        # A time that is typed in takes the place of a shortcut.
        last=None if wanted["since"] or wanted["until"] else wanted["last"],
        **{name: wanted[name] for name in ("node", "reason", "since", "until")},
    )
    return History(context.actor, filters, context.now)
