"""Create, change and delete connections, and check the jobs and tasks that name one."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db.models import QuerySet

from jobs.actions.placeholders import names_in
from jobs.engine import reservations
from jobs.engine.routing import copy_routing
from jobs.engine.sql import News, announce, execute
from jobs.exceptions import Conflict, Invalid, Place, Problem, suggestion
from jobs.models import Connection, Job, Pool, Role, Run, Secret, State
from jobs.operations.access import Actor, audit
from jobs.operations.reschedule import editing, lock_jobs, lock_triggers, own_runs
from jobs.operations.secrets import names_of_secrets
from jobs.queries.connections import (
    MESSAGES,
    jobs_using,
    may_use,
    visible_connections,
    waiting_tasks_using,
)
from jobs.queries.workflows import workflows_under_way
from jobs.specs.connection import ConnectionSpec
from jobs.specs.credentials import hidden
from jobs.specs.job import JobSpec
from jobs.specs.names import defined_twice
from jobs.specs.work import Actions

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
    if problems := list(_problems(actor, specs)):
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


def _problems(actor: Actor, specs: Sequence[ConnectionSpec]) -> Iterator[Problem]:
    secrets = set(Secret.listed().values_list("name", flat=True)) if specs else set()
    pools = set(Pool.objects.values_list("name", flat=True))
    yield from defined_twice(spec.name for spec in specs)
    for index, spec in enumerate(specs):
        if spec.pool and spec.pool not in pools:
            hint = suggestion(spec.pool, pools)
            yield Problem((index, "pool"), f"there is no pool {spec.pool!r}{hint}")
        if spec.pool and (
            job := jobs_using([spec.name]).filter(lane="workflow", pool=spec.pool).first()
        ):
            yield Problem((index, "pool"), f"{job} holds a place in it while its steps call")
        for place, text in spec.templates():
            for name in set(names_in(text, "secrets")) - secrets:
                hint = suggestion(name, names_of_secrets(actor))
                yield Problem((index, *place), f"there is no secret {name!r}{hint}")


def _lock_runs_through(names: list[str]) -> QuerySet[Run]:
    """As an edit of their jobs would, so that none is made or started in the old pool meanwhile."""
    if not names:
        return Run.objects.none()
    carriers = Job.with_deleted.filter(carrier=True).values_list("pk", flat=True)
    jobs = lock_jobs([*jobs_using(names).values_list("pk", flat=True), *carriers], to_change=True)
    lock_triggers(jobs)
    reservations.revoke(runs := own_runs(jobs))
    return runs


@editing()
def delete_connections(actor: Actor, connections: Sequence[Connection]) -> None:
    actor.require(Role.ADMIN)
    doomed = Connection.objects.filter(pk__in=[connection.pk for connection in connections])
    for connection in doomed.select_for_update():  # Waits for tasks that are being made with them.
        name = connection.name
        if job := jobs_using([name]).first():
            raise Conflict(f"{job} uses the connection {name}")
        for run, spec in workflows_under_way():
            if name in spec.connections:
                raise Conflict(f"run {run} is still going, and uses the connection {name}")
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
    named = [(use, place, name) for use in uses for place, name in connections_of(use[1])]
    execute(SHARE_CONNECTIONS, list({name for *_, name in named}))
    known = {each.name: each for each in visible_connections(actor)} if named else {}
    problems = []
    for (index, spec, group, pool), place, name in named:
        at = (index, *place, "connection")
        if not (connection := known.get(name)):
            problems.append(
                Problem(at, f"there is no connection {name!r}{suggestion(name, known)}")
            )
        elif not may_use(actor, connection, group):
            who = "messages for the group" if actor.interface == MESSAGES else "editors of"
            problems.append(Problem(at, f"{who} {group} may not use {name}: ask an admin"))
        else:
            for inside, message in clashes_of_pools(spec, pool, place, connection.definition):
                problems.append(Problem((index, *inside), message))
    if problems:
        raise Invalid(problems)


def connections_of(spec: Actions) -> list[tuple[Place, str]]:
    return [(place, name) for place, action in spec.actions if (name := action.connection_name)]


def clashes_of_pools(
    spec: Actions, pool: str | None, place: Place, connection: Written
) -> Iterator[Problem]:
    """A workflow's own pool must differ from its calls', or it could wait for its own place."""
    if not (own := connection.get("pool")):
        return
    is_workflow = isinstance(spec, JobSpec) and spec.is_workflow
    message = f"calls through {connection['name']} use the pool {own}: leave it out"
    if pool and (pool == own) == is_workflow:
        yield Problem(("pool",), message)
    if (
        isinstance(spec, JobSpec)
        and spec.steps
        and spec.steps[int(place[1])].pool not in (None, own)
    ):
        yield Problem((*place[:2], "pool"), message)
