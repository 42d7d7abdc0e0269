"""Finding jobs by their words and their state, alike in the browser and the API."""

from django.db.models import Q, QuerySet, Value
from django.db.models.functions import Lower

from jobs.models import Job, Run, State

STATES = {
    "failing": Q(failures__gt=0),
    "running": Q(pk__in=Run.objects.filter(state=State.RUNNING).values("job")),
    "active": Q(held=False),
    "paused": Q(held=True),
}


def matching(jobs: QuerySet[Job], words: str) -> QuerySet[Job]:
    for word in words.replace("/", " ").split()[:8]:
        jobs = jobs.filter(words__contains=Lower(Value(word)))
    return jobs
