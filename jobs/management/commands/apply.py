import gc
import sys
from argparse import ArgumentParser
from collections import Counter
from json import dumps
from typing import Any, NoReturn

from jobs.exceptions import Refusal
from jobs.jobfile.inputs import Inputs, gather
from jobs.jobfile.text import Unreadable, decoded
from jobs.management.api import Unavailable
from jobs.management.arguments import add_job_files, add_json
from jobs.management.base import ApiCommand
from jobs.management.progress import working
from jobs.management.terminal import print_json, printable, warn
from jobs.specs.wording import each_once

MOST_CHANGES_LISTED = 50
CHANGE_VERBS = ("created", "changed", "deleted", "unchanged")
DIFFERS = 2


class Command(ApiCommand):
    help = "Create and update jobs from YAML or JSON files: all of them, or none."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_job_files(parser)
        parser.add_argument(
            "--dry-run", action="store_true", help="Show the difference and change nothing"
        )
        parser.add_argument(
            "--exit-code",
            action="store_true",
            help="With --dry-run: exit with 0 for no difference, 2 for one, 1 on an error",
        )
        parser.add_argument(
            "--prune",
            action="store_true",
            help="Also delete the other jobs of the groups that the files name. History is kept",
        )
        add_json(parser)
        if any(word.startswith("--e") for word in sys.argv):  # Even if it is cut short or mistyped.
            parser.exit = _exit_as_an_error  # type: ignore[method-assign]

    def handle(
        self, *, dry_run: bool, exit_code: bool, prune: bool, json: bool, **given: Any
    ) -> None:
        if exit_code and not dry_run:
            raise Refusal("--exit-code goes with --dry-run.\nNothing was changed.")
        inputs = gather(given["paths"], given["vars_paths"], given["assignments"])
        name = (
            next(iter(inputs.files)) if len(inputs.files) == 1 else f"{len(inputs.files):,} files"
        )
        # Nearly every object made here lives until the exit, so garbage collection only costs time.
        gc.disable()
        try:
            with working(f"{'Comparing' if dry_run else 'Applying'} {name}"):
                options = {"dry_run": dry_run, "prune": prune, "difference": dry_run and not json}
                reply = self.api.post("apply", "files", body=_body(inputs), **options)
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
        warn(reply["warnings"])
        warn(each_once((f"{each['kind']} {each['name']}", each["warnings"]) for each in entries))
        if exit_code and any(entry["change"] != "unchanged" for entry in entries):
            sys.stdout.flush()
            sys.exit(DIFFERS)


def _exit_as_an_error(status: int = 0, message: str | None = None) -> NoReturn:
    """argparse exits with 2 for a mistyped option, which a pipeline would take for a difference."""
    sys.exit(message.rstrip() if status and message else 0)


def _body(inputs: Inputs) -> bytes:
    body = {"files": _texts(inputs.files), "vars_files": _texts(inputs.vars_files)}
    return dumps(body | {"vars": inputs.vars}, ensure_ascii=False).encode()


def _texts(files: dict[str, bytes]) -> dict[str, str]:
    texts = {}
    for name, content in files.items():
        try:
            texts[name] = decoded(content)
        except Unreadable as error:
            raise Refusal(f"{name}, line {error.line}: {error.cause}") from None
    return texts


def _report(entries: list[dict[str, Any]], dry_run: bool) -> None:
    changed = [entry for entry in entries if entry["change"] != "unchanged"]
    if not dry_run and len(changed) > MOST_CHANGES_LISTED:
        changed.sort(key=lambda entry: entry["change"] != "deleted")  # The limit cuts others first.
    shown = changed if dry_run else changed[:MOST_CHANGES_LISTED]
    for entry in shown:
        lines = [f"{entry['change']} {entry['kind']} {entry['name']}", *entry.get("difference", ())]
        print(printable("\n  ".join(lines)))
    if len(changed) > len(shown):
        print(f"and {len(changed) - len(shown):,} more")
    counts = Counter(entry["change"] for entry in entries)
    summary = ", ".join(f"{counts[verb]:,} {verb}" for verb in CHANGE_VERBS if counts[verb])
    print(f"{summary or 'Nothing to apply'}.{' This was a dry run.' if dry_run else ''}")
