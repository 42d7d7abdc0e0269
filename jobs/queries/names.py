"""The names that people type: completing one, and warning of one that nothing has.

A name that nothing has is no error, since a node may start later and a group may get its first job.
Every answer is made only from what the actor may view, so none tells whether anything else exists.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from django.contrib.auth.models import User
from django.db.models.functions import Length

from jobs.exceptions import Forbidden, NotFound, suggestion
from jobs.models import AuditEntry, Calendar, Job, Pool, Role, Secret, Token
from jobs.operations.access import EVERY_GROUP, Actor
from jobs.queries import audit
from jobs.queries.apps import visible_apps
from jobs.queries.connections import visible_connections
from jobs.queries.jobs import find_job, named_like
from jobs.queries.words import parts_of
from jobs.schedules.instants import usual_zones
from jobs.specs.names import CARRIER

MOST_OFFERED = 20
MOST_HINTS = 10  # Each one compares the name with all that there are.
RECENT_ENTRIES = 10_000
JOBS = "jobs"  # There may be too many to hold, so unlike the KINDS they are searched in SQL.
# The keys of a job, an alert, a token and a user that hold names which nothing else checks.
KIND_OF_KEY = {"group": "groups", "groups": "groups", "nodes": "nodes", "labels": "labels"}


class Kind(NamedTuple):
    visible_to: Callable[[Actor], Iterable[str]]
    unknown: str = ""  # The warning, with {} for the name. With none, any name may be right.
    advice: str = ""  # Added to it if no name is near.


def _groups(actor: Actor) -> Iterator[str]:
    """Those with a job or a task, and those that the actor was given a role for by name."""
    for jobs in (Job.objects.all(), Job.with_deleted.filter(name=CARRIER)):
        yield from actor.visible(jobs).order_by().values_list("group", flat=True).distinct()
    yield from (group for _, group in actor.grants if group != EVERY_GROUP)


def _users(actor: Actor) -> Iterator[str]:
    """As the audit trail calls them. Only an admin learns of those who have done nothing."""
    newest = AuditEntry.objects.values_list("pk", flat=True).first() or 0
    recent = AuditEntry.objects.filter(audit.visible_to(actor), pk__gt=newest - RECENT_ENTRIES)
    yield from recent.order_by().values_list("actor", flat=True).distinct()
    if actor.may(Role.ADMIN):
        yield from User.objects.values_list("username", flat=True)
        yield from (f"token {name}" for name in Token.objects.values_list("name", flat=True))


def _secrets(actor: Actor) -> Iterable[str]:
    return Secret.listed().values_list("name", flat=True) if actor.may(Role.ADMIN) else ()


# The cluster app adds "nodes" and "labels".
KINDS = {
    "groups": Kind(_groups, "no job is in the group {} yet"),
    "users": Kind(_users),
    "pools": Kind(lambda _: Pool.objects.values_list("name", flat=True), "there is no pool {}"),
    "calendars": Kind(
        lambda _: Calendar.objects.values_list("name", flat=True), "there is no calendar {}"
    ),
    "connections": Kind(
        lambda actor: visible_connections(actor).values_list("name", flat=True),
        "there is no connection {}",
    ),
    "apps": Kind(lambda actor: visible_apps(actor).values_list("name", flat=True)),
    "secrets": Kind(_secrets),
    "zones": Kind(lambda _: usual_zones()),
}


def every_kind() -> list[str]:
    return sorted([JOBS, *KINDS])


class Names:
    """What one actor may name. Each kind is read once, so make a new one after a change."""

    def __init__(self, actor: Actor) -> None:
        self.actor = actor
        self._known: dict[str, set[str]] = {}
        self._warnings: dict[tuple[str, str], str] = {}

    def every(self, kind: str) -> set[str]:
        if kind not in KINDS:
            raise NotFound(f"the kinds of name are {', '.join(every_kind())}")
        if kind not in self._known:
            self._known[kind] = set(KINDS[kind].visible_to(self.actor))
        return self._known[kind]

    def like(self, kind: str, typed: str, most: int = MOST_OFFERED) -> list[str]:
        """Those that have each word of what was typed, the closest first."""
        typed = typed.strip()
        if kind == JOBS:
            jobs = self.actor.visible(Job.objects.filter(named_like(typed)))
            jobs = jobs.order_by(Length("name"), "group", "name") if typed else jobs
            return list(map("/".join, jobs.values_list("group", "name")[:most]))
        typed = typed.casefold()
        words, folded = parts_of(typed), ((name.casefold(), name) for name in self.every(kind))
        found = sorted(
            (not text.startswith(typed), text, name)
            for text, name in folded
            if all(word in text for word in words)
        )
        return [name for *_, name in found[:most]]

    def warning(self, kind: str, name: str) -> str:
        """Empty if there is nothing to warn of."""
        if (kind, name) not in self._warnings:
            warning = self._about_job(name) if kind == JOBS else self._about(kind, name)
            if not warning:
                return ""
            self._warnings[kind, name] = warning
        return self._warnings[kind, name]

    def warnings(self, definition: Mapping[str, Any]) -> list[str]:
        """About a job, an alert, a token or a user, as a job file or the API would write it."""
        found = (self.warning(kind, name) for kind, name in _names_in(definition))
        return list(dict.fromkeys(filter(None, found)))

    def _about(self, kind: str, name: str) -> str:
        known = self.every(kind)
        _, unknown, advice = KINDS[kind]
        if name in known or not unknown:
            return ""
        if kind == "groups" and not self.actor.may(Role.VIEWER, name):
            unknown = "you have no role for the group {}"
        if "," in name:
            hint = "; a comma does not separate names here, so give each by itself"
        else:
            hint = suggestion(name, known) if len(self._warnings) < MOST_HINTS else ""
        return unknown.format(repr(name)) + (hint or advice)

    def _about_job(self, name: str) -> str:
        # Which group a bare name is in depends on the rest of the form.
        if "/" not in name and self.actor.visible(Job.objects.filter(name=name)).exists():
            return ""
        try:
            find_job(self.actor, name)
        except (Forbidden, NotFound) as refusal:
            return str(refusal)
        return ""


def _names_in(definition: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for key, kind in KIND_OF_KEY.items():
        if value := definition.get(key):
            yield from ((kind, name) for name in ([value] if isinstance(value, str) else value))
    for part in (*definition.get("grants", ()), *definition.get("steps", ())):
        yield from _names_in(part)
