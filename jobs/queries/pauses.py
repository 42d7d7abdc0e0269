"""What keeps jobs paused, so that no interface says that a resume has set them going."""

from collections.abc import Collection

from jobs.models import Job, Pause
from jobs.models.job import has_only_paused_triggers
from jobs.operations.access import EVERY_GROUP
from jobs.schedules.words import counted, listed

MOST_NAMED = 3


def resumed(subject: str, jobs: Collection[Job] = (), groups: Collection[str] = ()) -> str:
    """The news that `subject` is resumed, with whatever still holds these jobs or groups."""
    return f"Resumed {subject}. {still_paused(jobs, groups)}".strip()


def still_paused(jobs: Collection[Job] = (), groups: Collection[str] = ()) -> str:
    """A sentence on why these jobs, or these whole groups, will not run. Empty if they will."""
    held = {EVERY_GROUP, *groups, *(job.group for job in jobs)}
    causes = [str(pause) for pause in Pause.objects.filter(group__in=held).order_by("group")]
    stored = Job.objects.filter(pk__in=[job.pk for job in jobs]).only("group", "name")
    causes += [f"the job {job}" for job in stored.filter(paused=True)]
    causes += [f"every trigger of {job}" for job in stored.filter(has_only_paused_triggers())]
    if not causes:
        return ""
    verb = "are" if causes[1:] else "is"
    if others := causes[MOST_NAMED:]:
        causes[MOST_NAMED:] = [counted(len(others), "other")]
    return f"But {listed(causes)} {verb} still paused."
