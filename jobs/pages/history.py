"""Searching the history in bounded time, however many runs it holds."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple

from django import forms
from django.db.models import Q, QuerySet

from jobs.models import Job, Role, Run, State
from jobs.models.run import FAILURES
from jobs.names import split_job
from jobs.pages.visits import Visit

MOST_COUNTED = 1000
# No index has the node, the reason or the group, so such a search reads this many runs a page.
MOST_SEARCHED = 20_000
NEWEST_FIRST = ("-scheduled_for", "-pk")
EPOCH, MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
STATES = {"failures": FAILURES} | {state.value: (state,) for state in State}


class Cursor(NamedTuple):
    """A place in the history. What follows it is older."""

    scheduled_for: datetime
    id: int

    def __str__(self) -> str:
        return f"{(self.scheduled_for - EPOCH) // MICROSECOND}_{self.id}"

    @property
    def older(self) -> Q:
        at = self.scheduled_for
        return Q(scheduled_for__lte=at) & (Q(scheduled_for__lt=at) | Q(pk__lt=self.id))

    @property
    def not_older(self) -> Q:
        at = self.scheduled_for
        return Q(scheduled_for__gte=at) & (Q(scheduled_for__gt=at) | Q(pk__gte=self.id))


def moment_field(**options: Any) -> forms.DateTimeField:
    widget = forms.DateTimeInput({"type": "datetime-local", "step": "any"}, "%Y-%m-%dT%H:%M")
    return forms.DateTimeField(widget=widget, **options)


class Filters(forms.Form):
    job = forms.CharField(required=False, widget=forms.TextInput({"placeholder": "group/name"}))
    node = forms.CharField(required=False, widget=forms.TextInput({"placeholder": "Any"}))
    since = moment_field(required=False, label="From")
    until = moment_field(required=False, label="To")
    state = forms.ChoiceField(required=False, choices=zip(STATES, STATES, strict=True))
    reason = forms.CharField(required=False, strip=False)
    before = forms.RegexField(r"^\d{1,17}_\d{1,18}$", required=False)

    def clean_before(self) -> Cursor | None:
        if not (text := self.cleaned_data["before"]):
            return None
        microseconds, pk = map(int, text.split("_"))
        return Cursor(EPOCH + microseconds * MICROSECOND, pk)


class History:
    def __init__(self, visit: Visit) -> None:
        self.visit = visit
        self.filters = Filters(visit.query)
        self.filters.is_valid()
        self.wanted = self.filters.cleaned_data
        self.job = self._job(key) if (key := self.wanted.get("job")) else None

    def _job(self, key: str) -> Job | None:
        group, name = split_job(key)
        jobs = self.visit.actor.visible(Job.with_deleted.filter(name=name))
        exact = jobs.filter(group=group).first()
        near = [] if exact or "/" in key else list(jobs[:2])
        if not (job := exact or (near[0] if len(near) == 1 else None)):
            self.filters.add_error("job", f"There is no job {group}/{name}.")
        return job

    @cached_property
    def _indexed(self) -> Q:
        now, since = self.visit.now, self.wanted.get("since")
        condition = Q(scheduled_for__lte=min(self.wanted.get("until") or now, now))
        condition &= Q(scheduled_for__gte=since) if since else Q()
        return condition & Q(job=self.job) if self.job else condition

    @cached_property
    def _unindexed(self) -> Q:
        return Q(**{name: value for name in ("node", "reason") if (value := self.wanted.get(name))})

    @cached_property
    def _in_state(self) -> Q:
        return Q(state__in=STATES[state]) if (state := self.wanted.get("state")) else Q()

    def _floor(self, start: Q) -> Cursor | None:
        """Where a search that no index serves must stop."""
        if not self._unindexed and (self.job or self.visit.actor.may(Role.VIEWER)):
            return None
        # Nearly every run has succeeded, and leaving the state out lets the index alone answer.
        in_state = Q() if self.wanted.get("state") == State.SUCCEEDED else self._in_state
        searched = Run.objects.filter(self._indexed, start, in_state).order_by(*NEWEST_FIRST)
        last = searched.values_list("scheduled_for", "pk")[MOST_SEARCHED : MOST_SEARCHED + 1]
        return next((Cursor(*row) for row in last), None)

    def _found(self, *conditions: Q) -> QuerySet[Run]:
        runs = self.visit.runs.none() if self.filters.errors else self.visit.runs
        return runs.filter(self._indexed, self._unindexed, *conditions).order_by(*NEWEST_FIRST)

    def page(self, before: Cursor | None, size: int) -> tuple[list[Run], Cursor | None]:
        """Some runs, and where to go on from if there may be more."""
        start = before.older if before else Q()
        floor = self._floor(start)
        found = self._found(start, self._in_state, floor.not_older if floor else Q())
        runs = list(found.prefetch_related("job")[: size + 1])
        if len(runs) > size:
            return runs[:size], Cursor(runs[size - 1].scheduled_for, runs[size - 1].pk)
        return runs, floor

    @cached_property
    def _counted(self) -> tuple[QuerySet[Run], Cursor | None]:
        if not self._unindexed and (self.job or self.visit.actor.may(Role.VIEWER)):
            return self._found(), None
        recent = Run.objects.filter(self._indexed).order_by(*NEWEST_FIRST)
        last = recent.values_list("scheduled_for", "pk")[MOST_COUNTED * 5 :][:1]
        floor = next((Cursor(*row) for row in last), None)
        return self._found(floor.not_older if floor else Q()), floor

    def counts(self) -> list[tuple[State, str]]:
        """Each state's count as text, with a + where counting stopped early."""
        runs, floor = self._counted
        first, *others = (
            runs.filter(state=s).values_list("state")[: MOST_COUNTED + 1] for s in State
        )
        counts = Counter(state for (state,) in first.union(*others, all=True))
        return [
            (state, f"{min(n, MOST_COUNTED):,}{'+' if n > MOST_COUNTED or floor else ''}")
            for state in State
            if (n := counts[state])
            or state in (State.RUNNING, State.SUCCEEDED, State.FAILED)
            or state == self.wanted.get("state")
        ]

    def causes(self) -> list[tuple[str, int, int, datetime]]:
        """The commonest reasons among the latest failures: runs, jobs and the latest time."""
        runs, _ = self._counted
        failures = runs.filter(self._in_state, state__in=FAILURES).exclude(reason="")
        by_reason: dict[str, list[tuple[int, datetime]]] = {}
        for reason, job, at in failures.values_list("reason", "job", "scheduled_for")[
            :MOST_COUNTED
        ]:
            by_reason.setdefault(reason, []).append((job, at))
        commonest = sorted(by_reason.items(), key=lambda cause: -len(cause[1]))[:5]
        return [(reason, len(seen), len(dict(seen)), seen[0][1]) for reason, seen in commonest]
