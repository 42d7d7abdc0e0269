from collections.abc import Sequence
from typing import Any

from django.core.management import BaseCommand, CommandParser

from jobs.exceptions import NotFound, Refusal, suggestion
from jobs.management.arguments import JOB_HELP, positive
from jobs.management.terminal import printable, remark
from jobs.models import Job, Pause, Trigger
from jobs.operations.access import EVERY_GROUP, Actor
from jobs.operations.pausing import set_group_paused, set_jobs_paused, set_triggers_paused
from jobs.queries.jobs import find_job
from jobs.queries.names import Names
from jobs.queries.pauses import still_paused
from jobs.specs.names import check_name


class Command(BaseCommand):
    help = "Pause a job, one of its triggers, a group or the cluster. Running jobs go on."
    paused = True

    def add_arguments(self, parser: CommandParser) -> None:
        target = parser.add_mutually_exclusive_group(required=True)
        target.add_argument("job", metavar="JOB", nargs="?", help=JOB_HELP)
        target.add_argument("--group", help="Its jobs, and any that are added to it later")
        target.add_argument("--all", action="store_true", help="The whole cluster")
        parser.add_argument(
            "--trigger", type=positive, metavar="N", help="Only the job's Nth trigger, from 1"
        )

    def handle(self, *, job: str | None, group: str | None, trigger: int | None, **_: Any) -> None:
        actor = Actor.at_command_line()
        if job is None:
            if trigger:
                raise Refusal("--trigger needs a JOB")
            scope = EVERY_GROUP if group is None else _group(actor, group)
            set_group_paused(actor, scope, self.paused)
            self._report(str(Pause(group=scope)), groups=[scope])
            return
        found = find_job(actor, job)
        if trigger:
            chosen = _trigger(found, trigger)
            set_triggers_paused(actor, [chosen], self.paused)
            self._report(f"trigger {trigger} of {found}: {chosen}", [found])
        else:
            set_jobs_paused(actor, [found], self.paused)
            self._report(str(found), [found])

    def _report(self, subject: str, jobs: Sequence[Job] = (), groups: Sequence[str] = ()) -> None:
        print(printable(f"{'Paused' if self.paused else 'Resumed'} {subject}."))
        if not self.paused and (obstacle := still_paused(jobs, groups)):
            remark(obstacle)


def _group(actor: Actor, name: str) -> str:
    """An empty name, as from an unset shell variable, must not mean the whole cluster."""
    try:
        name = check_name(name)
    except ValueError as error:
        raise Refusal(f"--group: {error}") from None
    known = Names(actor).every("groups") | set(Pause.objects.values_list("group", flat=True))
    if name not in known:
        raise NotFound(f"there is no group {name!r}{suggestion(name, known)}")
    return name


def _trigger(job: Job, number: int) -> Trigger:
    triggers = list(job.triggers.all())
    if number > len(triggers):
        choices = "".join(f"\n  {n}  {trigger}" for n, trigger in enumerate(triggers, 1))
        raise NotFound(printable(f"{job} has no trigger {number}{choices}"))
    return triggers[number - 1]
