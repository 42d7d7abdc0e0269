import gc
from collections import Counter
from dataclasses import asdict
from typing import Any

from django.core.management import BaseCommand, CommandParser

from jobs.exceptions import Refusal
from jobs.jobfile.applying import Outcome, apply_file, warnings_of
from jobs.jobfile.reading import read
from jobs.management.arguments import add_json, read_input
from jobs.management.terminal import print_json, printable, warn, working
from jobs.operations.access import Actor

MOST_CHANGES_LISTED = 50
CHANGE_VERBS = ("created", "changed", "deleted", "unchanged")


class Command(BaseCommand):
    help = "Create and update jobs from a YAML or JSON file: all of them, or none."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", metavar="FILE", help="- is standard input")
        parser.add_argument(
            "--dry-run", action="store_true", help="Show the difference and change nothing"
        )
        parser.add_argument(
            "--prune",
            action="store_true",
            help="Also delete the other jobs of the groups that the file names. History is kept",
        )
        add_json(parser)

    def handle(self, *, file: str, dry_run: bool, prune: bool, json: bool, **_: Any) -> None:
        name, content = "standard input" if file == "-" else file, read_input(file)
        # Nearly every object made here lives until the exit, so garbage collection only costs time.
        gc.disable()
        try:
            with working(f"Reading {name}"):
                parsed = read(content, name)
            with working(f"Comparing and saving {len(parsed.jobs):,} jobs"):
                outcomes = apply_file(Actor.at_command_line(), parsed, dry_run=dry_run, prune=prune)
        except Refusal as refusal:
            raise Refusal(f"{printable(str(refusal))}\nNothing was changed.") from None
        finally:
            gc.freeze()
            gc.enable()
        if json:
            print_json([{"change": outcome.verb, **asdict(outcome)} for outcome in outcomes])
        else:
            _report(outcomes, dry_run)
        warn(warnings_of(outcomes))


def _report(outcomes: list[Outcome], dry_run: bool) -> None:
    changed = [outcome for outcome in outcomes if outcome.verb != "unchanged"]
    shown = changed if dry_run else changed[:MOST_CHANGES_LISTED]
    for outcome in shown:
        lines = [f"{outcome.verb} {outcome.kind} {outcome.name}"]
        lines += outcome.difference() if dry_run else ()
        print(printable("\n  ".join(lines)))
    if len(changed) > len(shown):
        print(f"and {len(changed) - len(shown):,} more")
    counts = Counter(outcome.verb for outcome in outcomes)
    summary = ", ".join(f"{counts[verb]:,} {verb}" for verb in CHANGE_VERBS if counts[verb])
    print(f"{summary or 'Nothing to apply'}.{' This was a dry run.' if dry_run else ''}")
