"""Where runs may go, and how many at once, as the target saw them."""

from collections.abc import Iterator

from benchmarks.faults.cluster import LABELS
from benchmarks.faults.evidence import Evidence, Run
from benchmarks.faults.jobs import JOBS, pause_scopes

# The target hears late of a caller that was stopped, so a shorter overlap proves nothing.
HANG_UP_SECONDS = 0.3
LATE_FOR_TURN_SECONDS = 0.2  # More than a node allows a start, even on a slow link.
CATCH_UP_SECONDS = 0.005  # Clock slots that are behind may make up this much in each second.
LONGEST_RUSH = 100  # Calls in a row that are compared with a rate.


def with_those_at_work(runs: list[Run]) -> Iterator[tuple[Run, list[Run]]]:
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
        children = [child for parent in runs for child in parent.children]
        for run, at_work in with_those_at_work(runs + children):
            for other in (
                other for other in at_work if not run.parent or other.parent != run.parent
            ):
                since = min(map(evidence.taken_after, (run, other)))
                may_overlap = "allow" in evidence.settings(job, "overlap", since, run.call.at)
                if not (may_overlap or _may_have_been_given_up(evidence, other, run)):
                    yield f"for {other.call.ended - run.call.at:.2f} s: {other}; {run}"


def _pools_with(evidence: Evidence, limit: str) -> Iterator[tuple[str, list[Run]]]:
    """Each pool that has this limit, and the runs that were surely called in it."""

    def pools_of(run: Run) -> set[str | None]:
        if connection := evidence.call_setting(run, "connection"):
            return {evidence.log.latest(("connection", connection))["pool"]}
        return set(evidence.as_taken(run, "pool"))

    for pool in evidence.log.subjects("pool"):
        if limit in evidence.log.latest(("pool", pool)):
            yield pool, [run for run in evidence.runs if run.call and pools_of(run) == {pool}]


def pools_are_respected(evidence: Evidence) -> Iterator[str]:
    for pool, members in _pools_with(evidence, "size"):
        for run, at_work in with_those_at_work(members):
            held = [
                one for one in (*at_work, run) if not evidence.was_declared_dead(one, run.call.at)
            ]
            since = min(map(evidence.taken_after, (*at_work, run)))
            sizes = filter(None, evidence.log.values(("pool", pool), since, run.call.at))
            if len(held) > (size := max(each["size"] for each in sizes)):
                yield f"runs {[one.id for one in held]} were at once in the pool {pool}, of {size}"


def rates_are_kept(evidence: Evidence) -> Iterator[str]:
    """A call can be held up on its way, so its turn is known only to lie between two times.

    Take any run's earliest time, and any call's arrival. The runs whose turns must all have come
    between those two can't be more than the rate allows.
    """

    def earliest(run: Run) -> float:
        return max(run.scheduled_for, run.started_at - LATE_FOR_TURN_SECONDS)

    for pool, called in _pools_with(evidence, "rate"):
        members = sorted((run for run in called if run.started_at), key=lambda run: run.call.at)
        for start in sorted(set(map(earliest, members))):
            later = [run for run in members if earliest(run) >= start][:LONGEST_RUSH]
            for gaps, run in enumerate(later[1:], 1):
                span = start - evidence.lease, run.call.at
                pools = filter(None, evidence.log.values(("pool", pool), *span))
                rate = max(int(each["rate"].removesuffix("/s")) for each in pools)
                if gaps > (run.call.at - start) * rate / (1 - CATCH_UP_SECONDS):
                    ids, seconds = [one.id for one in later[: gaps + 1]], run.call.at - start
                    yield f"runs {ids} took {seconds:.3f} s in the pool {pool}, of {rate}/s"
                    break


def runs_are_placed(evidence: Evidence) -> Iterator[str]:
    for run in (run for run in evidence.with_children if run.call and run.node):
        has = set(LABELS[run.node])
        if all(nodes and run.node not in nodes for nodes in evidence.as_taken(run, "nodes")):
            yield f"on a node that its job does not list: {run}"
        if not any(has.issuperset(labels or ()) for labels in evidence.as_taken(run, "labels")):
            yield f"on a node without its job's labels: {run}"
        if all(evidence.log.values(("drained", run.node), evidence.taken_after(run), run.call.at)):
            yield f"on a drained node: {run}"


def max_runs_is_respected(evidence: Evidence) -> Iterator[str]:
    for job, kind in JOBS.items():
        started = sum(run.is_clock_slot and bool(run.call) for run in evidence.by_job[job])
        if started > kind.trigger_settings.get("max_runs", started):
            yield f"{job} ran {started} times"
