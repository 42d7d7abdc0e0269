"""What happened: the target's record of calls, and the history as the API gives it."""

import json
import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from benchmarks.faults.api import Api, seconds
from benchmarks.faults.cluster import Cluster
from benchmarks.faults.jobs import JOBS, group_of
from benchmarks.faults.log import TAKEN_AHEAD, Log
from benchmarks.faults.project import STORE
from benchmarks.faults.slots import Slot, slots
from benchmarks.rig import Hit


@dataclass
class Call:
    run_id: int
    attempt: int
    scheduled_for: float
    key: str
    path: str
    at: float
    ended: float  # The last moment at which the run is known to have been at work.
    connection_revision: str | None = None
    body: dict | None = None
    traceparent: str | None = None  # The suite's commands and functions pass none on.

    @property
    def status(self) -> int:
        """What the target answers."""
        is_unlucky = self.path.startswith("/flaky/") and self.run_id % 5 == 0
        return 500 if is_unlucky or self.path.startswith("/fail/") else 200


@dataclass
class Run:
    id: int
    job: str
    scheduled_for: float
    state: str
    cause: str = "clock"
    attempt: int = 1
    count: int = 1
    reason: str = ""
    node: str | None = None
    task: str | None = None
    started_at: float | None = None
    finished_at: float | None = None
    origin: str = ""  # Read only for followers.
    event: str = ""  # The id in the body of the delivery that made it.
    call: Call | None = None
    due_at: float = 0
    parent: int | None = None
    step: str | None = None
    item: Any = None
    version: int | None = None
    children: list["Run"] = field(default_factory=list, repr=False)  # Oldest first.

    @classmethod
    def of(cls, row: dict) -> Self:
        times = ("scheduled_for", "due_at", "started_at", "finished_at")
        row = row | {name: seconds(row[name]) for name in times if row.get(name)}
        return cls(**{name: row[name] for name in cls.__dataclass_fields__ if name in row})

    @property
    def is_clock_slot(self) -> bool:
        return self.cause in ("clock", "catch_up")

    @property
    def is_workflow(self) -> bool:
        return self.job in JOBS and JOBS[self.job].is_workflow and not self.parent

    @property
    def is_the_projects(self) -> bool:
        return group_of(self.job) == STORE

    @property
    def was_opened(self) -> bool:
        """Of a workflow. A retry that keeps every step has no child."""
        return self.is_workflow and bool(self.children or self.state == "succeeded")

    def __str__(self) -> str:
        part = f"{self.step or 'item'} {self.item or ''} in run {self.parent} " * bool(self.parent)
        count = f" x{self.count}" * (self.count > 1)
        where = f" on {self.node}" if self.node else ""
        return (
            f"run {self.id} {part}of {self.job} for {self.scheduled_for:.3f}{count} "
            f"({self.cause}, attempt {self.attempt}): {self.state}{where} {self.reason}"
        ).strip()


def calls_in(hits: list[Hit]) -> list[Call]:
    working = {hit.path.split("/")[2]: hit.at for hit in hits if hit.path.startswith("/working/")}
    return [
        Call(
            int(run_id),
            int(hit.headers["tickwell-attempt"]),
            seconds(hit.headers["tickwell-scheduled-for"]),
            hit.headers["idempotency-key"],
            hit.path,
            hit.at,
            working.get(run_id, hit.ended),
            hit.headers.get("x-revision"),
            json.loads(hit.body or "null"),
            hit.headers.get("traceparent"),
        )
        for hit in hits
        if (run_id := hit.headers.get("tickwell-run-id"))
    ]


def _versions_of(api: Api, job: str) -> dict[int, dict | None]:
    numbers = [row["version"] for row in api.items(f"jobs/{job}/versions")]
    return {n: api.surely("GET", f"jobs/{job}/versions/{n}").body["definition"] for n in numbers}


@dataclass
class Orders:
    """What became of the Django project's tasks, by their keys."""

    queues: dict[str, str] = field(default_factory=dict)  # Committed or not, as the target heard.
    committed: set[str] = field(default_factory=set)
    unsent: list[str] = field(default_factory=list)
    tasks: Counter[str] = field(default_factory=Counter)  # In Tickwell.
    writes: Counter[str] = field(default_factory=Counter)

    @classmethod
    def gather(cls, cluster: Cluster, hits: list[Hit]) -> Self:
        if not (project := cluster.project):
            return cls()
        paths = (hit.path.split("/") for hit in hits if hit.path.startswith("/enqueued/"))
        return cls(
            {key: queue for *_, queue, key in paths},
            set(project.sql("SELECT key FROM orders")),
            project.unsent(),
            Counter(task["key"] for task in cluster.api.items("tasks", f"group={STORE}")),
            Counter(project.sql("SELECT key FROM shipments")),
        )


