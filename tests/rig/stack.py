"""A whole Tickwell of its own, for tests that reach it only from outside, as a client does."""

import os
import subprocess
from contextlib import contextmanager

from tests.cluster.database.loopback import unused_port
from tests.rig.processes import TICKWELL
from tests.rig.waiting import wait_for


class Stack:
    def __init__(self, folder):
        self.port = unused_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = os.environ | {"TICKWELL_HOME": str(folder / "home")}

    def command(self, *arguments, stdin=None):
        done = subprocess.run(
            [TICKWELL, *arguments], env=self.env, input=stdin, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def token(self, role, *options):
        return self.command("token", role, "--role", role, *options)


@contextmanager
def running_stack(folder):
    stack, log = Stack(folder), folder / "up.log"
    command = [TICKWELL, "up", "--nodes", "1", "--port", str(stack.port)]
    with (
        log.open("w") as output,
        subprocess.Popen(command, env=stack.env, stdout=output, stderr=output) as up,
    ):
        try:
            wait_for(lambda: "Tickwell is at" in log.read_text() or up.poll(), "it is up", 60)
            assert up.poll() is None, log.read_text()
            yield stack
        finally:
            up.terminate()
    assert "Traceback" not in log.read_text(), log.read_text()
