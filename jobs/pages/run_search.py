"""The runs page's filter form, and the search of the history that it describes."""

from collections import Counter

from django import forms

from jobs.exceptions import NotFound
from jobs.models import Run, State
from jobs.pages.context import Context
from jobs.pages.forms import moment_field
from jobs.queries.history import (
    MOST_RUNS_COUNTED,
    STATE_FILTERS,
    Cursor,
    FailureCause,
    Filters,
    History,
    job_to_search,
)

ALWAYS_OFFERED = (State.RUNNING, State.SUCCEEDED, State.FAILED)


class FilterForm(forms.Form):
    job = forms.CharField(required=False, widget=forms.TextInput({"placeholder": "group/name"}))
    node = forms.CharField(required=False, widget=forms.TextInput({"placeholder": "Any"}))
    since = moment_field(required=False, label="From")
    until = moment_field(required=False, label="To")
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
        try:
            job = job_to_search(context.actor, wanted["job"]) if wanted.get("job") else None
        except NotFound as unknown:
            self.filters.add_error("job", str(unknown))
        self._history = None
        if not self.filters.errors:
            plain = {name: wanted[name] for name in ("node", "reason", "since", "until")}
            filters = Filters(job=job, states=STATE_FILTERS.get(wanted["state"], ()), **plain)
            self._history = History(context.actor, filters, context.now)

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
