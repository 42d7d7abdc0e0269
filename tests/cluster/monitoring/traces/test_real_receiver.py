"""otel-tui is a build of the OpenTelemetry Collector that shows on a terminal what it receives."""

import os
import pty
import select
import shutil
import socket
import subprocess
import termios
from contextlib import suppress

import pyte
import pytest

from cluster.models import TraceMark
from tests.rig.broker import free_ports
from tests.rig.jobs import outcome
from tests.rig.waiting import wait_for

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not shutil.which("otel-tui"), reason="otel-tui (conda-forge) is not on PATH"
    ),
]

TOKEN = "for-the-receiver"
ROWS, COLUMNS = 50, 200


class Viewer:
    def __init__(self):
        self.ports = dict(zip(("http/protobuf", "grpc"), free_ports(2), strict=True))
        self._terminal, its_end = pty.openpty()
        termios.tcsetwinsize(its_end, (ROWS, COLUMNS))
        self._screen = pyte.Screen(COLUMNS, ROWS)
        self._stream = pyte.ByteStream(self._screen)
        listens = ("--host", "127.0.0.1", "--http", self.ports["http/protobuf"])
        options = (*listens, "--grpc", self.ports["grpc"], "--disable-internal-metrics")
        self.process = subprocess.Popen(
            ["setsid", "--ctty", "otel-tui", *map(str, options)],
            env=os.environ | {"TERM": "xterm", "AUTH_TOKEN": TOKEN},
            **dict.fromkeys(("stdin", "stdout", "stderr"), its_end),
        )
        os.close(its_end)

    def text(self):
        while select.select([self._terminal], [], [], 0)[0]:
            self._stream.feed(os.read(self._terminal, 65536))
        return "\n".join(self._screen.display)

    def listens(self, protocol):
        self.text()
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.ports[protocol])):
            return True
        return False

    def shows(self, *texts):
        wait_for(lambda: all(each in self.text() for each in texts), f"it shows {texts}")

    def press(self, keys):
        os.write(self._terminal, keys)

    def close(self):
        print(self.text())
        self.process.kill()
        self.process.wait()
        os.close(self._terminal)


@pytest.fixture
def viewer():
    started = Viewer()
    yield started
    started.close()


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_a_workflow_arrives_as_one_trace(viewer, nodes, protocol):
    wait_for(lambda: viewer.listens(protocol), "the receiver listens")
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{viewer.ports[protocol]}",
        "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
        "OTEL_EXPORTER_OTLP_HEADERS": f"authorization=Bearer%20{TOKEN}",
        "OTEL_BSP_SCHEDULE_DELAY": "200",
    }
    node = nodes.start("a", env=env)
    steps = [{"name": "read", "shell": "printenv TRACEPARENT"}, {"name": "load"}]
    run = outcome("nightly", steps=steps)
    trace_id = run.children.get(step="read").output.split("-")[1]

    marks = TraceMark.objects.filter(passed__gte=run.pk).exclude(pending__contains=[run.pk])
    wait_for(marks.exists, "the receiver has taken the last span")
    viewer.shows("default/nightly")
    viewer.press(b"\x1b[B\r")  # Down to the trace, and into its timeline.
    viewer.shows("Trace Timeline", "default/nightly read", "default/nightly load", trace_id)
    assert node.stop() == 0
