"""How far each step of a workflow has got, and what follows from that."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from jobs.engine.workflows.plan import Plan, Step
from jobs.models import State
from jobs.models.run import LIVE
from jobs.schedules.words import counted

NOT_NEEDED = "no step before it failed"
ENDED_AS = {
    State.FAILED: "failed",
    State.TIMED_OUT: "timed out",
    State.LOST: "was lost",
    State.MISSED: "was missed",
    State.CANCELLED: "was cancelled",
}


@dataclass(slots=True)
class Progress:
    """A step without `for_each` counts as one of one item."""

    state: str = State.WAITING  # It is `running` from when its first child is made.
    reason: str = ""
    since: int = 0  # The attempt of the parent, by id, in which it last started afresh.
    total: int = 0
    made: int = 0  # Items that have had a child, or were kept from an earlier attempt.
    ended: int = 0
    failed: int = 0
    failed_as: str = ""  # The first failure's state. `reason` has its cause.
    outputs_size: int = 0
    is_kept: bool = False  # It succeeded in an earlier attempt of the parent.
    items: str = ""  # The digest of its entry in `Workflow.items`.
    fans_out_over: str = ""  # As its step did when it began.

    @property
    def went_wrong(self) -> bool:
        return self.state in ENDED_AS

    def count(self, state: str, reason: str, outputs_size: int) -> None:
        """An item has ended, and gets no further attempt."""
        self.ended += 1
        self.outputs_size += outputs_size
        if state != State.SUCCEEDED:
            self.failed += 1
            if self.failed_as in ("", State.CANCELLED):
                self.failed_as, self.reason = state, reason

    def settle(self, step: Step, stop_reason: str) -> None:
        """No child of it is live, and no more will be made."""
        if self.made < self.total and not self.failed_as:
            self.failed_as, self.reason = State.CANCELLED, stop_reason
        self.state = self.failed_as or State.SUCCEEDED
        if step.for_each and self.state not in (State.SUCCEEDED, State.CANCELLED):
            self.state = State.FAILED
            self.reason = f"{self.failed:,} of {counted(self.total, 'item')} failed: {self.reason}"


Steps = dict[str, Progress]


def read_progress(stored: Mapping[str, Mapping[str, Any]]) -> Steps:
    return {name: Progress(**fields) for name, fields in stored.items()}


def stored_progress(steps: Steps) -> dict[str, dict[str, Any]]:
    """Without what is 0 or empty, since all of it is written each time that a child ends."""
    return {
        name: {key: value for key in Progress.__slots__ if (value := getattr(each, key))}
        for name, each in steps.items()
    }


def is_ready(step: Step, steps: Steps) -> bool:
    return all(steps[name].state not in LIVE for name in step.needs)


def why_skip(step: Step, plan: Plan, steps: Steps, stop_reason: str) -> str:
    """For a step that is ready. One that was skipped as not needed holds up no other."""
    if stop_reason:
        return f"the workflow was stopped: {stop_reason}"
    if step.when == "always":
        return ""
    wrong = {name for name in step.ancestors if steps[name].went_wrong}
    if step.when == "failure":
        return "" if wrong else NOT_NEEDED
    first = next((name for name in plan.steps if name in wrong), None) if wrong else None
    return f"it needs {first}, which {ENDED_AS[State(steps[first].state)]}" if first else ""


def verdict(plan: Plan, steps: Steps) -> tuple[State, str]:
    """For a workflow whose steps have all ended by themselves."""
    wrong = [name for name in plan.steps if steps[name].went_wrong]
    failed = [name for name in wrong if steps[name].state != State.CANCELLED]
    if not wrong:
        return State.SUCCEEDED, ""
    first = steps[name := (failed or wrong)[0]]
    how = ENDED_AS[State(first.state)]
    reason = f"the step {name} {how}: {first.reason}" if name else first.reason
    return State.FAILED if failed else State.CANCELLED, reason


def resumed(plan: Plan, before: Steps, start: str | None) -> Steps:
    """For a retry: it keeps what succeeded, but for `start` and whatever follows a step that runs.

    A step of which only some items failed keeps `since`, and so the items that succeeded. One whose
    `for_each` has been edited into another kind is as good as new.
    """
    before = {
        name: old
        for name, old in before.items()
        if name in plan.steps
        and (old.state == State.SKIPPED or old.fans_out_over == plan.steps[name].fans_out_over)
    }
    unfinished = {
        name
        for name in plan.steps
        if name not in before
        or (before[name].state != State.SUCCEEDED and before[name].reason != NOT_NEEDED)
    }
    again, steps = unfinished | ({start} & plan.steps.keys()), {}
    for name, step in plan.steps.items():
        old = before.get(name, Progress())
        if name == start or not again.isdisjoint(step.ancestors) or old.state == State.SKIPPED:
            steps[name] = Progress()
        elif name not in again:
            steps[name] = replace(old, is_kept=True)
        else:
            steps[name] = Progress(since=old.since, items=old.items) if old.items else Progress()
    return steps
