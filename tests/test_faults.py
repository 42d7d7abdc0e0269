"""A short run of the fault suite, and proof that its checks can fail."""

import re
import subprocess
import sys

import pytest

from benchmarks.faults.checks import CHECKS
from benchmarks.faults.evidence import Call, Evidence, Run
from benchmarks.faults.log import Entry, Log
from tests.rig.nodes import ROOT

JOB = "red/default"
START = 1_800_000_000
EVERY_SECOND = {"cron": f"{','.join(map(str, range(60)))} * * * * *"}


def suite(*options):
    command = [sys.executable, "-m", "benchmarks.faults", *options]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=280)


@pytest.mark.slow
def test_the_suite_notices_a_database_that_forgets():
    result = suite("--actions", "10", "--tamper")

    assert result.returncode == 1
    assert re.search(r"^started once: \d+\n .* started \d+ times", result.stdout, re.MULTILINE), (
        result
    )
    assert re.search(r"^slots are accounted for: \d+\n", result.stdout, re.MULTILINE), result


def failed_checks(*rows, asked=None, seconds=0.1):
    """For a job with slots at 0 to 5, each called for that long unless its row is a stretch.

    A row is a slot, or a stretch's first slot and count. `asked` has more entries for the log.
    """
    log, runs, calls = Log(), [], []
    definition = {"http": {"url": "/quick/"}, "triggers": [EVERY_SECOND]}
    for subject, entries in ({("job", JOB): [(definition, -0.9, -0.5)]} | (asked or {})).items():
        log.entries[subject] = [Entry(value, START + a, START + b) for value, a, b in entries]
    for number, row in enumerate(rows):
        if isinstance(row, tuple):
            at, count = START + row[0], row[1]
            runs.append(Run(number, JOB, at, "skipped", count=count, reason="why", finished_at=at))
        else:
            at, end = START + row, START + row + seconds
            runs.append(Run(number, JOB, at, "succeeded", node="a", started_at=at, finished_at=end))
            calls.append(Call(number, 1, at, f"key {number}", "/quick/", at, end))
    evidence = Evidence(log, 3, START + 5, runs, calls)
    return {check.__name__ for check in CHECKS if list(check(evidence))}


def paused(asked, confirmed):
    """From between these times until just before slot 4."""
    return {("paused", "groups/red"): [(True, asked, confirmed), (False, 3.4, 3.5)]}


@pytest.mark.parametrize(
    ("rows", "asked", "failed"),
    [
        ([0, 1, 2, 3, 4, 5], None, set()),
        ([0, 1, 3, 4, 5], None, {"slots_are_accounted_for"}),
        ([0, 1, 1, 2, 3, 4, 5], None, {"started_once", "slots_are_accounted_for"}),
        ([-1, 0, 1, 2, 3, 4, 5], None, {"only_due_slots_run", "runs_follow_edits"}),
        ([0, (1, 3), 4, 5], paused(0.4, 0.5), set()),
        ([0, 4, 5], paused(0.4, 0.5), {"slots_are_accounted_for"}),
        ([0, (1, 2), 4, 5], paused(0.4, 0.5), {"slots_are_accounted_for"}),
        ([0, (1, 4), 4, 5], paused(0.4, 0.5), {"slots_are_accounted_for"}),
        ([0, 1, (2, 2), 4, 5], paused(0.4, 0.5), {"only_due_slots_run"}),
        # Its reply came after slot 1, which may therefore go either way.
        ([0, 1, (2, 2), 4, 5], paused(0.4, 1.5), set()),
        ([0, (1, 3), 4, 5], paused(0.4, 1.5), set()),
    ],
)
def test_slots_are_judged_by_what_was_asked_for(rows, asked, failed):
    assert failed_checks(*rows, asked=asked) == failed


def test_calls_of_a_default_job_may_not_overlap():
    assert failed_checks(*range(6), seconds=1.5) == {"no_overlap"}
