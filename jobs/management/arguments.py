"""The arguments that several commands take. What is slow to load is imported where it is used."""

from argparse import ArgumentParser, ArgumentTypeError
from datetime import datetime

from jobs.exceptions import Refusal
from jobs.management.api import Api, segment
from jobs.specs.names import split_job

JOB_HELP = "group/name, or a name in the group default"
# The models' choices, which can't be imported without Django. A test keeps them equal.
TASK_STATES = (
    "waiting",
    "running",
    "succeeded",
    "failed",
    "timed_out",
    "cancelled",
    "lost",
    "expired",
)
RUN_STATES = (*TASK_STATES[:-1], "skipped", "missed", "expired")
TOKEN_ROLES = ("viewer", "planner", "operator", "editor", "admin")
KINDS_OF_NAME = (
    *("apps", "calendars", "connections", "groups", "jobs", "labels"),
    *("nodes", "pools", "secrets", "users", "zones"),
)


def job_key(job: str) -> str:
    return "/".join(split_job(job))


def job_path(job: str) -> tuple[str, str, str]:
    """Where the API has the job that was typed as JOB."""
    group, name = split_job(job)
    return "jobs", segment("group", group), segment("job", name)


def known_job(api: Api, job: str | None) -> str | None:
    """`group/name`, for a filter. A job that never existed is refused, and a deleted one is not."""
    if job is None:
        return None
    api.get(*job_path(job), "status", deleted=True)
    return job_key(job)


def positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 19 and int(text)):
        raise ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="Print one JSON array, for scripts")


def add_search(parser: ArgumentParser, where: str) -> None:
    parser.add_argument("--search", default="", metavar="WORDS", help=f"Words in {where}")


def add_limit(parser: ArgumentParser) -> None:
    parser.add_argument("--limit", type=positive, default=50, help="Default: %(default)s")


def add_last(parser: ArgumentParser) -> None:
    def duration(text: str) -> str:
        from jobs.schedules import parse_duration

        try:
            parse_duration(text)
        except ValueError as error:
            raise ArgumentTypeError(str(error)) from None
        return text

    parser.add_argument("--last", type=duration, metavar="T", help="Only so far back, such as 1h")


def add_run(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", type=positive, help="Its id, as `runs` shows it")


def add_wait(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--wait", action="store_true", help="Print its output instead, and exit as it does"
    )


def instant(option: str, text: str, zone: str) -> datetime:
    from jobs.schedules import parse_instant

    try:
        return parse_instant(text, zone)
    except ValueError as error:
        raise Refusal(f"{option}: {error}") from None


def add_job_files(parser: ArgumentParser) -> None:
    """For `jobs.jobfile.inputs.gather`."""
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="A file, a folder of them, or - for standard input"
    )
    parser.add_argument(
        "--var",
        action="append",
        default=[],
        dest="assignments",
        metavar="NAME=VALUE",
        help="Fills in ${{ vars.NAME }}. May be repeated, and goes on top of --vars",
    )
    parser.add_argument(
        "--vars",
        action="append",
        default=[],
        dest="vars_paths",
        metavar="FILE",
        help="Variables, as NAME: value in YAML or JSON. May be repeated",
    )
