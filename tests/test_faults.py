"""A short run of the fault suite, and proof that it can fail."""

import re
import subprocess
import sys

import pytest

from tests.rig.nodes import ROOT

pytestmark = pytest.mark.slow


def suite(*options):
    command = [sys.executable, "-m", "benchmarks.faults", *options]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=280)


def test_a_short_run_keeps_every_promise():
    result = suite("--actions", "120")

    assert (result.returncode, result.stdout.splitlines()[-1:]) == (0, ["0 violations"]), (
        result.stdout + result.stderr
    )


def test_the_suite_notices_a_database_that_forgets():
    result = suite("--actions", "10", "--tamper")

    assert result.returncode == 1
    assert re.search(r"^started once: \d+\n .* started \d+ times", result.stdout, re.MULTILINE), (
        result
    )
    assert re.search(r"^slots are accounted for: \d+\n", result.stdout, re.MULTILINE), result
