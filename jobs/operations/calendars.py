"""Create, change and delete calendars."""

from collections.abc import Iterator, Mapping, Sequence

from jobs.engine import replanning
from jobs.exceptions import Conflict, Invalid, Problem, suggestion
from jobs.models import Calendar, Role, Trigger
from jobs.operations.access import Actor, audit
from jobs.operations.reschedule import editing, restart
from jobs.schedules import CalendarSpec
from jobs.specs.names import defined_twice


@editing()
def save_calendars(actor: Actor, specs: Sequence[CalendarSpec]) -> list[str]:
    """Create or replace each, and return the names of those that changed.

    Each problem's place starts with the calendar's position in `specs`.
    """
    stored = {calendar.name: calendar.definition for calendar in Calendar.objects.all()}
    bases = {name: old.get("base") for name, old in stored.items()}
    bases |= {spec.name: spec.base for spec in specs}
    if problems := [*_unknown_bases(specs, bases), *calendar_problems(specs, bases)]:
        raise Invalid(problems)
    changed = {spec.name: new for spec in specs if (new := spec.written()) != stored.get(spec.name)}
    if not changed:
        return []
    actor.require(Role.EDITOR)
    affected = [name for name in stored if not changed.keys().isdisjoint(_chain(name, bases))]
    locked = Trigger.objects.select_for_update(no_key=True, of=("self",))
    triggers = list(locked.filter(calendar__name__in=affected))
    now = replanning.stop(triggers)
    for name, definition in changed.items():
        Calendar.objects.update_or_create(name=name, defaults={"definition": definition})
    restart(triggers, now)
    audit(
        actor.did("saved", f"the calendar {name}", before=stored.get(name), after=definition)
        for name, definition in changed.items()
    )
    return list(changed)


def _chain(name: str | None, bases: Mapping[str, str | None]) -> list[str]:
    chain = []
    while name and name not in chain:
        chain.append(name)
        name = bases.get(name)
    return chain


def _unknown_bases(
    specs: Sequence[CalendarSpec], bases: Mapping[str, str | None]
) -> Iterator[Problem]:
    for index, spec in enumerate(specs):
        if spec.base and spec.base not in bases:
            hint = suggestion(spec.base, bases)
            yield Problem((index, "base"), f"there is no calendar {spec.base!r}{hint}")


def calendar_problems(
    specs: Sequence[CalendarSpec], bases: Mapping[str, str | None]
) -> Iterator[Problem]:
    """`bases` has each known calendar, with the one that it builds on."""
    yield from defined_twice(spec.name for spec in specs)
    for index, spec in enumerate(specs):
        if spec.name in _chain(spec.base, bases):
            yield Problem((index, "base"), f"{spec.name} would build on itself")


@editing()
def delete_calendars(actor: Actor, calendars: Sequence[Calendar]) -> None:
    actor.require(Role.EDITOR)
    doomed = Calendar.objects.filter(pk__in=[calendar.pk for calendar in calendars])
    if trigger := Trigger.objects.filter(calendar__in=doomed).first():
        raise Conflict(f"{trigger.job} uses the calendar {trigger.calendar}")
    names = [calendar.name for calendar in calendars]
    if heir := Calendar.objects.filter(definition__base__in=names).exclude(name__in=names).first():
        raise Conflict(f"the calendar {heir} builds on {heir.definition['base']}")
    audit(actor.did("deleted", f"the calendar {old}", before=old.definition) for old in doomed)
    doomed.delete()
