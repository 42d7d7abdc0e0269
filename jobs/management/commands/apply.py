import gc
from argparse import ArgumentParser
from collections import Counter
from typing import Any

from jobs.exceptions import Refusal
from jobs.management.api import Unavailable
from jobs.management.arguments import add_json, read_input
from jobs.management.base import ApiCommand
from jobs.management.progress import working
from jobs.management.terminal import print_json, printable, warn
from jobs.specs.wording import each_once

MOST_CHANGES_LISTED = 50
CHANGE_VERBS = ("created", "changed", "deleted", "unchanged")


class Command(ApiCommand):
    help = "Create and update jobs from a YAML or JSON file: all of them, or none."

    def add_arguments(self, parser: ArgumentParser) -> None:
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
            with working(f"{'Comparing' if dry_run else 'Applying'} {name}"):
                options = {"dry_run": dry_run, "prune": prune, "difference": dry_run and not json}
                reply = self.api.post("apply", body=content, name=name, **options)
        except Unavailable:
            raise
        except Refusal as refusal:
            raise Refusal(f"{refusal}\nNothing was changed.") from None
        finally:
            gc.freeze()
            gc.enable()
        entries = reply["items"]
        if json:
            print_json(entries)
        else:
            _report(entries, dry_run)
        warn(each_once((f"{each['kind']} {each['name']}", each["warnings"]) for each in entries))


def _report(entries: list[dict[str, Any]], dry_run: bool) -> None:
    changed = [entry for entry in entries if entry["change"] != "unchanged"]
    shown = changed if dry_run else changed[:MOST_CHANGES_LISTED]
    for entry in shown:
        lines = [f"{entry['change']} {entry['kind']} {entry['name']}", *entry.get("difference", ())]
        print(printable("\n  ".join(lines)))
    if len(changed) > len(shown):
        print(f"and {len(changed) - len(shown):,} more")
    counts = Counter(entry["change"] for entry in entries)
    summary = ", ".join(f"{counts[verb]:,} {verb}" for verb in CHANGE_VERBS if counts[verb])
    print(f"{summary or 'Nothing to apply'}.{' This was a dry run.' if dry_run else ''}")
