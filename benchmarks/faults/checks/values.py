"""The values that go from step to step, to a job's next run, and to its followers."""

from collections.abc import Iterator

from benchmarks.faults.api import seconds
from benchmarks.faults.evidence import Evidence, Run
from benchmarks.faults.flows import Flow, flows_in


def _got(run: Run) -> dict:
    return (run.call.body or {}).get("got", {})


def outputs_arrive_whole(evidence: Evidence) -> Iterator[str]:
    for flow in flows_in(evidence):
        for child in flow.called:
            wanted = flow.steps[child.step].get("http", {}).get("json", {}).get("got", {})
            for name, placeholder in wanted.items():
                if "last." in placeholder:
                    continue
                given = child.item if name == "item" else flow.value_of(placeholder)
                if (got := _got(child).get(name)) != given:
                    yield f"for {name} it got {got!r:.100}, and not {given!r:.100}: {child}"


def followers_get_their_leaders_values(evidence: Evidence) -> Iterator[str]:
    for run in (run for run in evidence.runs if run.cause == "follower" and run.call):
        leader = evidence.by_id.get(int(run.origin.removeprefix("run ") or 0))
        if not (leader and _got(run)):
            continue
        giver = Flow(evidence, leader).latest("left")
        given = {name: giver.call.body[name] for name in _got(run)}
        if _got(run) != given or abs(run.call.scheduled_for - leader.scheduled_for) > 0.001:
            yield f"after {leader}, it got {_got(run)!r:.100}: {run}"


def watermarks_never_go_back(evidence: Evidence) -> Iterator[str]:
    """A run reads the latest time among the successes before it. A retry reads the same again."""
    for runs in evidence.by_job.values():
        mark, read = 0.0, {}
        opened = (run for run in runs if run.was_opened)
        for run in sorted(opened, key=lambda run: run.started_at):
            slot = run.scheduled_for, run.task
            is_retry = run.cause == "manual" and run.attempt > 1
            # A retry of one that never opened has what that may have read.
            read[slot, run.attempt] = read.get((slot, run.attempt - 1)) if is_retry else mark
            for child in (c for c in run.children if c.call and "cursor" in _got(c)):
                got = seconds(text) if (text := _got(child)["cursor"]) else 0
                if (due := read[slot, run.attempt]) is not None and abs(got - due) > 0.001:
                    yield f"it read {got:.3f}, and not {due:.3f}: {child}"
            if run.state == "succeeded":
                so_far = (other for other in evidence.attempts(run) if other.attempt <= run.attempt)
                if not any(other.cause == "backfill" for other in so_far):
                    mark = max(mark, run.scheduled_for)
