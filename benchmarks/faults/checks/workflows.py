"""Which steps of a workflow start, when, how often, and with which values."""

from collections.abc import Iterator

from benchmarks.faults.checks.limits import HANG_UP_SECONDS, with_those_at_work
from benchmarks.faults.checks.once import MOST_RECOVERIES
from benchmarks.faults.evidence import Evidence, Run
from benchmarks.faults.flows import Flow, flows_in

FAILURES = ("failed", "timed_out", "lost")


def workflows_go_on_as_they_began(evidence: Evidence) -> Iterator[str]:
    for flow in (Flow(evidence, run) for run in evidence.runs):
        if flow.called and not flow.steps:
            yield f"it called {[child.call.path for child in flow.called]}: {flow.run}"


def steps_start_once(evidence: Evidence) -> Iterator[str]:
    """A join too, however many of its needs end together. It is tried again only as it asks."""
    for flow in flows_in(evidence):
        for tries in flow.tries:
            step, causes = flow.steps.get(tries[0].step, {}), [child.cause for child in tries]
            span = evidence.taken_after(flow.run), flow.called[0].call.at
            retries, recovers = (
                [step.get(name, each) or 0 for each in evidence.settings(flow.run.job, name, *span)]
                for name in ("retries", "recover")
            )
            is_asked_for = (
                causes.count("step") == 1
                and causes.count("retry") <= max(retries)
                and causes.count("recovery") <= MOST_RECOVERIES * max(recovers)
                and all(child.state in FAILURES for child in tries[:-1])
            )
            if not is_asked_for:
                yield f"it started as {causes}: {tries[-1]}"
            may_be_stopped = flow.run.state != "failed" or evidence.log["cancel", str(tries[-1].id)]
            has_failed = tries[-1].state in FAILURES and tries[-1].started_at
            if has_failed and not may_be_stopped and causes.count("retry") < min(retries):
                yield f"it had a retry left: {tries[-1]}"


def _may_outlast_its_end(evidence: Evidence, child: Run) -> bool:
    """Another node ended it, or the process that was to stop it had been killed."""
    harms = evidence.log.within(("harmed", child.node), child.started_at, child.finished_at)
    return child.state != "succeeded" and bool(harms or evidence.was_declared_dead(child))


def _ended_before(evidence: Evidence, earlier: Run, instant: float) -> bool:
    # Only of a call that it has answered does the target know the end exactly.
    is_exact = earlier.state == "succeeded" and earlier.call.body
    has_ended = earlier.call.ended <= instant + (0 if is_exact else HANG_UP_SECONDS)
    return has_ended or _may_outlast_its_end(evidence, earlier)


def steps_wait_for_their_needs(evidence: Evidence) -> Iterator[str]:
    for flow in flows_in(evidence):
        for child in flow.called:
            needed, when = flow.ancestors(child.step), flow.steps[child.step].get("when", "success")
            for other in (other for other in flow.called if other.step in needed):
                if not _ended_before(evidence, other, child.call.at):
                    yield f"{other.call.ended - child.call.at:.3f} s before {other} ended: {child}"
            usual = [name for name in needed if flow.steps[name].get("when") != "failure"]
            if when == "success" and not all(map(flow.has_succeeded, usual)):
                yield f"not all that it needs had succeeded: {child}"
            if when == "failure" and not flow.went_wrong_before(child.step):
                yield f"nothing had failed before {child}"


def workflows_run_their_steps(evidence: Evidence) -> Iterator[str]:
    """All for a success, each after those that it needs; and those that tidy up, in any case."""
    for flow in flows_in(evidence):
        run, cancels = flow.run, len(evidence.log["cancel", str(flow.run.id)])
        stops = cancels + (run.state == "timed_out" or "replace" in run.reason)
        for name, step in flow.steps.items():
            when, last = step.get("when"), flow.latest(name)
            if run.state == "succeeded" and when != "failure":
                if not flow.has_succeeded(name):
                    yield f"it succeeded without {name}: {run}"
                elif _is_outdated(flow, name):
                    yield f"it kept {name}, though a step before that ran again: {run}"
            is_owed = (when == "always" and stops < 2) or (
                when == "failure" and run.state == "failed" and flow.went_wrong_before(name)
            )
            if is_owed and run.finished_at and (not last or last.state == "skipped"):
                yield f"it left out {name}: {run}"


def _is_outdated(flow: Flow, name: str | None) -> bool:
    before = [child for each in flow.ancestors(name) for child in flow.results(each)]
    newest = max((child.id for child in before if child and child.call), default=0)
    return any(child.id < newest for child in flow.results(name))


def cancels_stop_workflows(evidence: Evidence) -> Iterator[str]:
    for flow in flows_in(evidence):
        if not (ends := [c.ended for c in evidence.log["cancel", str(flow.run.id)] if c.value]):
            continue
        if flow.run.state not in ("cancelled", "timed_out"):
            yield f"it was cancelled, and is now {flow.run}"
        for child in flow.called:
            is_new = child.cause == "step" and child.due_at > ends[0]
            if is_new and flow.steps[child.step].get("when") != "always":
                yield f"it was made after the cancel: {child}"


def items_keep_to_their_limits(evidence: Evidence) -> Iterator[str]:
    """`at_once`, and for `for_each: nodes` the node."""
    for flow in flows_in(evidence):
        for name, step in flow.steps.items():
            items = [child for child in flow.called if child.step == name]
            certain = [child for child in items if not _may_outlast_its_end(evidence, child)]
            for child, at_work in with_those_at_work(certain):
                if "at_once" in step and len(at_work) >= step["at_once"]:
                    yield f"beside runs {[other.id for other in at_work]}: {child}"
            if step.get("for_each") == "nodes":
                yield from (f"on another node: {c}" for c in items if c.node != c.item)


def kept_steps_are_not_repeated(evidence: Evidence) -> Iterator[str]:
    for flow in flows_in(evidence):
        for child in (tries[0] for tries in flow.tries if tries[0].state != "skipped"):
            if kept := _kept_for(flow, child):
                yield f"run {kept.id} had succeeded: {child}"
        for name in set(_starts(evidence, flow.run, surely=True)) & flow.steps.keys():
            if not any(child.step == name for child in flow.run.children):
                yield f"it was to start from {name}: {flow.run}"


def _starts(evidence: Evidence, run: Run, surely: bool = False) -> list[str | None]:
    """The steps that a retry was, or may have been, asked to start from."""
    requests = evidence.log.within(("retry from", run.job), run.due_at, run.due_at)
    return [each.value.step for each in requests if each.value.run == run.id or not surely]


def _kept_for(flow: Flow, child: Run) -> Run | None:
    """The success that a retry had to keep in this child's place."""
    evidence, kept, before = flow.evidence, None, None
    needed = flow.ancestors(child.step)
    for attempt in flow.attempts:
        repeats_all = before and before.state == "succeeded"
        if (
            attempt.cause != "manual"
            or (repeats_all and not _starts(evidence, attempt, surely=True))
            or not {child.step, *needed}.isdisjoint(_starts(evidence, attempt))
            or any(c.step in needed and c.state != "skipped" for c in attempt.children)
        ):
            kept = None
        if attempt is not flow.run:
            same = (c for c in attempt.children if (c.step, c.item) == (child.step, child.item))
            kept = next((c for c in same if c.state == "succeeded"), kept)
            # What a cancel skipped runs again, or is found not to be needed, and so all after it.
            if any(c.step in needed and "was stopped" in c.reason for c in attempt.children):
                kept = None
        before = attempt
    return kept
