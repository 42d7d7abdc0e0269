"""Create, change and delete jobs. What did not change is left exactly as it is."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

from django.db.models import JSONField
from django.db.models.expressions import RawSQL

from jobs.engine import replanning, reservations
from jobs.engine.routing import COLUMNS, copy_routing
from jobs.engine.sql import insert_each, update_each
from jobs.engine.tasks import JOB_DELETED, cancel_unplanned
from jobs.engine.watermarks import watermarks_in
from jobs.exceptions import Conflict, Invalid, Problem
from jobs.models import Calendar, Job, Role, State, Task, Trigger
from jobs.operations.access import Actor, audit, role_to_save
from jobs.operations.apps import check_apps
from jobs.operations.connections import check_connections
from jobs.operations.handed_outputs import check_holders, check_readers, mark_read_outputs
from jobs.operations.numbering import keep_missed_versions, keep_versions
from jobs.operations.references import check_references
from jobs.operations.reschedule import (
    editing,
    lock_jobs,
    lock_triggers,
    own_runs,
    restart,
    set_pauses,
    update_held,
    with_other_pause,
)
from jobs.operations.running import stop_runs
from jobs.operations.trigger_edits import TriggerEdits
from jobs.specs.job import JobSpec
from jobs.specs.names import split_job
from jobs.specs.work import Work

DERIVED = ("group", "name", "definition", "work", "reads", "overlap", "exclusive", *COLUMNS)
SEARCHED = ("summary", "masked_summary")

Verb = Literal["created", "changed", "unchanged", "deleted"]


@dataclass
class Change:
    job: Job
    before: dict[str, Any] | None
    after: dict[str, Any] | None

    @cached_property
    def verb(self) -> Verb:
        return verb_for(self.before, self.after)


def verb_for(before: object, after: object) -> Verb:
    if before is None or after is None:
        return "created" if before is None else "deleted"
    return "unchanged" if _as_stored(before) == _as_stored(after) else "changed"


def _as_stored(value: object) -> object:
    """To compare as PostgreSQL's JSON does. Python has `True == 1`, and `1e23 != 10**23`."""
    if isinstance(value, dict):
        return {key: _as_stored(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(_as_stored, value)]
    if isinstance(value, bool):
        return ("boolean", value)
    return Decimal(repr(value)) if isinstance(value, float) else value


def role_to_change(stored: Job | Task) -> Role:
    """A definition that can't be read may run anything."""
    return Role.ADMIN if stored.fault else role_to_save(stored.spec)


@editing()
def save_jobs(
    actor: Actor, specs: Sequence[JobSpec], files: Mapping[str, str] | None = None
) -> list[Change]:
    """Create or replace each by its name. Each problem's place starts with the job's position.

    `files` gives a new job its `file`, by its name, which spares its row a second write.
    """
    stored, files = _stored([spec.key for spec in specs]), files or {}
    pairs = [(stored.get(spec.key) or Job(file=files.get(spec.key)), spec) for spec in specs]
    return _save(actor, pairs)


@editing()
def save_job(actor: Actor, spec: JobSpec, replacing: Job | None = None) -> Job:
    """Create a job, or change or rename `replacing` if its `version` is still the stored one."""
    job = namesake = _stored([spec.key]).get(spec.key)
    if namesake and namesake != replacing and (replacing or not namesake.deleted_at):
        which = "a deleted job's history" if namesake.deleted_at else "another job"
        raise Invalid([Problem(("name",), f"{which} already has the name {spec.key}")])
    if replacing:
        job = Job.with_deleted.get(pk=replacing.pk)
        if job.version != replacing.version:
            raise Conflict(f"someone else {'deleted' if job.deleted_at else 'saved'} {job} first")
        if str(job) != spec.key:
            _refuse_if_followed(actor, [job], "renamed")
    try:
        return _save(actor, [(job or Job(), spec)])[0].job
    except Invalid as error:
        raise Invalid(Problem(place[1:], message) for place, message in error.problems) from None


@editing()
def delete_jobs(actor: Actor, jobs: Sequence[Job]) -> list[Change]:
    """The history stays. Waiting runs are cancelled, and a running one is left to finish."""
    locked = lock_jobs((job.pk for job in jobs), to_change=True)
    doomed = [job for job in locked if not (job.deleted_at or job.carrier)]
    actor.require(Role.EDITOR, (job.group for job in doomed))
    actor.require(Role.ADMIN, (job.group for job in doomed if role_to_change(job) == Role.ADMIN))
    check_holders(actor, doomed)
    _refuse_if_followed(actor, doomed, "deleted")
    now = replanning.stop(lock_triggers(doomed))
    Trigger.objects.filter(job__in=doomed).delete()
    mark_read_outputs()
    for job in doomed:
        job.deleted_at, job.version, job.failures = now, job.version + 1, 0
    keep_missed_versions(doomed)
    update_each(doomed, "deleted_at", "version", "failures")
    keep_versions(actor, doomed)
    cancel_unplanned(Task.objects.filter(job__in=doomed), JOB_DELETED)
    reservations.revoke(own_runs(doomed))
    stop_runs(own_runs(doomed).filter(state=State.WAITING), JOB_DELETED)
    audit(actor.did("deleted", job, before=job.definition) for job in doomed)
    return [Change(job, job.definition, None) for job in doomed]


def _stored(keys: Sequence[str]) -> dict[str, Job]:
    groups, names = {split_job(key)[0] for key in keys}, {split_job(key)[1] for key in keys}
    return {str(job): job for job in Job.with_deleted.filter(group__in=groups, name__in=names)}


def _refuse_if_followed(actor: Actor, jobs: Sequence[Job], verb: str) -> None:
    followers = Trigger.objects.filter(follows__in=jobs).exclude(job__in=jobs)
    if trigger := followers.select_related("job", "follows").first():
        follower = actor.name_of(trigger.job)
        raise Conflict(f"{trigger.follows} can't be {verb} while {follower} runs after it")


def _save(actor: Actor, pairs: Sequence[tuple[Job, JobSpec]]) -> list[Change]:
    for job, spec in pairs:
        actor.require(role_to_save(spec), [spec.group])
        if job.pk and not job.deleted_at and not actor.may(Role.ADMIN, job.group):
            actor.require(role_to_change(job), [job.group])
    check_references(actor, [spec for _, spec in pairs])
    changes = [
        Change(job, job.definition if job.pk and not job.deleted_at else None, spec.definition)
        for job, spec in pairs
    ]
    _notice_stray_triggers(changes)
    edited = [pair for pair, c in zip(pairs, changes, strict=True) if c.verb != "unchanged"]
    new = [(n, spec) for n, (_, spec) in enumerate(pairs) if changes[n].verb != "unchanged"]
    check_connections(actor, [(n, spec, spec.group, spec.pool) for n, spec in new])
    check_apps(actor, new)
    check_readers(actor, [spec for _, spec in pairs], new)
    check_holders(actor, (job for job, _ in edited))
    if edited:
        _write(actor, edited)
    audit(
        actor.did(change.verb, change.job, before=change.before, after=change.after)
        for change in changes
        if change.verb != "unchanged"
    )
    return changes


def _notice_stray_triggers(changes: Sequence[Change]) -> None:
    """A trigger's row that differs from its job's definition is a change, so a save repairs it."""
    stored = {change.job.pk: change for change in changes if change.before}
    written = RawSQL("jobs_job.definition -> 'triggers' -> jobs_trigger.position", [], JSONField())
    strays = Trigger.objects.filter(job__in=stored, job__deleted_at=None).exclude(
        definition=written
    )
    for job_id in set(strays.values_list("job", flat=True)):
        change = stored[job_id]
        rows = change.job.triggers.values_list("definition", flat=True)
        change.before = (change.before or {}) | {"triggers": list(rows)}


def _write(actor: Actor, edited: Sequence[tuple[Job, JobSpec]]) -> None:
    jobs = [job for job, _ in edited]
    existing = [job for job in jobs if job.pk]
    keep_missed_versions(existing)
    locked = lock_jobs((job.pk for job in existing), to_change=True)
    triggers = TriggerEdits(edited, lock_triggers(locked), actor.name)
    for job, spec in edited:
        _define(job, spec, actor.name)
    insert_each([job for job in jobs if not job.pk])
    holds = update_held(jobs)
    stopped = {*triggers.outdated, *with_other_pause(triggers.kept, holds)}
    now = replanning.stop(list(stopped))
    _store(existing, now)
    keep_versions(actor, jobs)
    created = triggers.write(now, _targets(edited))
    mark_read_outputs()
    rescheduled = [trigger for trigger in triggers.kept if trigger in stopped] + created
    set_pauses(rescheduled, holds)
    replanning.bring_forward(triggers.with_less_offset, now)
    restart(rescheduled, now)
    replanning.admit_past([*triggers.retimed, *created], now)


def _define(job: Job, spec: JobSpec, by: str) -> None:
    # `paused` acts only when the definition's value changes, so that applying the same file again
    # never undoes a pause made by hand.
    if not job.pk or job.deleted_at or job.definition.get("paused", False) != spec.paused:
        job.paused, job.paused_by = spec.paused, (job.paused_by or by) if spec.paused else ""
    if job.pk and (job.deleted_at or str(job) != spec.key):  # Its file has the job that it was.
        job.file = None
    job.group, job.name, job.definition, job.spec = spec.group, spec.name, spec.definition, spec
    work = {key: value for key, value in spec.definition.items() if key in Work.model_fields}
    job.work = json.dumps(work | {"reads": spec.reads} if watermarks_in(spec.reads) else work)
    job.reads = spec.reads or None
    job.overlap, job.exclusive = spec.overlap, spec.overlap != "allow"
    job.lane, job.pool, job.priority = spec.lane, spec.pool or "", spec.priority
    # With steps these are only the steps' defaults, and any node may open the workflow.
    job.nodes, job.labels = ([], []) if spec.steps else (spec.nodes, spec.labels)
    job.summary, job.masked_summary = spec.summaries_to_search()
    job.version, job.deleted_at = job.version + 1, None


def _store(jobs: Sequence[Job], now: datetime) -> None:
    for job in jobs:
        job.updated_at = now
    update_each(
        jobs,
        *DERIVED,
        *SEARCHED,
        "paused",
        "paused_by",
        "file",
        "version",
        "updated_at",
        "deleted_at",
    )
    reservations.revoke(own_runs(jobs))
    copy_routing(own_runs(jobs).filter(state=State.WAITING))


def _targets(edited: Sequence[tuple[Job, JobSpec]]) -> Mapping[tuple[str, str], int]:
    """The ids of the jobs and calendars that triggers name, by ("after" or "calendar", name)."""
    written = [trigger for _, spec in edited for trigger in spec.definition.get("triggers", ())]
    parents = _stored([trigger["after"] for trigger in written if "after" in trigger])
    calendars = Calendar.objects.values_list("name", "pk")
    return {("after", key): job.pk for key, job in parents.items()} | {
        ("calendar", name): pk for name, pk in calendars
    }
