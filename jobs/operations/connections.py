"""Create, change and delete connections, and check the jobs and tasks that name one."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db.models import QuerySet

from jobs.actions.placeholders import names_in
from jobs.engine import reservations
from jobs.engine.routing import copy_routing
from jobs.engine.sql import News, announce, execute
from jobs.exceptions import Conflict, Invalid, Problem, suggestion
from jobs.models import Connection, Job, Pool, Role, Run, Secret, State
from jobs.operations.access import Actor, audit
from jobs.operations.reschedule import editing, lock_jobs, lock_triggers
from jobs.queries.connections import (
    MESSAGES,
    jobs_using,
    may_use,
    visible_connections,
    waiting_tasks_using,
)
from jobs.specs.connection import ConnectionSpec
from jobs.specs.credentials import hidden
from jobs.specs.job import Actions

Written = dict[str, Any]

SHARE_CONNECTIONS = """
SELECT id FROM jobs_connection WHERE name = ANY(ARRAY(SELECT json_array_elements_text(%s)))
FOR KEY SHARE
"""


@editing()
def save_connections(
    actor: Actor, specs: Sequence[ConnectionSpec]
) -> list[tuple[str, Written | None, Written]]:
    """Create or replace each. Gives its name, and its definition before and after.

    Each problem's place starts with the connection's position.
    """
    stored = dict(Connection.objects.values_list("name", "definition"))
    saved = [(spec.name, stored.get(spec.name), spec.definition) for spec in specs]
    if changed := [(name, before, after) for name, before, after in saved if before != after]:
        actor.require(Role.ADMIN)
    if problems := list(_problems(specs)):
        raise Invalid(problems)
    moved = [name for name, old, new in changed if old and old.get("pool") != new.get("pool")]
    runs = _lock_runs_through(moved)
    for name, _, after in changed:
        Connection.objects.update_or_create(name=name, defaults={"definition": after})
    copy_routing(runs.filter(state=State.WAITING))
    announce(News.RUNS)
    # With typed credentials hidden: more people read the audit trail than may see those.
    audit(
        actor.did("saved", f"the connection {name}", before=hidden(old), after=hidden(new))
        for name, old, new in changed
    )
    return saved


def _problems(specs: Sequence[ConnectionSpec]) -> Iterator[Problem]:
    secrets = set(Secret.listed().values_list("name", flat=True)) if specs else set()
    pools, first = set(Pool.objects.values_list("name", flat=True)), dict[str, int]()
    for index, spec in enumerate(specs):
        if first.setdefault(spec.name, index) != index:
            yield Problem((index, "name"), f"{spec.name} is defined twice")
        if spec.pool and spec.pool not in pools:
            hint = suggestion(spec.pool, pools)
            yield Problem((index, "pool"), f"there is no pool {spec.pool!r}{hint}")
        for place, text in spec.templates():
            for name in set(names_in(text, "secrets")) - secrets:
                hint = suggestion(name, secrets)
                yield Problem((index, *place), f"there is no secret {name!r}{hint}")


def _lock_runs_through(names: list[str]) -> QuerySet[Run]:
    """As an edit of their jobs would, so that none is made or started in the old pool meanwhile."""
    if not names:
        return Run.objects.none()
    carriers = Job.with_deleted.filter(carrier=True).values_list("pk", flat=True)
    jobs = lock_jobs([*jobs_using(names).values_list("pk", flat=True), *carriers], to_change=True)
    lock_triggers(jobs)
    reservations.revoke(runs := Run.objects.filter(job__in=jobs))
    return runs


@editing()
def delete_connections(actor: Actor, connections: Sequence[Connection]) -> None:
    actor.require(Role.ADMIN)
    doomed = Connection.objects.filter(pk__in=[connection.pk for connection in connections])
    for connection in doomed.select_for_update():  # Waits for tasks that are being made with them.
        name = connection.name
        if job := jobs_using([name]).first():
            raise Conflict(f"{job} uses the connection {name}")
        if task := waiting_tasks_using([name]).first():
            raise Conflict(f"the task {task.title} uses the connection {name}")
        audit(
            [actor.did("deleted", f"the connection {name}", before=hidden(connection.definition))]
        )
    doomed.delete()


def check_connections(actor: Actor, uses: Sequence[tuple[int, Actions, str, str | None]]) -> None:
    """Each use is a position, a job or task, its group and its pool.

    The connections are then kept from deletion until the commit.
    """
    named = [(*use, name) for use in uses if (name := use[1].action.connection_name)]
    execute(SHARE_CONNECTIONS, list({name for *_, name in named}))
    if problems := list(_misuses(actor, named)) if named else []:
        raise Invalid(problems)


def _misuses(
    actor: Actor, uses: Sequence[tuple[int, Actions, str, str | None, str]]
) -> Iterator[Problem]:
    known = {connection.name: connection for connection in visible_connections(actor)}
    for index, spec, group, pool, name in uses:
        place = (index, spec.kind, "connection")
        if not (connection := known.get(name)):
            yield Problem(place, f"there is no connection {name!r}{suggestion(name, known)}")
        elif not may_use(actor, connection, group):
            users = f"messages for the group {group}" if actor.interface == MESSAGES else None
            yield Problem(
                place, f"{users or f'editors of {group}'} may not use {name}: ask an admin"
            )
        elif pool and (own := connection.definition.get("pool")) not in (None, pool):
            yield Problem((index, "pool"), f"calls through {name} use the pool {own}: leave it out")