@dataclass
class Evidence:
    log: Log
    lease: float
    until: float
    runs: list[Run]  # The children of workflows are moved from here to their parents.
    calls: list[Call] = field(default_factory=list)
    deaths: list[tuple[str, float]] = field(default_factory=list)  # As the cluster declared them.
    versions: dict[str, dict[int, dict | None]] = field(default_factory=dict)  # By job and number.
    orders: Orders = field(default_factory=Orders)

    def __post_init__(self) -> None:
        self.by_id = {run.id: run for run in sorted(self.runs, key=lambda run: run.id)}
        self.with_children = list(self.by_id.values())
        for child in (run for run in self.with_children if run.parent):
            self.by_id[child.parent].children.append(child)
        self.runs = [run for run in self.runs if not run.parent]
        self.runs.sort(key=lambda run: (run.scheduled_for, run.attempt, run.id))
        self.by_job: defaultdict[str, list[Run]] = defaultdict(list)
        for run in self.runs:
            self.by_job[run.job].append(run)
        for call in self.calls:
            if run := self.by_id.get(call.run_id):
                run.call = call

    @classmethod
    def gather(cls, cluster: Cluster, until: float) -> Self:
        api = cluster.api
        runs = [Run.of(row) for row in api.items("runs")]
        hits = cluster.rig.hits()
        orders = Orders.gather(cluster, hits)
        for run in runs:
            if run.task in orders.queues:
                run.job = f"{STORE}/{orders.queues[run.task]}"
            if run.cause == "follower":
                run.origin = api.surely("GET", f"runs/{run.id}").body["origin"]
            if run.cause == "webhook":
                run.event = api.surely("GET", f"runs/{run.id}").body["params"]["event"]
        for parent in [run.id for run in runs if run.is_workflow and run.started_at]:
            rows = api.items("runs", f"parent={parent}")  # Also those kept from earlier attempts.
            runs += [Run.of(row) for row in rows if row["parent"] == parent]
        deaths = [(e["node"], seconds(e["at"])) for e in api.items("events") if e["kind"] == "died"]
        versions = {job: _versions_of(api, job) for job in cluster.jobs if cluster.is_new}
        return cls(
            cluster.log, cluster.lease, until, runs, calls_in(hits), deaths, versions, orders
        )

    @cached_property
    def slots(self) -> dict[tuple[str, int], dict[int, Slot]]:
        """By job and trigger's position, and then by time."""
        return {
            (job, position): {slot.at: slot for slot in slots(self.log, job, position, self.until)}
            for job in self.log.subjects("job")
            if job in JOBS
            for position in range(len(JOBS[job].triggers))
        }

    def slot_of(self, run: Run) -> Slot | None:
        position, at = JOBS[run.job].slot_at(run.scheduled_for)
        return self.slots[run.job, position].get(at)

    def attempts(self, run: Run) -> list[Run]:
        """The runs of its job that are for the same time, and so may be for the same slot."""
        same = (run.scheduled_for, run.task)
        return [
            other for other in self.by_job[run.job] if (other.scheduled_for, other.task) == same
        ]

    def taken_after(self, run: Run) -> float:
        """The earliest that its node can have taken it: a node acts on no claim past its lease.

        For a child it is its workflow's, since that is when its settings were read.
        """
        run = self.by_id[run.parent] if run.parent else run
        began = min(run.started_at or math.inf, run.call.at if run.call else math.inf)
        return max(run.scheduled_for - TAKEN_AHEAD, began - self.lease - 1)

    def settings(self, job: str, name: str, start: float, end: float = math.inf) -> list[Any]:
        """What one of a job's settings may have been. None is its default, or no such job."""
        return [(each or {}).get(name) for each in self.log.values(("job", job), start, end)]

    def as_taken(self, run: Run, name: str) -> list[Any]:
        """What a setting may have been for a run that was called: its task's, or else its job's."""
        if (posts := self.log["task", run.task]) and name in posts[0].value:
            return [posts[0].value[name]]
        return self.settings(run.job, name, self.taken_after(run), run.call.at)

    def call_setting(self, run: Run, name: str) -> Any:
        """A setting of its HTTP action that no edit changes."""
        return next(filter(None, self.as_taken(run, "http")), {}).get(name)

    def has_expected_reply(self, run: Run) -> bool:
        return run.call.status == (self.call_setting(run, "expect") or {}).get("status", 200)

    def is_retried_on(self, run: Run) -> bool:
        """Whether `retry_on`, which no edit changes, lets this failure use a retry."""
        wanted = next(filter(None, self.settings(run.job, "retry_on", run.scheduled_for)), None)
        status = f"{run.call.status // 100}xx" if run.call and run.state == "failed" else None
        return not wanted or run.state in wanted or status in wanted

    def may_be_deleted(self, job: str, start: float, end: float = math.inf) -> bool:
        return None in self.log.values(("job", job), start, end)

    def was_declared_dead(self, run: Run, by: float = math.inf) -> bool:
        since = self.taken_after(run)
        return any(node == run.node and since <= at <= by for node, at in self.deaths)
