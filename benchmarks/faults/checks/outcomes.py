"""Every run ends, and one that does not succeed has a cause in the log."""

import math
import time
from collections.abc import Iterator

from benchmarks.faults.cluster import LABELS
from benchmarks.faults.evidence import Evidence, Run
from benchmarks.faults.jobs import JOBS, pause_scopes
from benchmarks.faults.project import STORE
from benchmarks.faults.slots import duration, is_paused

DEFAULT_MISFIRE_THRESHOLD = "60s"
MARKED_AHEAD = 0.03  # A run is marked as started a few milliseconds before its instant.
MOST_LOST_UNCALLED = 0.02  # As a share of all calls.
NO_NODE = "no live node is eligible"
FAILS_ITS_WORKFLOW = ("failed", "timed_out", "lost", "missed")


def nothing_is_stuck(evidence: Evidence) -> Iterator[str]:
    yield from (str(run) for run in evidence.with_children if run.state in ("waiting", "running"))


def no_fault_is_taken_for_a_restore(evidence: Evidence) -> Iterator[str]:
    """A restart, a crash or a takeover leaves the database the one that the cluster wrote."""
    yield from (str(run) for run in evidence.with_children if "restore" in run.reason)


def outcomes_have_causes(evidence: Evidence) -> Iterator[str]:
    for run in evidence.with_children:
        causes = OF_CHILDREN if run.parent else OF_WORKFLOWS if run.is_workflow else CAUSES
        if (has_cause := causes.get(run.state)) and not has_cause(evidence, run):
            yield f"nothing explains {run}"
        elif has_cause and not run.reason:
            yield f"no reason is given for {run}"


def unexpected_replies_fail(evidence: Evidence) -> Iterator[str]:
    for run in evidence.with_children:
        if run.state == "succeeded" and run.call and not evidence.has_expected_reply(run):
            yield f"it was answered with {run.call.status}: {run}"


def _may_be_lost(evidence: Evidence, run: Run) -> bool:
    since, log = evidence.taken_after(run), evidence.log
    if log.within(("harmed", run.node), since, run.finished_at):
        return True
    if any(evidence.settings(run.job, "stop_if_isolated", since, run.finished_at)):
        return True
    # A node that exits with results on disk may be declared dead before they are read. With no
    # room there, it must not exit until they are in the database.
    began = run.call.at if run.call else math.inf
    stops = log["stopping with a full disk", run.node]
    exited = min((stop.ended for stop in stops if began < stop.ended), default=math.inf)
    return evidence.was_declared_dead(run, exited)


def _may_fail(evidence: Evidence, run: Run) -> bool:
    is_meant_to = run.call and not evidence.has_expected_reply(run)
    faults = [("harmed", run.node)]
    if run.is_the_projects:
        faults += [("down", "database"), ("cut off", STORE)]
    span = _span(evidence, run)
    return bool(is_meant_to or any(evidence.log.within(fault, *span) for fault in faults))


def _may_time_out(evidence: Evidence, run: Run) -> bool:
    limits = filter(None, evidence.settings(run.job, "timeout", *_span(evidence, run)))
    return any(run.finished_at - evidence.taken_after(run) >= duration(limit) for limit in limits)


def _may_be_cancelled(evidence: Evidence, run: Run) -> bool:
    return bool(
        evidence.log["cancel", str(run.id)]
        or evidence.log["cancel task", run.task]
        or len(evidence.log["task", run.task]) > 1
        or evidence.may_be_deleted(run.job, *_life(run))
        or "replace" in evidence.settings(run.job, "overlap", *_life(run))
    )


def _may_be_skipped(evidence: Evidence, run: Run) -> bool:
    position, at = JOBS[run.job].slot_at(run.scheduled_for)
    slot, end = evidence.slot_of(run), max(run.finished_at, run.scheduled_for)
    if slot and True in slot.excluded:
        return True
    if True in is_paused(evidence.log, pause_scopes(run.job, position), at, end):
        return True
    return run.is_clock_slot and set(evidence.settings(run.job, "overlap", at, end)) != {"allow"}


