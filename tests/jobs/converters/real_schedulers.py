"""Has the real django-q2 or django-celery-beat store schedules, dump them and run them.

It runs in the tests' Django 5 environment: `real_schedulers.py KIND ZONE NOW < schedules.json`.
"""

import io
import json
import sys
from datetime import datetime, timedelta, timezone
from unittest.mock import Mock, patch

import django
import time_machine
from django.conf import settings
from django.core.management import call_command

COUNT = 20
MOMENT = timedelta(milliseconds=1)


def store_django_q(name, fields):
    from django_q.models import Schedule

    Schedule.objects.create(**{"name": name, "func": "shop.tasks.work"} | fields)


def run_django_q(name, clock):
    from django_q import scheduler, tasks
    from django_q.models import Schedule

    Schedule.objects.update(cluster="another")
    Schedule.objects.filter(name=name).update(cluster=None)
    queued, waiting = [], Schedule.objects.filter(name=name).exclude(repeats=0)
    with patch.object(tasks.SignedPackage, "dumps", queued.append):
        while len(queued) < COUNT and (row := waiting.first()):
            clock.move_to((row.next_run + MOMENT).timestamp())
            before = len(queued)
            scheduler.scheduler(Mock())
            assert len(queued) == before + 1, name
            yield row.next_run, queued[-1]["args"], queued[-1]["kwargs"]


def store_celery_beat(name, fields):
    from django_celery_beat import models

    for kind in ("interval", "crontab", "clocked", "solar"):
        if kind in fields:
            model = getattr(models, f"{kind.title()}Schedule")
            fields[kind] = model.objects.create(**fields[kind])
    models.PeriodicTask.objects.create(**{"name": name, "task": "shop.tasks.work"} | fields)


def run_celery_beat(name, clock):
    """As beat does: sleep for as long as the entry says, and ask it again."""
    from celery import Celery
    from django_celery_beat.models import PeriodicTask
    from django_celery_beat.schedulers import ModelEntry

    app = Celery()
    app.conf.timezone = settings.TIME_ZONE
    if (row := PeriodicTask.objects.get(name=name)).solar:
        return
    entry, count = ModelEntry(row, app), 0
    while count < COUNT:
        is_due, seconds = entry.is_due()
        if not entry.model.enabled:
            return
        if is_due:
            yield datetime.now(timezone.utc), entry.args, entry.kwargs  # noqa: UP017
            entry, count = next(entry), count + 1
        else:
            clock.shift(max(timedelta(seconds=seconds), MOMENT))


def main(kind, zone, now):
    app, store, run = {
        "django-q": ("django_q", store_django_q, run_django_q),
        "celery-beat": ("django_celery_beat", store_celery_beat, run_celery_beat),
    }[kind]
    settings.configure(
        SECRET_KEY="test",
        INSTALLED_APPS=[app],
        TIME_ZONE=zone,
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
        Q_CLUSTER={"orm": "default", "timeout": 30, "log_level": "ERROR"},
    )
    django.setup()
    call_command("migrate", verbosity=0)
    schedules, dump, runs = json.load(sys.stdin), io.StringIO(), {}
    with time_machine.travel(float(now), tick=False) as clock:
        for name, fields in schedules.items():
            store(name, fields)
        call_command("dumpdata", app, indent=1, stdout=dump)
        for name in schedules:
            clock.move_to(float(now))
            runs[name] = [(round(at.timestamp()), *call) for at, *call in run(name, clock)]
    json.dump({"dump": dump.getvalue(), "runs": runs}, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
