"""With children that say what they are sent, and end only when the test wants."""

import signal
import subprocess
import sys
import time

import pytest

from cluster.node.children import ECHO_SECONDS, LONGEST_DELAY_SECONDS, Child

SUPERVISOR = """
from subprocess import Popen
from cluster.node.children import Child, Supervisor

def child(name, on_term):
    script = f"trap 'echo {name} term; {on_term}' TERM; echo {name} up; "
    script += "for _ in $(seq 600); do sleep 0.05; done"
    return Child(name, lambda: Popen(["sh", "-c", script]))

node, web = child("node", ":"), child("web", "exit")
supervisor = Supervisor([node, web])
supervisor.run_until_told_to_stop()
process = node.process
supervisor.stop([node])
print("node ended with", process.returncode, flush=True)
supervisor.stop([web])
"""


@pytest.fixture
def supervisor():
    command = [sys.executable, "-c", SUPERVISOR]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert {process.stdout.readline() for _ in range(2)} == {"node up\n", "web up\n"}
        yield process
        process.kill()


def test_two_requests_are_passed_on_and_the_third_kills(supervisor):
    for expected in ("node term\n", "node term\n", "node ended with -9\n"):
        supervisor.send_signal(signal.SIGINT)
        assert supervisor.stdout.readline() == expected
        time.sleep(ECHO_SECONDS)
    assert supervisor.wait(20) == 0


def test_a_child_that_keeps_failing_waits_longer_each_time_up_to_a_limit(caplog):
    child = Child("node", lambda: subprocess.Popen(["/no/such/program"]))
    for _ in range(8):
        child.due_at = 0
        child.start_if_due()
        child.start_if_due()  # Too soon to count.
    delays = [record.args[-1] for record in caplog.records]
    assert delays == [0.25, 0.5, 1, 2, 4, 8, LONGEST_DELAY_SECONDS, LONGEST_DELAY_SECONDS]
