"""Searching the history in bounded time, however many runs it holds."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import Any

from django import forms
from django.db.models import Q, QuerySet

from jobs.models import Job, Role, Run, State
from jobs.models.run import FAILURES, LIVE
from jobs.pages.context import Context
from jobs.specs.names import split_job

MOST_COUNTED = 1000
# No index has the node, the reason or the group, so such a search reads this many runs a page.
MOST_SEARCHED = 20_000
NEWEST_FIRST = ("-scheduled_for", "-pk")
EPOCH, MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
STATES: dict[str, Sequence[State]] = {"failures": FAILURES}
STATES |= {state.value: (state,) for state in State}
ALWAYS_OFFERED = (State.RUNNING, State.SUCCEEDED, State.FAILED)


@dataclass(frozen=True)
class Cursor:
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
    def __init__(self, context: Context) -> None:
        self.context = context
        self.filters = Filters(context.query)
        self.filters.is_valid()
        self.wanted = self.filters.cleaned_data
        self.job = self._job(key) if (key := self.wanted.get("job")) else None

    def _job(self, key: str) -> Job | None:
        group, name = split_job(key)
        jobs = self.context.actor.visible(Job.with_deleted.filter(name=name))
        exact = jobs.filter(group=group).first()
        near = [] if exact or "/" in key else list(jobs[:2])
        if not (job := exact or (near[0] if len(near) == 1 else None)):
            self.filters.add_error("job", f"There is no job {group}/{name}.")
        return job

    @cached_property
    def _indexed(self) -> Q:
        now, since = self.context.now, self.wanted.get("since")
        condition = Q(scheduled_for__lte=min(self.wanted.get("until") or now, now))
        condition &= Q(scheduled_for__gte=since) if since else Q()
        return condition & Q(job=self.job) if self.job else condition

    @cached_property
    def _unindexed(self) -> Q:
        return Q(**{name: value for name in ("node", "reason") if (value := self.wanted.get(name))})

    @cached_property
    def _states(self) -> Sequence[State]:
        return STATES.get(self.wanted.get("state", ""), ())

    @cached_property
    def _in_state(self) -> Q:
        if self._states and self._states[0] in LIVE:
            live = _by_its_index(Run.objects.filter(self._indexed), self._states[0])
            return Q(pk__in=live.values("pk")[:MOST_SEARCHED])
        return Q(state__in=self._states) if self._states else Q()

    @property
    def _lacks_an_index(self) -> bool:
        return bool(self._unindexed) or not (self.job or self.context.actor.may(Role.VIEWER))

    def _floor(self, rows: int, *conditions: Q) -> Cursor | None:
        """Where a search that no index serves must stop."""
        if not self._states or State.SUCCEEDED in self._states:
            return self._after(rows, *conditions)
        # Runs in a rare state lie far apart on disk, and their index has one state at a time.
        floors = (self._after(rows // 10, *conditions, Q(state=state)) for state in self._states)
        return max(filter(None, floors), key=attrgetter("scheduled_for", "id"), default=None)

    def _after(self, rows: int, *conditions: Q) -> Cursor | None:
        searched = Run.objects.filter(self._indexed, *conditions).order_by(*NEWEST_FIRST)
        last = searched.values_list("scheduled_for", "pk")[rows : rows + 1]
        return next((Cursor(*row) for row in last), None)

    def _found(self, floor: Cursor | None) -> QuerySet[Run]:
        runs = self.context.runs.none() if self.filters.errors else self.context.runs
        return runs.filter(self._indexed, self._unindexed, floor.not_older if floor else Q())

    def page(self, before: Cursor | None, size: int) -> tuple[list[Run], Cursor | None]:
        """Some runs, and where to go on from if there may be more."""
        start = before.older if before else Q()
        # Nearly every run has succeeded, and leaving that out lets the index alone answer.
        is_common = State.SUCCEEDED in self._states
        searched = start if is_common else start & self._in_state
        floor = self._floor(MOST_SEARCHED, searched) if self._lacks_an_index else None
        found = self._found(floor).filter(start, self._in_state).order_by(*NEWEST_FIRST)
        runs = list(found.prefetch_related("job", "task")[: size + 1])
        if len(runs) > size:
            return runs[:size], Cursor(runs[size - 1].scheduled_for, runs[size - 1].pk)
        return runs, floor

    @cached_property
    def _counting_floor(self) -> Cursor | None:
        """No index has both the job and the state."""
        return self._floor(MOST_SEARCHED // 4) if self._lacks_an_index or self.job else None

    def _latest(self, states: Iterable[State], *columns: str) -> list[Any]:
        """One more than MOST_COUNTED of each state."""
        runs = self._found(self._counting_floor)
        each = [_by_its_index(runs, s).values_list(*columns)[: MOST_COUNTED + 1] for s in states]
        return list(each[0].union(*each[1:], all=True) if each[1:] else chain(*each))

    def counts(self) -> list[tuple[State, str]]:
        """Each state's count as text, with a + where counting stopped early."""
        counts = Counter(state for (state,) in self._latest(State, "state"))
        is_partial = self._counting_floor is not None
        return [
            (state, f"{min(n, MOST_COUNTED):,}{'+' if n > MOST_COUNTED or is_partial else ''}")
            for state in State
            if (n := counts[state]) or state in ALWAYS_OFFERED or self._states == (state,)
        ]

    def causes(self) -> list[tuple[str, int, int, datetime]]:
        """The commonest reasons among the latest failures: runs, jobs and the latest time."""
        states = [state for state in self._states or FAILURES if state in FAILURES]
        failures = sorted(self._latest(states, "scheduled_for", "reason", "job"), reverse=True)
        by_reason: dict[str, list[tuple[int, datetime]]] = {}
        for at, reason, job in failures[:MOST_COUNTED]:
            by_reason.setdefault(reason, []).append((job, at))
        by_reason.pop("", None)
        commonest = sorted(by_reason.items(), key=lambda cause: -len(cause[1]))[:5]
        return [(reason, len(seen), len(dict(seen)), seen[0][1]) for reason, seen in commonest]


def _by_its_index(runs: QuerySet[Run], state: State) -> QuerySet[Run]:
    """In an order that only that state's partial index has.

    Given a limit and the order of time, PostgreSQL reads the whole history in search of a few.
    """
    if state == State.SUCCEEDED:
        return runs.filter(state=state).order_by("-scheduled_for")
    if state in LIVE:
        return runs.filter(state=state).order_by("job_id")
    # A range, because an equality would let it drop the state from the order.
    rare = runs.filter(state__in=State.values[3:], state__range=(state, state))
    return rare.order_by("-state", "-scheduled_for")
