"""Checks for what a restore has left for someone to decide."""

from collections.abc import Iterator

from django.urls import reverse_lazy

from cluster.attention.items import Item, Survey
from jobs.models import Hold, Pause
from jobs.queries.held import held_runs
from jobs.schedules.words import counted

HELD = reverse_lazy("held")


def restored(survey: Survey) -> Iterator[Item]:
    for pause in Pause.objects.exclude(restored_at=None):
        detail = "The cluster is paused, so that nothing that ran after the backup runs again."
        yield Item("bad", "The database is a restored copy", detail, HELD, at=pause.restored_at)


def held(survey: Survey) -> Iterator[Item]:
    if Hold.objects.exists() and (count := held_runs(survey.actor).count()):
        detail = "They may have run after the backup. Release them or drop them."
        yield Item("warn", f"A restore holds {counted(count, 'run')}", detail, HELD)
