"""The cluster page's timeline: a horizontal track for each node, on one axis of time.

A track has bands (while the node was up, down, leading, without the database or paused), flags (its
events) and marks (its runs). A handover is an arrow from a lost run to its next attempt.
Each x and width is a percentage.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import dropwhile, pairwise, product
from typing import NamedTuple

from django.db.models import Q, Subquery, Sum, Value
from django.urls import reverse
from django.utils.timezone import localtime

from cluster.models import Event, Node, Tally
from cluster.monitoring.nodes import is_live
from cluster.pages.timeline_labels import NARROWEST, Room, rooms_for
from jobs.actions.base import Lane
from jobs.models import Job, Role, Run, State
from jobs.models.run import IS_A_CHILD
from jobs.pages.charts import percent
from jobs.pages.context import Context

WINDOWS = {"1m": ("1 min", 60), "5m": ("5 min", 300), "15m": ("15 min", 900)}
MOST_RUNS = 400  # Older ones are drawn as columns, from the tallies.
MOST_NOTABLE = 40
SEARCHED_FOR_CHILDREN = 5000
TRACK_HEIGHT, RUNS_TOP, ROW_HEIGHT, ROWS = 92, 34, 10, 5
FLAGS = {
    Event.Kind.JOINED: ("good", "joined"),
    Event.Kind.REJOINED: ("good", "rejoined"),
    Event.Kind.DIED: ("bad", "declared dead"),
    Event.Kind.STOPPED: ("idle", "stopped"),
    Event.Kind.TOOK_LEAD: ("lead", "took the lead"),
    Event.Kind.DRAINED: ("warn", "drained"),
    Event.Kind.UNDRAINED: ("good", "undrained"),
    Event.Kind.RESTARTED: ("warn", "workers restarted"),
    Event.Kind.OUTAGE: ("warn", "database back"),
    Event.Kind.TAKEOVER: ("warn", "new database"),
    Event.Kind.RESTORED: ("warn", "restored"),
    Event.Kind.PAUSED: ("warn", "paused"),
    Event.Kind.RESUMED: ("good", "resumed"),
}
ON_EVERY_TRACK = (Event.Kind.TAKEOVER, Event.Kind.RESTORED, Event.Kind.PAUSED, Event.Kind.RESUMED)
# These end a gap, which began at their `since`.
GAPS: dict[str, str] = {
    Event.Kind.OUTAGE: "outage",
    Event.Kind.REJOINED: "downtime",
    Event.Kind.RESUMED: "pause",
}


class StartedRun(NamedTuple):
    id: int
    node: str
    state: str
    started_at: datetime
    finished_at: datetime | None
    slot: object
    attempt: int
    job_id: int
    step: str | None


class Shape(NamedTuple):
    css: str
    x: str
    width: str
    y: str = ""
    title: str = ""
    id: str = ""


@dataclass
class Track:
    name: str
    state: str
    top: int
    bands: list[Shape] = field(default_factory=list)
    columns: list[tuple[str, str, str, str, int]] = field(default_factory=list)
    marks: list[Shape] = field(default_factory=list)
    flags: list[tuple[str, str, str, str, list[Room]]] = field(default_factory=list)


def _concerns(event: Event, node: str) -> bool:
    return event.kind in ON_EVERY_TRACK or event.node == node


class Timeline:
    def __init__(self, context: Context, nodes: Sequence[Node], seconds: int) -> None:
        self.context, self.end, self.seconds = context, context.now, seconds
        self.start = self.end - timedelta(seconds=seconds)
        names = {
            n.name: "leader" if n.leader else n.state
            for n in nodes
            if n.state == "dead" or n.expires_at > self.start
        }
        self.tracks = {
            name: Track(name, names[name], index * TRACK_HEIGHT) for index, name in enumerate(names)
        }
        self.height = len(self.tracks) * TRACK_HEIGHT
        self.runs_url = reverse("runs")
        self.handovers: list[tuple[str, int, str, int]] = []
        self.is_condensed = False
        if self.tracks:
            starts = Node.objects.with_status().filter(name__in=names, expires_at__gt=self.start)
            events = list(
                Event.objects.filter(at__gt=self.start, kind__in=[*FLAGS, "lost_lead"])[:200]
            )
            # A node gets a new row each time it starts, so one name may have several.
            node_rows = sorted(
                {*starts[:200], *(n for n in nodes if n.name in names)}, key=lambda n: n.pk
            )
            self._draw_uptime(node_rows)
            self._draw_gaps(events)
            self._draw_leaders(events[::-1], node_rows)
            self._draw_flags(events)
            self._draw_runs()

    def _fraction(self, instant: datetime) -> float:
        """How far along the axis an instant is, from 0 to 1."""
        return min(max((instant - self.start).total_seconds() / self.seconds, 0), 1)

    def _band(self, name: str, css: str, start: datetime, end: datetime) -> None:
        left, right = self._fraction(start), self._fraction(end)
        if right > left and name in self.tracks:
            self.tracks[name].bands.append(Shape(css, percent(left), percent(right - left)))

    @property
    def band_kinds(self) -> set[str]:
        return {band.css for track in self.tracks.values() for band in track.bands}

    def ticks(self) -> Iterator[tuple[str, str]]:
        step = self.seconds // 4 if self.seconds == 60 else self.seconds // 5
        for second in range(
            int(self.start.timestamp()) // step * step, int(self.end.timestamp()), step
        ):
            at = datetime.fromtimestamp(second, UTC)
            if 0.03 < self._fraction(at) < 0.82:  # On a phone, a later one would run into "now".
                yield (
                    percent(self._fraction(at)),
                    f"{localtime(at):{'%H:%M' if step >= 60 else '%H:%M:%S'}}",
                )

    def _draw_uptime(self, node_rows: Sequence[Node]) -> None:
        for node in node_rows:
            self._band(
                node.name,
                "uptime",
                node.started_at,
                self.end if is_live(node) else node.last_heartbeat,
            )
            if node.state == "dead":
                again = (n.started_at for n in node_rows if n.name == node.name and n.pk > node.pk)
                self._band(node.name, "downtime", node.last_heartbeat, next(again, self.end))

    def _draw_gaps(self, events: Sequence[Event]) -> None:
        """Why nothing ran for a while, where the nodes' rows do not show it."""
        for event, name in product(events, self.tracks):
            if event.kind in GAPS and event.since and _concerns(event, name):
                self._band(name, GAPS[event.kind], event.since, event.at)
        if pause := self.context.cluster_pause:
            for name in self.tracks:
                self._band(name, "pause", pause.since, self.end)

    def _draw_leaders(self, events: Sequence[Event], node_rows: Sequence[Node]) -> None:
        kinds = (Event.Kind.TOOK_LEAD, Event.Kind.LOST_LEAD)
        before = Event.objects.filter(at__lte=self.start, kind=Event.Kind.TOOK_LEAD)[:1]
        changes = [*before, *(event for event in events if event.kind in kinds)]
        elections = [event for event in changes if event.kind == Event.Kind.TOOK_LEAD]
        for election, successor in pairwise([*elections, Event(at=self.end)]):
            holders = [
                n for n in node_rows if n.name == election.node and n.started_at <= election.at
            ]
            if holder := holders[-1] if holders else None:
                gave_up = [e.at for e in changes if e.node == election.node and e.at > election.at]
                ended = [] if is_live(holder) else [holder.last_heartbeat]
                self._band(
                    election.node, "leading", election.at, min([successor.at, *gave_up, *ended])
                )

    def _draw_flags(self, newest_first: Sequence[Event]) -> None:
        for track in self.tracks.values():
            events = [e for e in newest_first if e.kind in FLAGS and _concerns(e, track.name)]
            if track.state in ("dead", "stopped"):  # The cluster's later flags would hide its end.
                events = list(dropwhile(lambda event: event.kind in ON_EVERY_TRACK, events))
            places = [self._fraction(event.at) for event in events]
            layouts = (rooms_for(places, screen) for screen in NARROWEST)
            for event, at, *rooms in zip(events, places, *layouts, strict=True):
                tone, label = FLAGS[Event.Kind(event.kind)]
                track.flags.append((tone, percent(at), label, str(event), [*filter(None, rooms)]))

    def _started_runs(self) -> list[StartedRun]:
        # A workflow takes up no node. Its children do.
        started = self.context.runs.filter(started_at__isnull=False).exclude(lane=Lane.WORKFLOW)

        def fetch(
            limit: int, *where: Q, by: str = "scheduled_for", **more: object
        ) -> list[StartedRun]:
            runs = started.filter(*where, **more)
            rows = runs.order_by(f"-{by}").values_list(*StartedRun._fields)[:limit]
            return [StartedRun(*row) for row in rows]

        day = (self.end - timedelta(days=1), self.end)
        latest = fetch(MOST_RUNS, scheduled_for__range=day)
        if len(latest) == MOST_RUNS and latest[-1].started_at > self.start:
            self._draw_columns(until=latest[-1].started_at)
        # No index has the times of children, so they are looked for among the newest rows.
        newest = Subquery(Run.objects.order_by("-pk").values("pk")[:1]) - Value(
            SEARCHED_FOR_CHILDREN
        )
        children = fetch(MOST_RUNS, IS_A_CHILD, by="pk", pk__gt=newest)
        # Lost runs, their next attempts and running runs are drawn even if they are not among the
        # latest, because they show what a failover did.
        recent = Q(scheduled_for__range=day) | Q(scheduled_for=None, finished_at__gt=self.start)
        lost = fetch(MOST_NOTABLE, recent, state=State.LOST)
        notable = fetch(MOST_NOTABLE, slot__in=[run.slot for run in lost], attempt__gt=1)
        # In the order of their slots, they would be looked for among all the planned runs.
        running = fetch(MOST_NOTABLE, by="started_at", state=State.RUNNING)
        runs = {run.id: run for run in (*latest, *children, *lost, *notable, *running)}.values()
        shown = (
            r for r in runs if r.node in self.tracks and (r.finished_at or self.end) > self.start
        )
        return sorted(shown, key=lambda run: (run.started_at, run.id))

    def _draw_runs(self) -> None:
        runs = self._started_runs()
        jobs = Job.with_deleted.filter(pk__in={run.job_id for run in runs}, deleted_at=None)
        jobs = self.context.actor.visible(jobs).order_by()
        names = {
            pk: f"{group}/{name}" for pk, group, name in jobs.values_list("pk", "group", "name")
        }
        free = {name: [0.0] * ROWS for name in self.tracks}
        lost: dict[tuple[object, int], tuple[str, int]] = {}
        for run in runs:
            track, rows = self.tracks[run.node], free[run.node]
            left, right = (
                self._fraction(run.started_at),
                self._fraction(run.finished_at or self.end),
            )
            width = max(right - left, 0.005)
            # A job keeps to one row while it can, so that marks don't jump as the window moves.
            order = [(run.job_id + step) % ROWS for step in range(ROWS)]
            row = next(
                (row for row in order if rows[row] <= left), min(order, key=rows.__getitem__)
            )
            rows[row], y = max(rows[row], left + width), RUNS_TOP + row * ROW_HEIGHT
            subject = ", ".join(filter(None, [names.get(run.job_id, "A deleted job"), run.step]))
            title = f"{subject}: {run.state.replace('_', ' ')}"
            x = percent(min(left, 1 - width))
            track.marks.append(Shape(run.state, x, percent(width), str(y), title, str(run.id)))
            if run.state == State.LOST:
                lost[run.slot, run.attempt] = (percent(right), track.top + y + 3)
            if origin := lost.get((run.slot, run.attempt - 1)):
                self.handovers.append((*origin, x, track.top + y + 3))

    def _draw_columns(self, until: datetime) -> None:
        self.is_condensed = True
        if not self.context.actor.may(Role.VIEWER):
            return
        tallies = Tally.objects.filter(
            span=10, start__range=(self.start, until), node__in=self.tracks
        )
        counts = list(tallies.values_list("node", "start").annotate(Sum("runs")))
        most, room = max((runs for *_, runs in counts), default=1), ROWS * ROW_HEIGHT
        for node, start, runs in counts:
            left, right = (
                self._fraction(start),
                self._fraction(min(start + timedelta(seconds=9), until)),
            )
            height = max(2, room * runs // most)
            place = (percent(left), percent(right - left), str(RUNS_TOP + room - height))
            self.tracks[node].columns.append((*place, str(height), runs))
