from typing import Any

from django.core.management import BaseCommand, CommandParser

from jobs.management.arguments import add_json, add_search
from jobs.management.terminal import print_json, print_table, warn
from jobs.models import Job
from jobs.operations.access import Actor
from jobs.queries.jobs import matching
from jobs.queries.names import Names
from jobs.queries.rows import JobRow, job_rows

JOB_HEADINGS = ("JOB", "STATE", "NEXT RUN (UTC)", "FAILED IN A ROW", "SCHEDULE")


class Command(BaseCommand):
    help = "List the jobs, and when each next runs."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--group", action="append", help="Only this group. May be repeated")
        add_search(parser, "the name, description, URL or command")
        add_json(parser)

    def handle(self, *, group: list[str] | None, search: str, json: bool, **_: Any) -> None:
        actor = Actor.at_command_line()
        warn(Names(actor).warnings({"groups": group}))
        in_groups = Job.objects.filter(group__in=group) if group else Job.objects.all()
        jobs = list(matching(actor, in_groups, search))
        rows = job_rows(jobs)
        if json:
            print_json(rows)
        else:
            none = "No job matches." if search else "No jobs. Add some with `tickwell apply`."
            print_table(JOB_HEADINGS, map(_cells, jobs, rows), none)


def _cells(job: Job, row: JobRow) -> tuple[object, ...]:
    state = "paused" if row["paused"] else "active"
    state += " with its group" if job.held and not job.paused else ""
    schedule = job.fault or "; ".join(t.sentence() for t in job.spec.triggers) or "On request"
    return job, state, row["next_run"], row["failures"] or None, schedule
