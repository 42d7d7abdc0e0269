"""What a job's definition can't check by itself: that all it names exists, with no cycle."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter

from jobs.exceptions import Invalid, Place, Problem, suggestion
from jobs.models import Calendar, Job, Pool, Role, Secret, Trigger
from jobs.operations.access import OUT_OF_SIGHT, Actor
from jobs.operations.secrets import names_of_secrets
from jobs.schedules import AfterTrigger, ClockTrigger
from jobs.specs.job import JobSpec
from jobs.specs.names import CARRIER, defined_twice, split_job


def check_references(actor: Actor, specs: Sequence[JobSpec]) -> None:
    """Each problem's place starts with the job's position in `specs`."""
    if problems := [*names_in_use(specs), *_unknown_names(actor, specs)] or [*_cycle(actor, specs)]:
        raise Invalid(problems)


def names_in_use(specs: Sequence[JobSpec]) -> Iterator[Problem]:
    yield from defined_twice(spec.key for spec in specs)
    for index, spec in enumerate(specs):
        if spec.name == CARRIER:
            yield Problem((index, "name"), "is the name under which the group's tasks run")


def named_by(specs: Sequence[JobSpec]) -> Iterator[tuple[str, str, Place]]:
    """The kind, name and place of each secret, pool, calendar and job that they refer to."""
    for index, spec in enumerate(specs):
        for place, (source, path) in spec.references():
            if source == "secrets":
                yield "secret", path[0], (index, *place)
        for place, name in spec.pools:
            yield "pool", name, (index, *place)
        for position, trigger in enumerate(spec.triggers):
            if isinstance(trigger, ClockTrigger) and trigger.calendar:
                yield "calendar", trigger.calendar, (index, "triggers", position, "calendar")
            for name in trigger.secrets:
                yield "secret", name, (index, "triggers", position, trigger.kind, "secret")
            if isinstance(trigger, AfterTrigger):
                yield "job", trigger.after, (index, "triggers", position, "after")


def _followable(actor: Actor, specs: Sequence[JobSpec]) -> Iterator[str]:
    """The jobs that an `after` trigger may name.

    Those are the ones that the actor can view, and any that the specs' groups follow already.
    """
    followed = Job.objects.filter(followers__job__group__in={spec.group for spec in specs})
    for jobs in (actor.visible(Job.objects.all()), followed):
        yield from map("/".join, jobs.values_list("group", "name"))


def _unknown_names(actor: Actor, specs: Sequence[JobSpec]) -> Iterator[Problem]:
    if not (named := list(named_by(specs))):
        return
    known = {
        "secret": set(Secret.objects.values_list("name", flat=True)),
        "pool": set(Pool.objects.values_list("name", flat=True)),
        "calendar": set(Calendar.objects.values_list("name", flat=True)),
        "job": {*_followable(actor, specs), *(spec.key for spec in specs)},
    }
    offered = known | {"secret": set(names_of_secrets(actor))}
    unknown = [(kind, name, place) for kind, name, place in named if name not in known[kind]]
    for count, (kind, name, place) in enumerate(unknown):
        # A suggestion reads every known name, so only the first few problems get one.
        hint = suggestion(name, offered[kind]) if count < 10 else ""
        yield Problem(place, f"there is no {kind} {name!r}{hint}")


def _cycle(actor: Actor, specs: Sequence[JobSpec]) -> Iterator[Problem]:
    def stored_links() -> Iterator[tuple[str, str]]:
        rows = Trigger.objects.exclude(follows=None).values_list(
            "job__group", "job__name", "follows__group", "follows__name"
        )
        yield from (("/".join(row[:2]), "/".join(row[2:])) for row in rows)

    def shown(key: str) -> str:
        return key if actor.may(Role.VIEWER, split_job(key)[0]) else OUT_OF_SIGHT

    return cycle_among(specs, stored_links(), shown)


def cycle_among(
    specs: Sequence[JobSpec],
    links: Iterable[tuple[str, str]] = (),
    shown: Callable[[str], str] = str,
) -> Iterator[Problem]:
    """`links` are the stored jobs, each with one that it follows."""
    places = {
        (specs[int(place[0])].key, parent): place
        for kind, parent, place in named_by(specs)
        if kind == "job"
    }
    if not places:
        return
    redefined = {spec.key for spec in specs}
    graph = TopologicalSorter[str]()
    for job, parent in [*places, *(link for link in links if link[0] not in redefined)]:
        graph.add(job, parent)
    try:
        graph.prepare()
    except CycleError as error:
        ring: list[str] = error.args[1]
        place = next(places[link] for link in zip(ring[1:], ring, strict=False) if link in places)
        path = " → ".join(map(shown, ring))
        yield Problem(place, f"these jobs would start each other for ever: {path}")
