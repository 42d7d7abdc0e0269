"""What was asked of single runs and tasks was done, once."""

from collections import defaultdict
from collections.abc import Iterator
from math import inf

from benchmarks.faults.api import seconds
from benchmarks.faults.evidence import Evidence, Run
from benchmarks.faults.jobs import JOBS
from benchmarks.faults.log import TAKEN_AHEAD, Entry
from benchmarks.faults.slots import falls_on, is_excluded, trigger_of


def manual_runs_are_made(evidence: Evidence) -> Iterator[str]:
    for job in evidence.log.subjects("run now"):
        for request in evidence.log["run now", job]:
            if request.value and request.value not in evidence.by_id:
                yield f"run {request.value} of {job} is not in the history"


def cancels_hold(evidence: Evidence) -> Iterator[str]:
    """One that was answered with `cancelled` stays so, and none is retried unasked."""
    for run in evidence.with_children:
        answers = {request.value for request in evidence.log["cancel", str(run.id)]}
        if "cancelled" in answers and run.state != "cancelled":
            yield f"it was cancelled, and is now {run}"
        if run.cause in ("retry", "recovery") and not run.parent:
            before = [other for other in evidence.attempts(run) if other.attempt == run.attempt - 1]
            if {other.state for other in before} == {"cancelled"}:
                yield f"it follows a cancel: {run}"


def backfills_cover_their_range(evidence: Evidence) -> Iterator[str]:
    for job in evidence.log.subjects("backfill"):
        kind = JOBS[job]
        for request in evidence.log["backfill", job]:
            asked = request.value
            begun = (run for run in evidence.runs if (run.started_at or inf) < request.began)
            newest = max((run.id for run in begun), default=inf)
            # A slot whose jitter may take it past the end is left out.
            for at in range(asked.start, asked.end + 2 - kind.tick - (kind.tick > 1)):
                if asked.is_confirmed and _is_in_schedule(evidence, job, at, request):
                    slot = kind.slot_at(at)
                    runs = [
                        r for r in evidence.by_job[job] if kind.slot_at(r.scheduled_for) == slot
                    ]
                    runs = runs or _counted_row_before(evidence.by_job[job], at)
                    if not any(_covers(run, request, newest) for run in runs):
                        yield f"the backfill at {request.began:.3f} left out {job} for {at}"


def _counted_row_before(runs: list[Run], at: int) -> list[Run]:
    """Slots that are missed together have one row, at the first of their times."""
    rows = [run for run in runs if run.count > 1 and run.scheduled_for < at]
    return sorted(rows, key=lambda run: run.scheduled_for)[-1:]


def _is_in_schedule(evidence: Evidence, job: str, at: int, request: Entry) -> bool:
    """A backfill goes by the triggers and calendars as they are when it is asked for."""
    log, span = evidence.log, (request.began, request.ended)
    position, nominal = JOBS[job].slot_at(at)
    triggers = (trigger_of(each, position) for each in log.values(("job", job), *span))
    return nominal == at and all(
        falls_on(trigger, at) and is_excluded(log, trigger, at, *span) == {False}
        for trigger in triggers
    )


def _covers(run: Run, request: Entry, newest: float) -> bool:
    """Whether the backfill made it, or could leave the slot to it.

    `newest` is the highest id of the runs that had started by then.
    """
    # A result is recorded some time after its run ends, so an ended run may have seemed live.
    may_have_been_live = run.started_at or not run.finished_at or run.finished_at > request.began
    # A missed row has its slot's time as its end, though the slot waited until the row was written.
    return bool(may_have_been_live) or (run.state == "missed" and run.id > newest)


def tasks_run_once(evidence: Evidence) -> Iterator[str]:
    """A task is its key and its time. A repeat is the same task, and another time makes another."""
    firsts: defaultdict[tuple[str, float], list[Run]] = defaultdict(list)
    for run in evidence.runs:
        if run.cause == "task":
            firsts[run.task, round(run.scheduled_for, 3)].append(run)
    for key in sorted(set(evidence.log.subjects("task")) - set(evidence.log.subjects("move task"))):
        posts, cancels = evidence.log["task", key], evidence.log["cancel task", key]
        for at in {seconds(post.value["at"]) for post in posts}:
            runs = firsts[key, round(at, 3)]
            kept = [run for run in runs if run.state != "cancelled"]
            others = [post for post in posts[1:] if seconds(post.value["at"]) != at]
            others = others if seconds(posts[0].value["at"]) == at else []
            job = posts[0].value.get("job")
            may_be_refused = job and evidence.may_be_deleted(job, posts[0].began)
            is_withdrawn = any(cancel.value for cancel in cancels) or any(
                other.ended + TAKEN_AHEAD < at and not may_be_refused for other in others
            )
            # A cancel can also come between a task's attempts, and then stops the later one.
            was_between = any(
                run.task == key and run.attempt > 1 and run.state == "cancelled"
                for run in evidence.runs
            )
            if len(kept) > 1:
                yield f"the task {key} ran {len(kept)} times: {'; '.join(map(str, kept))}"
            elif is_withdrawn and not was_between and any(run.call for run in runs):
                yield f"the task {key} ran after it was cancelled or replaced: {runs[0]}"
            elif not (runs or is_withdrawn or others or may_be_refused):
                yield f"the task {key} has no run for {at}"


def moved_tasks_run_once(evidence: Evidence) -> Iterator[str]:
    """A refusal leaves either time possible: it may answer the repeat of a move that was made."""
    for key in evidence.log.subjects("move task"):
        post, move = evidence.log["task", key][0], evidence.log["move task", key][0].value
        times = [move.at] if move.is_confirmed else [move.at, post.value["at"]]
        runs = [run for run in evidence.runs if run.task == key]
        firsts = [run for run in runs if run.cause == "task"]
        job = post.value.get("job")
        if len(firsts) > 1 or not (firsts or (job and evidence.may_be_deleted(job, post.began))):
            yield f"the task {key} has {len(firsts)} runs: {'; '.join(map(str, firsts))}"
        for run in runs:
            if not any(abs(run.scheduled_for - seconds(at)) < 0.001 for at in times):
                yield f"the task {key} was moved to {move.at}: {run}"
            if run.call and run.call.key != move.run_key:
                yield f"the task {key} had the key {move.run_key}, and then {run.call.key}: {run}"
