"""What the Django project enqueued runs if its transaction committed, and only then."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from benchmarks.faults.checks.once import MOST_RECOVERIES
from benchmarks.faults.evidence import Evidence, Run
from benchmarks.faults.project import QUEUES

NODE_FAULTS = ("harmed", "cut off", "frozen", "stopping with a full disk")


def _runs_by_task(evidence: Evidence) -> defaultdict[str, list[Run]]:
    runs = defaultdict(list)
    for run in (run for run in evidence.runs if run.is_the_projects):
        runs[run.task].append(run)
    return runs


def rolled_back_tasks_never_run(evidence: Evidence) -> Iterator[str]:
    orders, runs = evidence.orders, _runs_by_task(evidence)
    for key in sorted({*orders.tasks, *runs} - orders.committed):
        yield f"Tickwell has the task {key}, which was never committed: {[*map(str, runs[key])]}"


def committed_tasks_arrive_once(evidence: Evidence) -> Iterator[str]:
    orders, runs = evidence.orders, _runs_by_task(evidence)
    for key in sorted(orders.committed):
        firsts = sum(run.attempt == 1 for run in runs[key])
        if (orders.tasks[key], firsts) != (1, 1):
            yield f"the order {key} has {orders.tasks[key]} tasks and {firsts} first attempts"
    yield from (f"the task {key} is still in the outbox" for key in orders.unsent)


def attempts_enter_their_function_once(evidence: Evidence) -> Iterator[str]:
    entries = Counter(
        (run.task, call.attempt)
        for call in evidence.calls
        if (run := evidence.by_id.get(call.run_id)) and run.is_the_projects
    )
    for (key, attempt), count in entries.items():
        if count > 1:
            yield f"attempt {attempt} of the task {key} was entered {count} times"


def tasks_write_once(evidence: Evidence) -> Iterator[str]:
    orders, runs = evidence.orders, _runs_by_task(evidence)
    for key in sorted(orders.committed):
        least = 0 if _may_be_unwritten(orders.queues[key], runs[key]) else 1
        if not least <= orders.writes[key] <= 1:
            yield f"the task {key} wrote {orders.writes[key]} times: {[*map(str, runs[key])]}"


def _may_be_unwritten(queue: str, runs: list[Run]) -> bool:
    """With `atomic` and `retries`, never. Other checks ask why an attempt failed or was lost."""
    states = Counter(run.state for run in runs)
    if states["succeeded"] or QUEUES[queue].get("retries"):
        return False
    recoveries = MOST_RECOVERIES if QUEUES[queue].get("atomic") else 0
    return bool(states["failed"]) or states["lost"] > recoveries


def tasks_are_lost_only_with_their_node(evidence: Evidence) -> Iterator[str]:
    for run in evidence.runs:
        if run.is_the_projects and run.state == "lost" and not _had_a_fault(evidence, run):
            yield str(run)


def _had_a_fault(evidence: Evidence, run: Run) -> bool:
    """Of its node, while it ran. On a busy machine, a lease may also run out with no fault."""
    span = evidence.taken_after(run), run.finished_at
    if run.reason == "its worker died":
        return bool(evidence.log.within(("harmed", run.node), *span))
    faults = [("down", "database"), *((fault, run.node) for fault in NODE_FAULTS)]
    # A lost run ends with its node's lease, and the node is declared dead after that.
    has_expired = evidence.was_declared_dead(run, run.finished_at + 3 * evidence.lease)
    return has_expired or any(evidence.log.within(fault, *span) for fault in faults)
