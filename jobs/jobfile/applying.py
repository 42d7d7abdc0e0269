"""Make the stored pools, calendars and jobs match some files: all of it, or nothing."""

from django.db import transaction

from jobs.engine.sql import database_now, update_each
from jobs.exceptions import Forbidden
from jobs.jobfile import alerts, pauses, planning
from jobs.jobfile.inputs import NAMELESS
from jobs.jobfile.outcomes import Outcome
from jobs.jobfile.reading import JobFile
from jobs.models import Calendar, Job, Pool, Role
from jobs.operations.access import Actor
from jobs.operations.apps import save_apps
from jobs.operations.calendars import save_calendars
from jobs.operations.connections import save_connections
from jobs.operations.pools import save_pools
from jobs.operations.reschedule import editing
from jobs.operations.saving import Change, delete_jobs, save_jobs
from jobs.queries.calendars import holiday_warnings, holiday_warnings_of_jobs
from jobs.queries.names import Names

LEFT_BEHIND = "the group {} keeps its job of this name, as only the files' groups are pruned"


def apply_file(
    actor: Actor, file: JobFile, *, dry_run: bool = False, prune: bool = False, is_kept: bool = True
) -> list[Outcome]:
    """A dry run does it all and rolls back, so it is refused exactly when a real one is.

    `is_kept` says that someone has the files and may apply them again, so the jobs note theirs.
    """
    require_may_apply(actor, dry_run)
    saver = planning.as_admin(actor) if actor.only_plans else actor
    files = _files_of_jobs(file) if is_kept else {}
    with editing():
        outcomes = _save(saver, file, files, prune)
        names = Names(actor)
        for outcome in outcomes:
            outcome.warnings = [*outcome.warnings, *names.warnings(outcome.after or {})]
        if dry_run:
            transaction.set_rollback(True)
        elif is_kept:
            _note_files(file, files)
    return planning.masked(outcomes, file) if actor.only_plans else outcomes


def require_may_apply(actor: Actor, dry_run: bool) -> None:
    """What can be asked before the files are read."""
    if not actor.only_plans:
        actor.require_somewhere(Role.EDITOR)
    elif not dry_run:
        raise Forbidden("this token is a planner: it may make a dry run, and change nothing")


def _save(actor: Actor, file: JobFile, files: dict[str, str], prune: bool) -> list[Outcome]:
    outcomes = [*_pools(actor, file), *_calendars(actor, file)]
    with file.section("connections"):
        saved = save_connections(actor, file.connections)
    outcomes += [Outcome("connection", *each) for each in saved]
    with file.section("apps"):
        outcomes += [Outcome("app", *each) for each in save_apps(actor, file.apps)]
    pauses.adopt(file.jobs)
    with file.section("jobs"):
        changes = save_jobs(actor, file.jobs, files)
    actor.require(Role.EDITOR, file.emptied_groups)
    pruned_rules = alerts.prune(actor, file) if prune else []
    # After the save, which may have removed a kept job's `after` trigger on a pruned job. Before
    # the alerts, so that one for a pruned job is refused now, and not by the next apply.
    if prune:
        kept = {change.job.pk for change in changes}
        members = Job.objects.filter(group__in=file.groups).only("pk")
        changes += delete_jobs(actor, [job for job in members if job.pk not in kept])
    outcomes += [*alerts.apply(actor, file), *pruned_rules]
    of_holidays = holiday_warnings_of_jobs({change.job.pk for change in changes})
    left_behind = _left_behind(actor, file, changes) if prune else {}
    for change in changes:
        job = change.job
        warnings = [*of_holidays.get(job.pk, ()), *left_behind.get(job.pk, ())]
        outcomes.append(Outcome("job", str(job), change.before, change.after, warnings))
    return outcomes


def _left_behind(actor: Actor, file: JobFile, changes: list[Change]) -> dict[int, list[str]]:
    """Warnings by a new job's id. If it is the last to move out of a group, it now runs twice."""
    created = [change.job for change in changes if change.before is None]
    namesakes = Job.objects.filter(name__in={job.name for job in created}, file__isnull=False)
    elsewhere = actor.visible(namesakes).exclude(group__in=file.groups)
    group_of = dict(elsewhere.values_list("name", "group"))
    return {
        job.pk: [LEFT_BEHIND.format(group_of[job.name])] for job in created if job.name in group_of
    }


def _files_of_jobs(file: JobFile) -> dict[str, str]:
    """`Job.file` for each, by its name."""
    return {
        spec.key: "" if source.name in NAMELESS else source.name
        for spec, (source, _) in zip(file.jobs, file.origins["jobs"], strict=True)
    }


def _note_files(file: JobFile, wanted: dict[str, str]) -> None:
    """Each job notes its file, changed or not. One that its file no longer has forgets it."""
    applied = {source.name for source in file.sources}
    members = Job.objects.filter(group__in=file.groups).values_list("pk", "group", "name", "file")
    changed = [
        Job(pk=pk, file=new)
        for pk, group, name, old in members
        if (new := wanted.get(f"{group}/{name}", None if old in applied else old)) != old
    ]
    in_order = Job.objects.filter(pk__in=[job.pk for job in changed]).order_by("pk")
    list(in_order.select_for_update(no_key=True).values_list("pk"))  # As all locks of jobs go.
    update_each(changed, "file")


def _pools(actor: Actor, file: JobFile) -> list[Outcome]:
    before = {pool.name: pool.spec.written() for pool in Pool.objects.all()}
    save_pools(actor, file.pools)
    return [
        Outcome("pool", name, before.get(name), pool.written()) for name, pool in file.pools.items()
    ]


def _calendars(actor: Actor, file: JobFile) -> list[Outcome]:
    before = dict(Calendar.objects.values_list("name", "definition"))
    with file.section("calendars"):
        save_calendars(actor, file.calendars)
    warnings = holiday_warnings(database_now()) if file.calendars else {}
    return [
        Outcome("calendar", c.name, before.get(c.name), c.written(), warnings.get(c.name, []))
        for c in file.calendars
    ]
