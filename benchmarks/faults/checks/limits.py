"""Where runs may go, and how many at once, as the target saw them."""

from collections.abc import Iterator

from benchmarks.faults.cluster import LABELS
from benchmarks.faults.evidence import Evidence, Run
from benchmarks.faults.jobs import JOBS, pause_scopes

# The target hears late of a caller that was stopped, so a shorter overlap proves nothing.
HANG_UP_SECONDS = 0.3


def _with_those_at_work(runs: list[Run]) -> Iterator[tuple[Run, list[Run]]]:
    """Each run that was called, and the earlier ones that went on well past its start."""
    at_work: list[Run] = []
    for run in sorted((run for run in runs if run.call), key=lambda run: run.call.at):
        at_work = [other for other in at_work if other.call.ended > run.call.at + HANG_UP_SECONDS]
        yield run, at_work
        at_work = [*at_work, run]


def _may_have_been_given_up(evidence: Evidence, run: Run, other: Run) -> bool:
    """Either may be the one: a call from a node that was frozen can arrive after its rival's."""
    return any(
        evidence.was_declared_dead(one, rival.call.at) and not _must_yield(evidence, one, rival)
        for one, rival in ((run, other), (other, run))
    )


def _must_yield(evidence: Evidence, run: Run, rival: Run) -> bool:
    """Whether its node, though declared dead, had to stop or suspend it before the rival began."""
    log, since = evidence.log, evidence.taken_after(run)
    if log.within(("frozen", run.node), since, rival.call.at + HANG_UP_SECONDS):
        return False
    if all(evidence.settings(run.job, "stop_if_isolated", since, run.call.at)):
        return True
    # It suspends a run's processes for a slot that it knew of, if no database answers it at all.
    cut_off = log.within(("cut off", run.node), rival.call.at, rival.call.at)
    is_long = any(cut.began < rival.call.at - evidence.lease for cut in cut_off)
    settings = [("job", run.job), *(("paused", scope) for scope in pause_scopes(run.job, 0))]
    has_changed = any(log.within(setting, since, rival.call.at) for setting in settings)
    has_processes = run.job in JOBS and JOBS[run.job].action in ("shell", "python")
    return has_processes and is_long and rival.is_clock_slot and not has_changed


def no_overlap(evidence: Evidence) -> Iterator[str]:
    for job, runs in evidence.by_job.items():
        for run, at_work in _with_those_at_work(runs):
            for other in at_work:
                since = min(map(evidence.taken_after, (run, other)))
                may_overlap = "allow" in evidence.settings(job, "overlap", since, run.call.at)
                if not (may_overlap or _may_have_been_given_up(evidence, other, run)):
                    yield f"for {other.call.ended - run.call.at:.2f} s: {other}; {run}"


def pools_are_respected(evidence: Evidence) -> Iterator[str]:
    for pool in evidence.log.subjects("pool"):
        members = [
            run
            for run in evidence.runs
            if run.call and set(_as_taken(evidence, run, "pool")) == {pool}
        ]
        for run, at_work in _with_those_at_work(members):
            held = [
                one for one in (*at_work, run) if not evidence.was_declared_dead(one, run.call.at)
            ]
            since = min(map(evidence.taken_after, (*at_work, run)))
            sizes = filter(None, evidence.log.values(("pool", pool), since, run.call.at))
            if len(held) > (size := max(each["size"] for each in sizes)):
                yield f"runs {[one.id for one in held]} were at once in the pool {pool}, of {size}"


def _as_taken(evidence: Evidence, run: Run, setting: str) -> list:
    return evidence.settings(run.job, setting, evidence.taken_after(run), run.call.at)


def runs_are_placed(evidence: Evidence) -> Iterator[str]:
    for run in (run for run in evidence.runs if run.call and run.node):
        has = set(LABELS[run.node])
        if all(nodes and run.node not in nodes for nodes in _as_taken(evidence, run, "nodes")):
            yield f"on a node that its job does not list: {run}"
        if not any(has.issuperset(labels or ()) for labels in _as_taken(evidence, run, "labels")):
            yield f"on a node without its job's labels: {run}"
        if all(evidence.log.values(("drained", run.node), evidence.taken_after(run), run.call.at)):
            yield f"on a drained node: {run}"


def max_runs_is_respected(evidence: Evidence) -> Iterator[str]:
    for job, kind in JOBS.items():
        started = sum(run.is_clock_slot and bool(run.call) for run in evidence.by_job[job])
        if started > kind.trigger_settings.get("max_runs", started):
            yield f"{job} ran {started} times"
