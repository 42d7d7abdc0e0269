"""A slot starts once, never early, and again only as an attempt that was asked for."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator

from benchmarks.faults.evidence import Call, Evidence, Run
from benchmarks.faults.jobs import JOBS
from benchmarks.faults.project import ATOMIC_JOBS

MOST_RECOVERIES = 3


def started_once(evidence: Evidence) -> Iterator[str]:
    """By the key that the target is given, and by the slot whatever its key."""
    calls: defaultdict[str, list[Call]] = defaultdict(list)
    for call in evidence.calls:
        calls[f"attempt {call.attempt} of key {call.key}"].append(call)
        if (run := evidence.by_id.get(call.run_id)) and run.is_clock_slot:
            calls[f"{run.job} for {JOBS[run.job].slot_at(call.scheduled_for)[1]}"].append(call)
    for what, same in calls.items():
        if len(same) > 1:
            yield f"{what} started {len(same)} times, as runs {[call.run_id for call in same]}"


def deliveries_run_once(evidence: Evidence) -> Iterator[str]:
    made = Counter((run.job, run.event) for run in evidence.runs if run.cause == "webhook")
    for (job, event), count in made.items():
        if count > 1:
            yield f"the delivery {event} made {count} runs of {job}"


def never_early(evidence: Evidence) -> Iterator[str]:
    for call in evidence.calls:
        if call.at < call.scheduled_for:
            yield f"{call.scheduled_for - call.at:.4f} s early: {call}"


def calls_are_in_the_history(evidence: Evidence) -> Iterator[str]:
    for call in evidence.calls:
        run = evidence.by_id.get(call.run_id)
        if not (run and run.started_at and run.attempt == call.attempt):
            yield f"not a recorded attempt: {call}, {run}"
        elif abs(run.scheduled_for - call.scheduled_for) > 0.001:
            yield f"recorded for another time: {call}, {run}"
    for run in evidence.with_children:
        # Once an attempt at an atomic task has committed, the others only give its value.
        callers = evidence.attempts(run) if run.job in ATOMIC_JOBS else [run]
        if run.state == "succeeded" and not (run.is_workflow or any(one.call for one in callers)):
            yield f"never called: {run}"


def _was_asked_for(evidence: Evidence, run: Run) -> bool:
    attempts, log = evidence.attempts(run), evidence.log
    so_far = sum(other.cause == run.cause and other.attempt <= run.attempt for other in attempts)
    previous = [other for other in attempts if other.attempt == run.attempt - 1]
    before = {other.state for other in previous}
    if run.cause == "backfill":
        ranges = (request.value for request in log["backfill", run.job])
        return so_far <= sum(asked.start <= run.scheduled_for <= asked.end for asked in ranges)
    if run.cause == "manual" and run.attempt > 1:
        so_far -= any(other.cause == "manual" and other.attempt == 1 for other in attempts)
        return so_far <= sum(asked.value == run.scheduled_for for asked in log["retry", run.job])
    if run.cause == "manual":
        requests = log.within(("run now", run.job), run.scheduled_for, run.scheduled_for)
        return any(request.value in (run.id, None) for request in requests)
    if run.cause == "webhook":
        requests = log.within(("deliver", run.job), run.scheduled_for, run.scheduled_for)
        return run.attempt == 1 and any(request.value.key == run.event for request in requests)
    if run.cause == "recovery":
        may_recover = any(evidence.settings(run.job, "recover", run.scheduled_for))
        return may_recover and "lost" in before and so_far <= MOST_RECOVERIES
    if run.cause == "retry":
        most = max(each or 0 for each in evidence.settings(run.job, "retries", run.scheduled_for))
        return (
            run.attempt > 1
            and so_far <= most * len(_first_attempts(attempts, run))
            and bool(before & {"failed", "timed_out", "lost"})
            and any(map(evidence.is_retried_on, previous))
        )
    return run.attempt == 1


def _first_attempts(attempts: list[Run], run: Run) -> list[Run]:
    """Followers that were made together share a time, and each has its own retries."""
    return [other for other in attempts if other.attempt == 1] or [run]


def attempts_were_asked_for(evidence: Evidence) -> Iterator[str]:
    yield from (str(run) for run in evidence.runs if not _was_asked_for(evidence, run))


def runs_follow_edits(evidence: Evidence) -> Iterator[str]:
    """No run starts by an action that has been replaced, or whose job has been deleted."""
    for run in evidence.runs:
        if run.call:
            definitions = evidence.log.values(
                ("job", run.job), evidence.taken_after(run), run.call.at
            )
            if run.call.path not in json.dumps(definitions):
                yield f"it called {run.call.path}: {run}"


def calls_follow_their_connection(evidence: Evidence) -> Iterator[str]:
    """A call has the headers that its connection had as it started, and no other call has them."""
    for run in (run for run in evidence.runs if run.call):
        connection = ("connection", evidence.call_setting(run, "connection"))
        versions = evidence.log.values(connection, evidence.taken_after(run), run.call.at)
        revisions = [each and each["headers"]["X-Revision"] for each in versions]
        if run.call.connection_revision not in revisions:
            yield f"it had revision {run.call.connection_revision}, not one of {revisions}: {run}"
