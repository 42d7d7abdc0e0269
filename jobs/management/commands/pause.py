from argparse import ArgumentParser
from typing import Any

from jobs.exceptions import NotFound, Refusal, suggestion
from jobs.management.arguments import JOB_HELP, job_key, job_path, positive
from jobs.management.base import ApiCommand
from jobs.management.terminal import printable, remark
from jobs.specs.names import MOST_NAMES, check_name


class Command(ApiCommand):
    help = "Pause a job, one of its triggers, a group or the cluster. Running jobs go on."
    verb = "pause"

    def add_arguments(self, parser: ArgumentParser) -> None:
        target = parser.add_mutually_exclusive_group(required=True)
        target.add_argument("job", metavar="JOB", nargs="?", help=JOB_HELP)
        target.add_argument("--group", help="Its jobs, and any that are added to it later")
        target.add_argument("--all", action="store_true", help="The whole cluster")
        parser.add_argument(
            "--trigger", type=positive, metavar="N", help="Only the job's Nth trigger, from 1"
        )

    def handle(self, *, job: str | None, group: str | None, trigger: int | None, **_: Any) -> None:
        path: tuple[object, ...]
        if job is not None and trigger:
            found = self._trigger(job, trigger)
            path = (*job_path(job), "triggers", found["position"])
            subject = f"trigger {trigger} of {job_key(job)}: {found['sentence']}"
        elif job is not None:
            path, subject = job_path(job), job_key(job)
        elif trigger:
            raise Refusal("--trigger needs a JOB")
        elif group is not None:
            group = self._group(group)
            path, subject = ("groups", group), f"the group {group}"
        else:
            path, subject = ("cluster",), "the cluster"
        self.api.post(*path, self.verb)
        print(printable(f"{self.verb.title()}d {subject}."), flush=True)
        if self.verb == "resume" and (
            obstacle := self.api.get("pauses", "remaining", job=job, group=group)["sentence"]
        ):
            remark(obstacle)

    def _group(self, name: str) -> str:
        """An empty name, as from an unset shell variable, must not mean the whole cluster."""
        try:
            name = check_name(name)
        except ValueError as error:
            raise Refusal(f"--group: {error}") from None
        known = set(self.api.get("names", "groups", limit=MOST_NAMES)["items"])
        if name not in known and all(each["group"] != name for each in self.api.items("pauses")):
            raise NotFound(f"there is no group {name!r}{suggestion(name, known)}")
        return name

    def _trigger(self, job: str, number: int) -> Any:
        triggers = self.api.get(*job_path(job), "status")["triggers"]
        if number > len(triggers):
            choices = "".join(f"\n  {n}  {each['sentence']}" for n, each in enumerate(triggers, 1))
            raise NotFound(f"{job_key(job)} has no trigger {number}{choices}")
        return triggers[number - 1]
