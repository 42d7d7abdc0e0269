"""What an address names, among what the caller may see."""

from typing import Any

from jobs.exceptions import Invalid, NotFound, Problem, suggestion
from jobs.models import Job, Role, Run
from jobs.operations.access import Actor


def job_named(actor: Actor, group: str, name: str) -> Job:
    actor.require(Role.VIEWER, [group])
    members = Job.objects.filter(group=group)
    if job := members.filter(name=name).first():
        return job
    hint = suggestion(name[:200], members.values_list("name", flat=True)[:200])
    raise NotFound(f"there is no job {group}/{name}{hint}")


def run_numbered(actor: Actor, number: int) -> Run:
    runs = actor.visible(Run.objects.defer("output").select_related("job"), "job__group")
    if run := runs.filter(pk=number).first():
        return run
    raise NotFound(f"there is no run {number}")


def named_by_address(body: dict[str, Any], **address: str) -> dict[str, Any]:
    """A body may leave out what its address says, and may not contradict it."""
    for key, value in address.items():
        if body.get(key, value) != value or value != value.strip():
            raise Invalid([Problem((key,), f"is not the one in the address, {value!r}")])
    return body | address
