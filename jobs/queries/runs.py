"""Looking up a run, and what became of failed ones. `history` searches runs."""

from collections.abc import Iterable

from jobs.exceptions import NotFound
from jobs.models import Run
from jobs.models.run import FAILURES
from jobs.operations.access import Actor


def find_run(actor: Actor, number: int) -> Run:
    """A run in a group that the actor can't view is not found."""
    runs = actor.visible(Run.objects.select_related("job"), "job__group")
    if run := runs.filter(pk=number).first():
        return run
    raise NotFound(f"there is no run {number}")


def later_attempts(runs: Iterable[Run]) -> dict[int, Run]:
    """By the id of each failed run that was not its slot's last attempt, that last one."""
    failed = [run for run in runs if run.state in FAILURES]
    retries = Run.objects.filter(slot__in={run.slot for run in failed}, attempt__gt=1)
    last = {run.slot: run for run in retries.defer("output").order_by("attempt")}
    return {r.pk: last[r.slot] for r in failed if r.slot in last and last[r.slot].pk != r.pk}
