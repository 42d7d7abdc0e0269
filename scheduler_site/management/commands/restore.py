from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandParser

from jobs.management.progress import working
from jobs.management.terminal import printable


class Command(BaseCommand):
    help = "Load a backup, whole or not at all, and leave the cluster paused."
    needs_database = False  # It may be empty, or not be running yet.

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("file", metavar="FILE", type=Path, help="From `backup`, or `pg_dump --format custom`")
        add(
            "--replace",
            action="store_true",
            help="Even if the database has jobs or secrets, which are lost",
        )
        add(
            "--replace-key",
            action="store_true",
            help="Even if the backup has another secret key. Its secrets are then unreadable",
        )

    def handle(self, *, file: Path, replace: bool, replace_key: bool, **_: Any) -> None:
        from jobs.schedules.words import counted
        from scheduler_site.management.backups import restore

        with working("Reading the backup") as work:
            held = restore(file, replace, replace_key, work)
        print(
            printable(f"Restored {file}. The cluster is paused, with {counted(held, 'run')} held.")
        )
