"""A short run of the fault suite."""

import re
import subprocess
import sys

import pytest

from tests.rig.nodes import ROOT

pytestmark = pytest.mark.slow


def suite(*options):
    command = [sys.executable, "-m", "benchmarks.faults", "--lease", "3", *options]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=280)


def test_no_promise_is_broken_under_random_faults():
    result = suite("--faults", "25")

    assert result.stdout.endswith("\n0 violations\n"), result.stdout + result.stderr


def test_the_suite_catches_a_claim_that_takes_no_lock():
    result = suite("--faults", "0", "--break-claim")

    assert result.returncode == 1
    assert re.search(r"^started [23] times", result.stdout, re.MULTILINE), result.stderr
