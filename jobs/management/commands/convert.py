import sys
from typing import Any

from django.core.management import BaseCommand, CommandParser

from jobs import converters
from jobs.converters.options import Options
from jobs.exceptions import Refusal
from jobs.jobfile.inputs import LARGEST_JOB_FILE, read_input
from jobs.management.terminal import printable, remark


class Command(BaseCommand):
    help = "Print another scheduler's jobs as a job file. Remarks go to standard error."
    needs_database = False

    def add_arguments(self, parser: CommandParser) -> None:
        def add(flag: str, option: str, **how: Any) -> None:
            parser.add_argument(
                flag, dest=option, help=Options.model_fields[option].description, **how
            )

        parser.add_argument("kind", choices=converters.CONVERTERS)
        parser.add_argument(
            "source", metavar="SOURCE", help="A file, - for standard input, or a PostgreSQL URL"
        )
        add("--group", "group")
        add("--node", "node")
        add("--timezone", "timezone", metavar="ZONE")
        add("--paused", "paused", action="store_true")
        add("--user", "user")
        add("--app", "app")
        add("--url", "urls", metavar="CLASS=URL", action="append")
        add("--table-prefix", "table_prefix", metavar="PREFIX")

    def handle(self, *, kind: str, source: str, **given: Any) -> None:
        options = Options.of(**{option: given[option] for option in Options.model_fields})
        takes_file = converters.CONVERTERS[kind].takes_file
        content = read_input(source) if takes_file else source
        try:
            conversion = converters.convert(kind, content, options)
        except Refusal as refusal:
            raise Refusal(printable(str(refusal))) from None
        job_file = conversion.job_file().encode()  # UTF-8, whatever the locale.
        sys.stdout.buffer.write(job_file)
        sys.stdout.flush()
        if len(job_file) > LARGEST_JOB_FILE:
            conversion.note(
                "", f"`apply` takes {LARGEST_JOB_FILE >> 20} MB at a time, so split this file"
            )
        remark("\n".join([*map(str, conversion.remarks), conversion.summary()]))
