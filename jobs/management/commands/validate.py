from argparse import ArgumentParser
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from jobs.exceptions import Refusal
from jobs.jobfile.inputs import gather
from jobs.management.arguments import add_job_files, add_json
from jobs.management.base import PlainCommand
from jobs.management.progress import working
from jobs.management.terminal import print_json, printable, remark, warn

if TYPE_CHECKING:
    from jobs.jobfile.validating import Verdict

MOST_NAMES_LISTED = 10


class Command(PlainCommand):
    help = "Check job files, with no database and no server."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_job_files(parser)
        add_json(parser)

    def handle(self, *, json: bool, **given: Any) -> None:
        inputs = gather(given["paths"], given["vars_paths"], given["assignments"])
        _load_models()
        from jobs.jobfile.source import MORE_PROBLEMS, MOST_PROBLEMS_LISTED
        from jobs.jobfile.validating import validate
        from jobs.schedules.words import counted

        files = counted(len(inputs.files), "file")
        with working(f"Checking {files}"):
            verdict = validate(inputs, datetime.now(UTC).date())
        findings = [("error", each) for each in verdict.problems[:MOST_PROBLEMS_LISTED]]
        findings += [("warning", each) for each in verdict.warnings]
        if json:
            print_json([{"level": level, **each._asdict()} for level, each in findings])
        else:
            for level, (file, line, message) in findings:
                remark(f"{file}:{line}: {level}: {message}")
        if len(verdict.problems) > MOST_PROBLEMS_LISTED:
            raise Refusal(MORE_PROBLEMS)
        if verdict.problems:
            raise Refusal(f"{counted(len(verdict.problems), 'problem')} in {files}.")
        warn(verdict.file.warnings)
        if not json:
            print(f"Valid: {counted(len(verdict.file.jobs), 'job')} in {files}.")
            _tell_assumed(verdict)


def _load_models() -> None:
    """Specs import models. The site's settings would need a home folder or a database's URL."""
    import django
    from django.conf import settings

    if not settings.configured:
        apps = ["django.contrib.auth", "django.contrib.contenttypes", "jobs"]
        settings.configure(INSTALLED_APPS=apps, TIME_ZONE="UTC", USE_I18N=False)
    django.setup()


def _tell_assumed(verdict: "Verdict") -> None:
    if verdict.assumed:
        print("These are not in the files, so the cluster must have them:")
    for kind, names in verdict.assumed.items():
        more = len(names[MOST_NAMES_LISTED:])
        listed = ", ".join(names[:MOST_NAMES_LISTED]) + (f" and {more:,} more" if more else "")
        print(printable(f"  {kind}s: {listed}"))
