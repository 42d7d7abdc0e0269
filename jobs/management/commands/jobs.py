from argparse import ArgumentParser
from typing import Any

from jobs.management.arguments import add_json, add_search
from jobs.management.base import ApiCommand
from jobs.management.terminal import moment, print_json, print_table

JOB_HEADINGS = ("JOB", "STATE", "NEXT RUN (UTC)", "FAILED IN A ROW", "SCHEDULE")


class Command(ApiCommand):
    help = "List the jobs, and when each next runs."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--group", action="append", help="Only this group. May be repeated")
        add_search(parser, "the name, description, URL or command")
        add_json(parser)

    def handle(self, *, group: list[str] | None, search: str, json: bool, **_: Any) -> None:
        # To the API an empty group means all of them, and an unset shell variable gives one.
        listed = self.api.items("jobs", group=group, q=search, schedule=not json)
        rows = [] if group and not any(group) else list(listed)
        if json:
            print_json(rows)
        else:
            none = "No job matches." if search else "No jobs. Add some with `tickwell apply`."
            print_table(JOB_HEADINGS, map(_cells, rows), none)


def _cells(job: dict[str, Any]) -> tuple[object, ...]:
    state = "paused" if job["paused"] else "active"
    state += " with its group" if job["held"] else ""
    key = f"{job['group']}/{job['name']}"
    return key, state, moment(job["next_run"]), job["failures"] or None, job["schedule"]
