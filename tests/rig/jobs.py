"""Short ways to define jobs and read their history."""

from datetime import timedelta

from django.db.models.functions import Now

from jobs.engine.reservations import reserved
from jobs.engine.sql import database_now
from jobs.models import Run
from jobs.operations.access import Actor
from jobs.operations.running import run_now
from jobs.operations.saving import save_jobs
from jobs.specs.job import JobSpec
from jobs.specs.work import ACTION_KINDS
from tests.rig.waiting import wait_for

ADMIN = Actor("tester", "tests")
EVERY_SECOND = {"cron": "* * * * * *"}


def spec(name="job", *triggers, **settings):
    if steps := settings.get("steps"):
        settings["steps"] = [with_action(dict(step)) for step in steps]
    return JobSpec.parse({"name": name, "triggers": list(triggers), **with_action(settings)})


def with_action(settings):
    if settings.keys().isdisjoint([*ACTION_KINDS, "steps"]):
        settings["shell"] = "true"
    for kind, key in (("shell", "command"), ("http", "url"), ("python", "function")):
        if isinstance(settings.get(kind), str):
            settings[kind] = {key: settings[kind]}
    return settings


def save(name="job", *triggers, **settings):
    return save_jobs(ADMIN, [spec(name, *triggers, **settings)])[0].job


def save_all(specs):
    return [change.job for change in save_jobs(ADMIN, list(specs))]


def start(job, **params):
    return run_now(ADMIN, [job], params)[0]


def history(job, **conditions):
    due = Run.objects.filter(job=job, scheduled_for__lte=Now(), **conditions)
    return list(due.order_by("scheduled_for", "attempt"))


def reaches(run, *states, seconds=20):
    """One that is only reserved does not count as running yet."""
    this = Run.objects.filter(pk=run.pk)
    in_state = this.filter(state__in=states).exclude(pk__in=reserved(this))
    return wait_for(in_state.first, f"{run} is {states}", seconds)


def ended(run, seconds=20):
    over = Run.objects.filter(pk=run.pk, finished_at__isnull=False)
    return wait_for(over.first, f"{run} ends", seconds)


def outcome(name="job", **settings):
    return ended(start(save(name, **settings)))


def until_exists(path):
    return f"until [ -e {path} ]; do sleep 0.05; done; echo done"


def in_seconds(seconds):
    """A whole second, at least that far ahead."""
    return (database_now() + timedelta(seconds=seconds + 1)).replace(microsecond=0)
