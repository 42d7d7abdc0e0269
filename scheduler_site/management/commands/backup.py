from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandParser

from jobs.exceptions import Refusal
from jobs.management.progress import working
from jobs.management.terminal import printable, remark
from scheduler_site.configuration import environment


class Command(BaseCommand):
    help = "Save the database to a file with pg_dump. The cluster can go on running."
    needs_database = False  # It may have to start the private one, and takes older tables too.

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", metavar="FILE", type=Path)
        parser.add_argument("--replace", action="store_true", help="Replace FILE if it exists")

    def handle(self, *, file: Path, replace: bool, **_: Any) -> None:
        from django.template.defaultfilters import filesizeformat

        from scheduler_site.management.backups import back_up

        if str(file) == "-" or (file.exists() and not file.is_file()):
            raise Refusal(f"A backup needs an ordinary file, and {file} is none.")
        if file.exists() and not replace:
            raise Refusal(f"{file} exists. Add --replace to replace it.")
        with working("Saving the tables") as work:
            back_up(file.resolve(), work)
        print(printable(f"Saved {file} ({filesizeformat(file.stat().st_size)})."), flush=True)
        kept = environment.home() / environment.KEY_FILE
        key = kept if kept.exists() and not environment.database_url() else "TICKWELL_SECRET_KEY"
        remark(f"The secret key is not in it. A restore needs that too: keep {key} somewhere else.")
