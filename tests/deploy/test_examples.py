"""The files for systemd and nginx, the Dockerfile, and the pages that point to them."""

import re
import tomllib

import pytest

from jobs.schedules import parse_duration
from tests.deploy.conftest import DEPLOY, tool
from tests.rig.nodes import ROOT
from tests.rig.tls import Authority


def test_systemd_gives_a_node_a_minute_more_than_its_grace():
    unit = (DEPLOY / "systemd/tickwell-node.service").read_text()
    grace, limit = (re.search(rf"{key}(\d+m)", unit)[1] for key in ("--grace ", "TimeoutStopSec="))
    assert (parse_duration(limit) - parse_duration(grace)).total_seconds() == 60


def test_nginx_accepts_its_example(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/sbin", prepend=":")
    pem = Authority(tmp_path).issue("tickwell.example.com")
    example = re.sub(r"/etc/ssl/\S+\.pem", str(pem), (DEPLOY / "nginx.conf").read_text())
    example = example.replace("listen 443", f"listen unix:{tmp_path}/s")  # The check binds it.
    folders = (f"{k}_temp_path .;" for k in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    settings = f"pid pid; events {{}} http {{ access_log off; {' '.join(folders)} {example} }}"
    (tmp_path / "nginx.conf").write_text(settings)

    checked = tool("nginx", "-t", "-e", "stderr", "-p", tmp_path, "-c", "nginx.conf")

    assert checked.returncode == 0, checked.stderr


def test_a_build_of_the_image_is_sent_all_that_the_package_is_made_of():
    sent = set(re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    folders = project["tool"]["hatch"]["build"]["targets"]["wheel"]["only-include"]
    assert sent == {*folders, "pyproject.toml", "constraints.txt"}
    assert project["project"].keys().isdisjoint({"readme", "license-files"})


@pytest.mark.parametrize("page", ["deployment.md", "containers.md", "calls.md"])
def test_the_docs_name_files_that_exist(page):
    paths = re.findall(r"\bdeploy/[\w/.*-]*\w", (ROOT / "docs" / page).read_text())
    assert paths
    assert [path for path in paths if not any(ROOT.glob(path))] == []
