"""Make the stored pools, calendars and jobs match a file: all of it, or nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from django.db import transaction

from jobs.engine.sql import database_now
from jobs.jobfile import alerts, pauses
from jobs.jobfile.reading import JobFile
from jobs.jobfile.writing import difference
from jobs.models import Calendar, Job, Pool
from jobs.operations.access import Actor
from jobs.operations.apps import save_apps
from jobs.operations.calendars import save_calendars
from jobs.operations.connections import save_connections
from jobs.operations.pools import save_pools
from jobs.operations.reschedule import editing
from jobs.operations.saving import delete_jobs, save_jobs, verb_for
from jobs.queries.calendars import holiday_warnings, holiday_warnings_of_jobs
from jobs.queries.names import Names
from jobs.specs.wording import each_once


@dataclass
class Outcome:
    """What applying did to one pool, calendar or job."""

    kind: str
    name: str
    before: dict[str, Any] | None
    after: dict[str, Any] | None
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def verb(self) -> str:
        return verb_for(self.before, self.after)

    def difference(self) -> list[str]:
        return difference(self.before, self.after)


@editing()
def apply_file(
    actor: Actor, file: JobFile, *, dry_run: bool = False, prune: bool = False
) -> list[Outcome]:
    """A dry run does it all and rolls back, so it is refused exactly when a real one is."""
    outcomes = [*_pools(actor, file), *_calendars(actor, file)]
    with file.source.section("connections"):
        saved = save_connections(actor, file.connections)
    outcomes += [Outcome("connection", *each) for each in saved]
    with file.source.section("apps"):
        outcomes += [Outcome("app", *each) for each in save_apps(actor, file.apps)]
    pauses.adopt(file.jobs)
    with file.source.section("jobs"):
        changes = save_jobs(actor, file.jobs)
    outcomes += [Outcome(*change) for change in alerts.apply(actor, file, prune)]
    # After the save, which may have removed a kept job's `after` trigger on a pruned job.
    if prune:
        kept = {change.job.pk for change in changes}
        members = Job.objects.filter(group__in=file.groups).only("pk")
        changes += delete_jobs(actor, [job for job in members if job.pk not in kept])
    warnings = holiday_warnings_of_jobs({change.job.pk for change in changes})
    outcomes += [
        Outcome("job", str(c.job), c.before, c.after, warnings.get(c.job.pk, [])) for c in changes
    ]
    names = Names(actor)
    for outcome in outcomes:
        outcome.warnings = [*outcome.warnings, *names.warnings(outcome.after or {})]
    if dry_run:
        transaction.set_rollback(True)
    return outcomes


def warnings_of(outcomes: Sequence[Outcome]) -> list[str]:
    return each_once((f"{each.kind} {each.name}", each.warnings) for each in outcomes)


def _pools(actor: Actor, file: JobFile) -> list[Outcome]:
    before = {pool.name: pool.spec.written() for pool in Pool.objects.all()}
    save_pools(actor, file.pools)
    return [
        Outcome("pool", name, before.get(name), pool.written()) for name, pool in file.pools.items()
    ]


def _calendars(actor: Actor, file: JobFile) -> list[Outcome]:
    before = dict(Calendar.objects.values_list("name", "definition"))
    with file.source.section("calendars"):
        save_calendars(actor, file.calendars)
    warnings = holiday_warnings(database_now()) if file.calendars else {}
    return [
        Outcome("calendar", c.name, before.get(c.name), c.written(), warnings.get(c.name, []))
        for c in file.calendars
    ]
