"""docs/first-hour.md, typed as it is written, with only its two ports changed."""

import os
import subprocess
import tarfile
from contextlib import closing

import pytest

from tests.cluster.database.failover.machines import lasting_port
from tests.rig.manual import Terminal, blocks
from tests.rig.nodes import ROOT

pytestmark = pytest.mark.slow


def what_make_runs(command):
    """Without installing anything. `make up` itself can't be given another port."""
    dry_run = [*command.split(), "--dry-run", "--assume-old=install", "--no-print-directory"]
    return subprocess.check_output(dry_run, cwd=ROOT, text=True).strip()


def test_a_job_an_alert_and_a_killed_node(tmp_path):
    port = lasting_port()
    make, greeting, *steps = blocks("first-hour", replacing={"8000": port, "6060": lasting_port()})
    own = ("TICKWELL_", "DJANGO_", "XDG_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(own)}
    env["HOME"] = str(tmp_path)

    with (
        closing(Terminal(env, ROOT, tmp_path / "first.log")) as first,
        closing(Terminal(env, ROOT, tmp_path / "second.log")) as second,
    ):
        first.type(f"{what_make_runs(make.text)} --port {port} &")
        try:
            first.shows(greeting.text)
            second.follow(steps, may_fail=["tickwell run tour/archive --wait"])
        finally:
            first.type("kill $!; wait $!")

    [archive] = tmp_path.glob("tour/notes-*.tar.gz")
    with tarfile.open(archive) as saved:
        assert saved.extractfile("notes/monday.txt").read() == b"Buy milk\n"
    assert (tmp_path / ".local/share/tickwell/database").is_dir()
    assert "Traceback" not in first.log.read_text() + second.log.read_text()
