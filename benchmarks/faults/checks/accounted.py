"""What was due ends in the history, and what was not due does not run."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from benchmarks.faults.checks.once import MOST_RECOVERIES
from benchmarks.faults.cluster import USER
from benchmarks.faults.evidence import Evidence, Run
from benchmarks.faults.jobs import JOBS, pause_scopes, trigger_path
from benchmarks.faults.slots import Slot, duration, is_paused, trigger_of


def only_due_slots_run(evidence: Evidence) -> Iterator[str]:
    for run in evidence.runs:
        if not run.is_clock_slot:
            continue
        if not (slot := evidence.slot_of(run)):
            yield f"not due: {run}"
        elif (run.call or run.was_opened) and slot.paused == {True}:
            yield f"ran while paused: {run}"
        elif (run.call or run.was_opened) and slot.excluded == {True}:
            yield f"ran though its calendar excludes it: {run}"
        elif run.scheduled_for - slot.at > _most_jitter(evidence, run.job, slot):
            yield f"delayed by more than its jitter: {run}"


def _most_jitter(evidence: Evidence, job: str, slot: Slot) -> float:
    """A stretch may be written after an edit, so later definitions count too."""
    versions = filter(None, evidence.settings(job, "triggers", slot.at))
    return max(duration(each.get("jitter", "0s")) for triggers in versions for each in triggers)


def slots_are_accounted_for(evidence: Evidence) -> Iterator[str]:
    rows: defaultdict[tuple[str, int, int], list[Run]] = defaultdict(list)
    for run in evidence.runs:
        if run.attempt == 1 and (run.is_clock_slot or run.cause == "backfill"):
            rows[run.job, *JOBS[run.job].slot_at(run.scheduled_for)].append(run)
    for (job, position), slots in evidence.slots.items():
        yield from _account(job, [(slot, rows[job, position, at]) for at, slot in slots.items()])


def _account(job: str, slots: list[tuple[Slot, list[Run]]]) -> Iterator[str]:
    """Walk a trigger's slots in order, with the rows that start at each.

    A row with a count also stands for later slots, which have no rows of their own. Since some
    slots may or may not have been due, how many it still has to cover is known only as a range.
    """
    least = most = 0
    stretch = None
    for slot, runs in slots:
        own = [run for run in runs if run.is_clock_slot]
        if len(own) > 1:
            yield f"{len(own)} rows for one slot: {'; '.join(map(str, own))}"
        if own and own[0].started_at:
            if least:
                yield f"its count is {least} too high: {stretch}"
            least = most = 0
        elif own:
            stretch = own[0] if own[0].count > 1 else stretch
            least, most = least + own[0].count - 1, most + own[0].count - 1
        else:
            # A backfill may reach a slot first. Nor need a pause count what a calendar excludes.
            may_be_nothing = runs or (True in slot.paused and True in slot.excluded)
            is_owed = slot.due == {True} and not may_be_nothing
            if is_owed and not most:
                yield f"no row for {job} at {slot.at}{', while paused' * (True in slot.paused)}"
            least, most = max(0, least - 1), max(0, most - is_owed)
    if least:
        yield f"its count is {least} too high: {stretch}"


def pauses_name_their_author(evidence: Evidence) -> Iterator[str]:
    for run in evidence.runs:
        slot = run.is_clock_slot and evidence.slot_of(run)
        if slot and (slot.paused, slot.excluded) == ({True}, {False}) and USER not in run.reason:
            yield str(run)


def failures_are_tried_again(evidence: Evidence) -> Iterator[str]:
    """A workflow's retries are its steps'."""
    for run in (run for run in evidence.runs if not run.is_workflow):
        if run.state not in ("failed", "timed_out", "lost") or evidence.log["cancel", str(run.id)]:
            continue
        since = evidence.taken_after(run)
        retries = min(each or 0 for each in evidence.settings(run.job, "retries", since))
        retries *= evidence.is_retried_on(run)
        recovers = run.state == "lost" and all(evidence.settings(run.job, "recover", since))
        is_owed = run.attempt <= max(retries, MOST_RECOVERIES * recovers)
        may_be_replaced = "replace" in evidence.settings(run.job, "overlap", since)
        has_next = any(other.attempt > run.attempt for other in evidence.attempts(run))
        if is_owed and not (has_next or may_be_replaced):
            yield str(run)


def followers_follow_once(evidence: Evidence) -> Iterator[str]:
    followers = Counter((run.job, run.origin) for run in evidence.runs if run.cause == "follower")
    for job in evidence.log.subjects("job"):
        followed = trigger_of(evidence.log["job", job][0].value, 0).get("after")
        parents = evidence.by_job.get(followed, [])
        for parent in parents:
            least = most = int(parent.state == "succeeded")
            if most:
                span = parent.finished_at, _recorded_by(evidence, parent, parents)
                paused = is_paused(evidence.log, pause_scopes(job, 0), *span)
                least, most = int(paused == {False}), int(False in paused)
            if not least <= (count := followers[job, f"run {parent.id}"]) <= most:
                yield f"{count} runs of {job} after {parent}"


def deliveries_have_their_runs(evidence: Evidence) -> Iterator[str]:
    """One that was answered with a run has that run. One is refused only for a cause."""
    log = evidence.log
    for job in log.subjects("deliver"):
        for request in log["deliver", job]:
            key, answer = request.value
            span = request.began, request.ended
            if answer:
                run = evidence.by_id.get(answer)
                if not (run and (run.job, run.event) == (job, key)):
                    yield f"the delivery {key} to {job} was answered with run {answer}: {run}"
                continue
            triggers = [trigger_of(each, 0) for each in log.values(("job", job), *span)]
            may_be_over = any(not trigger or "ends_at" in trigger for trigger in triggers)
            if not (may_be_over or True in is_paused(log, [trigger_path(job, 0)], *span)):
                yield f"the delivery {key} to {job} was refused at {request.ended:.3f}"


def _recorded_by(evidence: Evidence, run: Run, siblings: list[Run]) -> float:
    """Its job's next run can't start until its result is in, unless it had been given up."""
    began = run.call.at if run.call else math.inf
    later = (other.call.at for other in siblings if other.call and other.call.at > began)
    next_start = min(later, default=math.inf)
    return math.inf if evidence.was_declared_dead(run, next_start) else next_start


def delays_are_kept(evidence: Evidence) -> Iterator[str]:
    """Two chains of one fixed delay would put runs closer together than that."""
    for job, runs in evidence.by_job.items():
        for one, other in pairwise(run for run in runs if run.cause == "delay" and run.call):
            delay = duration(evidence.log["job", job][0].value["triggers"][0]["delay"])
            if other.scheduled_for - one.scheduled_for < delay:
                yield f"too soon after run {one.id}: {other}"
