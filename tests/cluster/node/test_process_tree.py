import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="prctl is Linux's")


def run(script):
    """Returns only once every process that holds its output has ended."""
    prelude = (
        "import os, signal, subprocess, time, psutil\nfrom cluster.node.process_tree import *\n"
    )
    return subprocess.run(
        [sys.executable, "-c", prelude + script], capture_output=True, text=True, timeout=20
    )


def test_orphans_in_sessions_of_their_own_are_killed_and_reaped():
    result = run("""
adopt_orphans()
subprocess.run("setsid sh -c 'sleep 30 & sleep 30' & sleep 30 &", shell=True)
print(len(psutil.Process().children()))
kill_descendants()
print(len(psutil.Process().children()))
""")
    assert result.stdout.split() == ["2", "0"], result.stderr


def test_a_child_ends_with_its_killed_parent():
    result = run("""
subprocess.Popen(["sleep", "30"], preexec_fn=lambda: die_with_parent(signal.SIGKILL))
os.kill(os.getpid(), signal.SIGKILL)
""")
    assert result.returncode == -9, result.stderr


def test_a_parent_that_went_first_is_noticed():
    assert run("die_with_parent(signal.SIGKILL, parent=os.getpid())").returncode == -9
