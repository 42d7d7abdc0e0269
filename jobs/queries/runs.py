"""Looking up one run. `history` searches them."""

from jobs.exceptions import NotFound
from jobs.models import Run
from jobs.operations.access import Actor


def find_run(actor: Actor, number: int) -> Run:
    """A run in a group that the actor can't view is not found."""
    runs = actor.visible(Run.objects.select_related("job"), "job__group")
    if run := runs.filter(pk=number).first():
        return run
    raise NotFound(f"there is no run {number}")
