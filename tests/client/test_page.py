"""Runs the first steps of docs/django-tasks.md as they are written, in a new virtualenv."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rig.nodes import ROOT
from tests.rig.projects import provided
from tests.rig.stack import running_stack

pytestmark = pytest.mark.slow

_, *STEPS = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/django-tasks.md").read_text(), re.DOTALL)


def wheel(folder):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT / "client"]
    subprocess.run(build, check=True, capture_output=True)
    return str(*folder.glob("*.whl"))


def git_url(folder):
    """Of the files as they are now, which may not be committed."""
    shutil.copytree(ROOT / "client", folder / "client")
    for command in ("init -q", "add .", "-c user.name=t -c user.email=t@example.com commit -qm t"):
        subprocess.run(["git", *command.split()], cwd=folder, check=True)
    return f"git+{folder.as_uri()}#subdirectory=client"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_a_new_project_gets_a_nightly_command_and_a_deferred_task(source, tmp_path):
    wheels = provided("wheels")
    with running_stack(tmp_path) as stack:
        env = stack.env | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "TICKWELL_URL": stack.url,
            "CLIENT": source(tmp_path / "source"),
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": str(wheels),
            "PIP_NO_COMPILE": "0",  # To pip, this means "don't compile".
        }
        del env["DJANGO_SETTINGS_MODULE"]
        script = ["bash", "-euo", "pipefail", "-c", "".join(STEPS)]
        done = subprocess.run(
            script, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=240
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert done.stdout.endswith("Welcome, Ada\n")
        assert "tickwell.W" not in done.stderr
        assert "shop/clear-sessions" in stack.command("runs", "--state", "succeeded")
        assert "03:30" in stack.command("jobs")
    installed = {path.name for path in tmp_path.glob("shop/.venv/lib/*/site-packages/*")}
    assert "tickwell_client" in installed
    assert installed.isdisjoint({"jobs", "cluster", "scheduler_site"})
