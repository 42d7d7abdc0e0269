"""A short run of benchmarks/rolling.py, with no limit on lateness."""

import subprocess
import sys

import pytest

from tests.rig.nodes import ROOT


@pytest.mark.slow
def test_rolling_restarts_under_new_names_leave_no_trace():
    command = [sys.executable, "-m", "benchmarks.rolling", "--restarts=4", "--late=inf"]

    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=280)

    assert (result.returncode, result.stdout.splitlines()[-1:]) == (0, ["0 traces"]), result