def _may_be_missed(evidence: Evidence, run: Run) -> bool:
    """A stretch does not say when it was given up, but that was before any later slot started."""
    later = (other for other in evidence.by_job[run.job] if other.is_clock_slot and other.call)
    position, at = JOBS[run.job].slot_at(run.scheduled_for)
    starts = (
        other.call.at
        for other in later
        if other.scheduled_for > at and JOBS[run.job].slot_at(other.scheduled_for)[0] == position
    )
    judged_by = max(run.finished_at, min(starts, default=time.time()))
    versions = filter(None, evidence.settings(run.job, "triggers", at, judged_by))
    thresholds = (
        duration(trigger.get("misfire_threshold", DEFAULT_MISFIRE_THRESHOLD))
        for triggers in versions
        for trigger in triggers
    )
    is_overdue = any(judged_by - run.scheduled_for >= threshold for threshold in thresholds)
    return is_overdue or _may_have_piled_up(evidence, run, judged_by)


def _may_have_piled_up(evidence: Evidence, run: Run, judged_by: float) -> bool:
    """Whether another run of its job was waiting with it, when only one of them could start."""
    policies = set(evidence.settings(run.job, "overlap", run.scheduled_for, judged_by))
    others = [other for other in evidence.by_job[run.job] if other is not run]
    earlier = [one for one in others if one.is_clock_slot and one.scheduled_for < run.scheduled_for]
    rivals = earlier + [other for other in others if not other.is_clock_slot]
    waited_until = (other.started_at or other.finished_at or math.inf for other in rivals)
    return policies != {"allow"} and (
        "replace" in policies
        or any(other.state == "missed" for other in earlier[-len(JOBS[run.job].triggers) :])
        or any(run.scheduled_for <= until <= judged_by for until in waited_until)
    )


def _span(evidence: Evidence, run: Run) -> tuple[float, float]:
    return evidence.taken_after(run), run.finished_at


def _life(run: Run) -> tuple[float, float]:
    """A run may be ended before it is due."""
    return min(run.scheduled_for, run.finished_at), run.finished_at


CAUSES = {
    "lost": _may_be_lost,
    "failed": _may_fail,
    "timed_out": _may_time_out,
    "cancelled": _may_be_cancelled,
    "skipped": _may_be_skipped,
    "missed": _may_be_missed,
    "expired": lambda *_: False,  # No task here has an `expires_at`.
}


def _may_be_stopped(evidence: Evidence, child: Run) -> bool:
    parent = evidence.by_id[child.parent]
    is_stopped = parent.state == "timed_out" or _may_be_cancelled(evidence, parent)
    return bool(is_stopped or evidence.log["cancel", str(child.id)])


# checks/workflows.py says which steps may be skipped.
OF_CHILDREN = CAUSES | {
    "failed": lambda evidence, run: run.reason == NO_NODE or _may_fail(evidence, run),
    "cancelled": _may_be_stopped,
    "skipped": lambda *_: True,
    "missed": lambda _, run: run.item in list(LABELS),  # It was for a node that stayed away.
}
OF_WORKFLOWS = CAUSES | {
    "lost": lambda *_: False,
    "failed": lambda _, run: any(child.state in FAILS_ITS_WORKFLOW for child in run.children),
    "cancelled": lambda evidence, run: (
        _may_be_cancelled(evidence, run)
        or any(evidence.log["cancel", str(child.id)] for child in run.children)
    ),
}


def lost_uncalled(evidence: Evidence) -> list[Run]:
    return [run for run in evidence.runs if run.state == "lost" and not run.call]


def unbegun_runs_are_not_lost(evidence: Evidence) -> Iterator[str]:
    """A death may come between the mark and the call, but it can't lose what was not yet due."""
    lost = lost_uncalled(evidence)
    for run in lost:
        for down in evidence.log["down", run.node]:
            if down.began + MARKED_AHEAD < run.scheduled_for and run.started_at < down.ended:
                yield f"its node died {run.scheduled_for - down.began:.3f} s before {run}"
    if len(lost) > MOST_LOST_UNCALLED * len(evidence.calls) + len(JOBS):
        yield f"{len(lost)} runs were lost and never called, beside {len(evidence.calls)} calls"
