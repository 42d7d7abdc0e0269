"""The search of the run history, for the pages, the API and the `runs` command.

Runs come newest first, a page at a time. Where no index serves the filters, a page reads a bounded
number of runs and stops at a "floor". It may then be short or empty, and its cursor goes on from
the floor, so following the cursors finds every match however large the history is.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.db.models.lookups import Exact

from jobs.actions.base import Lane
from jobs.engine.sql import database_now
from jobs.exceptions import Forbidden, NotFound
from jobs.models import Job, Role, Run, State
from jobs.models.run import FAILURES, LIVE
from jobs.operations.access import Actor
from jobs.queries import runs_of_jobs
from jobs.queries.cursor import Cursor
from jobs.queries.jobs import find_job, named_like
from jobs.queries.rows import RunRow, run_rows
from jobs.specs.names import split_job

MOST_RUNS_COUNTED = 1000
# No index has the node, the reason or the group, so such a search reads this many runs a page.
MOST_SEARCHED = 20_000
NEWEST_FIRST = ("-scheduled_for", "-pk")
STATE_FILTERS: dict[str, Sequence[State]] = {"failures": FAILURES}
STATE_FILTERS |= {state.value: (state,) for state in State}

Item = TypeVar("Item")


@dataclass(frozen=True, kw_only=True)
class Filters:
    """One that is left empty lets every run through. `since` and `until` are inclusive."""

    job: Job | None = None
    name: str = ""  # Words in the name of the job, which may have been deleted.
    states: Sequence[State] = ()
    node: str = ""  # Also finds a workflow that had a step or an item there.
    reason: str = ""
    since: datetime | None = None
    until: datetime | None = None
    last: timedelta | None = None  # Only so far back from now.


class FailureCause(NamedTuple):
    reason: str
    runs: int
    jobs: int
    latest: datetime
    is_partial: bool  # Older failures were not read, so both counts may be too low.


def job_to_search(actor: Actor, typed: str) -> Job:
    """The job in a search box, where a name needs no group if only one job has that name."""
    key = typed
    if "/" not in typed:
        namesakes = actor.visible(Job.with_deleted.filter(name=typed))[:2]
        key = str(namesakes[0]) if len(namesakes) == 1 else typed
    try:
        return find_job(actor, key, include_deleted=True)
    except (Forbidden, NotFound):
        raise NotFound(f"There is no job {'/'.join(split_job(typed))}.") from None


class History:
    """The runs that the actor may view, that match the filters, and that were due by `now`."""

    def __init__(self, actor: Actor, filters: Filters, now: datetime | None = None) -> None:
        self.actor, self.now = actor, now or database_now()
        self.named = self._few_jobs_named(filters.name)
        if self.named and len(self.named) == 1 and not filters.job:
            filters, self.named = replace(filters, job=Job(pk=self.named[0]), name=""), None
        if filters.last is not None:
            start = self.now - filters.last
            filters = replace(filters, since=max(start, filters.since or start))
        self.filters = filters

    def _few_jobs_named(self, words: str) -> list[int] | None:
        """Their ids, or None if so many match that it is quicker to test each run's job."""
        if not words:
            return None
        jobs = self.actor.visible(Job.with_deleted.filter(named_like(words))).order_by()
        ids = list(jobs.values_list("pk", flat=True)[: runs_of_jobs.MOST_JOBS + 1])
        return ids if len(ids) <= runs_of_jobs.MOST_JOBS else None

    def page(self, before: Cursor | None, size: int) -> tuple[list[Run], Cursor | None]:
        """At most `size` runs, and where to go on from if there may be more."""
        found, floor = self._search(before)
        runs = list(found.defer("output").prefetch_related("job", "task")[: size + 1])
        return _cut(runs, size, floor, lambda run: Cursor(run.scheduled_for, run.pk))

    def page_of_rows(self, before: Cursor | None, size: int) -> tuple[list[RunRow], Cursor | None]:
        """The same page as plain data."""
        found, floor = self._search(before)
        rows = run_rows(found[: size + 1])
        return _cut(rows, size, floor, lambda row: Cursor(row["scheduled_for"], row["id"]))

    def counts(self) -> Counter[str]:
        """The matches by state, ignoring the state filter. Each stops just past the limit."""
        return Counter(state for (state,) in self._latest(State, "state"))

    @property
    def counts_are_partial(self) -> bool:
        """Whether counting stopped at a floor, so that older runs may match too."""
        return self._counting_floor is not None

    def causes(self) -> list[FailureCause]:
        """The five commonest reasons among the latest failures."""
        states = [state for state in self.filters.states or FAILURES if state in FAILURES]
        failures = sorted(self._latest(states, "scheduled_for", "reason", "job"), reverse=True)
        by_reason: dict[str, list[tuple[int, datetime]]] = {}
        for at, reason, job in failures[:MOST_RUNS_COUNTED]:
            by_reason.setdefault(reason, []).append((job, at))
        by_reason.pop("", None)
        commonest = sorted(by_reason.items(), key=lambda cause: -len(cause[1]))[:5]
        is_partial = len(failures) > MOST_RUNS_COUNTED or self.counts_are_partial
        return [
            FailureCause(reason, len(seen), len(dict(seen)), seen[0][1], is_partial)
            for reason, seen in commonest
        ]

    def _search(self, before: Cursor | None) -> tuple[QuerySet[Run], Cursor | None]:
        """The matches between `before` and the floor, and the floor if there is one."""
        start, floor = before.older if before else Q(), None
        in_state = self._in_state_by_index or Q()
        if self.named is not None and not in_state:
            start, floor = self._of_named_jobs(before) if before else self._newest_of_named_jobs
        elif self._lacks_an_index or self._scans_for_live_runs:
            floor = self._floor(MOST_SEARCHED, start, in_state)
        if self.filters.states and not in_state:
            in_state = Q(state__in=self.filters.states)
        return self._found(floor).filter(start, in_state).order_by(*NEWEST_FIRST), floor

    def _of_named_jobs(self, before: Cursor | None) -> tuple[Q, Cursor | None]:
        since, until = self.filters.since, min(self.filters.until or self.now, self.now)
        ids, floor = runs_of_jobs.newest_runs(self.named or [], since, until, before)
        return Q(pk__in=ids), floor

    @cached_property
    def _newest_of_named_jobs(self) -> tuple[Q, Cursor | None]:
        return self._of_named_jobs(None)

    @cached_property
    def _indexed(self) -> Q:
        job, since, until = self.filters.job, self.filters.since, self.filters.until
        condition = Q(scheduled_for__lte=min(until or self.now, self.now))
        condition &= Q(scheduled_for__gte=since) if since else Q()
        return condition & Q(job=job) if job else condition

    @cached_property
    def _unindexed(self) -> Q:
        condition = _on_node(self.filters.node) if self.filters.node else Q()
        condition &= Q(reason=self.filters.reason) if self.filters.reason else Q()
        if self.named is None:
            return condition & named_like(self.filters.name, "job__")
        return condition & Q(job__in=self.named)

    @property
    def _lacks_an_index(self) -> bool:
        is_limited_to_groups = not (self.filters.job or self.actor.may(Role.VIEWER))
        return bool(self._unindexed) or is_limited_to_groups

    @cached_property
    def _in_state_by_index(self) -> Q | None:
        """The state filter, if the partial indexes can answer it. None of them holds successes."""
        states = set(self.filters.states)
        if not states or State.SUCCEEDED in states:
            return None
        if states.isdisjoint(LIVE):
            return Q(state__in=self.filters.states)
        if not states.issubset(LIVE):
            return None
        # The indexes of live runs are not in order of time, so their matches are all read and
        # sorted. That is bounded only while there are few.
        due = Run.objects.filter(self._indexed)
        first, *others = each = [_by_its_index(due, state).values("pk") for state in states]
        if any(ids[MOST_SEARCHED : MOST_SEARCHED + 1] for ids in each):
            return None
        first, others = first[:MOST_SEARCHED], [ids[:MOST_SEARCHED] for ids in others]
        return Q(pk__in=first.union(*others, all=True) if others else first)

    @property
    def _scans_for_live_runs(self) -> bool:
        return not (self._in_state_by_index or set(self.filters.states).isdisjoint(LIVE))

    def _floor(self, rows: int, *conditions: Q) -> Cursor | None:
        """Where to stop so as to read about `rows` runs, or None if the history ends sooner."""
        if not self._in_state_by_index:
            return self._after(rows, *conditions)
        # Runs in a rare state lie far apart on disk, and their index has one state at a time.
        states = self.filters.states
        floors = (self._after(rows // 10, *conditions, Q(state=state)) for state in states)
        return max(filter(None, floors), default=None)

    def _after(self, rows: int, *conditions: Q) -> Cursor | None:
        searched = Run.objects.filter(self._indexed, *conditions).order_by(*NEWEST_FIRST)
        last = searched.values_list("scheduled_for", "pk")[rows : rows + 1]
        return next((Cursor(*row) for row in last), None)

    def _found(self, floor: Cursor | None) -> QuerySet[Run]:
        runs = self.actor.visible(Run.objects.all(), "job__group")
        return runs.filter(self._indexed, self._unindexed, floor.not_older if floor else Q())

    @cached_property
    def _counting_floor(self) -> Cursor | None:
        """Counting one job's runs needs a floor too: no index has both the job and the state."""
        if self.named is not None:
            return self._newest_of_named_jobs[1]
        if self.filters.name:
            return self._after(MOST_SEARCHED // 4)
        needs_one = self._lacks_an_index or self.filters.job
        return self._floor(MOST_SEARCHED // 4) if needs_one else None

    def _latest(self, states: Iterable[State], *columns: str) -> list[Any]:
        """These columns of up to MOST_RUNS_COUNTED + 1 runs in each state."""
        runs, most = self._found(self._counting_floor), MOST_RUNS_COUNTED + 1
        if self.filters.name:  # The floor bounds all states together, so one pass will do.
            runs = runs if self.named is None else runs.filter(self._newest_of_named_jobs[0])
            return list(runs.filter(state__in=list(states)).values_list(*columns))
        each = [_by_its_index(runs, state).values_list(*columns)[:most] for state in states]
        return list(each[0].union(*each[1:], all=True) if each[1:] else chain(*each))


def _on_node(node: str) -> Q:
    # Not EXISTS, which PostgreSQL may answer by first reading every child in the history.
    child = Run.objects.filter(parent=OuterRef("pk"), node=node).order_by().values("node")[:1]
    return Q(node=node) | Q(Exact(Subquery(child), node), lane=Lane.WORKFLOW)


def _cut(
    items: list[Item], size: int, floor: Cursor | None, place_of: Callable[[Item], Cursor]
) -> tuple[list[Item], Cursor | None]:
    """One item too many was asked for. If it came, the next page starts with it."""
    return (items[:size], place_of(items[size - 1])) if len(items) > size else (items, floor)


def _by_its_index(runs: QuerySet[Run], state: State) -> QuerySet[Run]:
    """The runs in a state, in an order that makes PostgreSQL use that state's partial index.

    Given a limit and the order of time, it would read the whole history in search of a few.
    """
    if state == State.SUCCEEDED:
        return runs.filter(state=state).order_by("-scheduled_for")
    if state in LIVE:
        return runs.filter(state=state).order_by("job_id")
    # A range, because an equality would let it drop the state from the order.
    rare = runs.filter(state__in=State.values[3:], state__range=(state, state))
    return rare.order_by("-state", "-scheduled_for")
