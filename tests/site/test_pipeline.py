"""The manual's pipeline, as it is written, against a web server, with only a URL and a token."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import requests

from tests.jobs.jobfile.files import write
from tests.rig.processes import TICKWELL

MANUAL = (Path(__file__).parents[2] / "docs/git.md").read_text()
FILES = {name: text for text, name in re.findall(r"```yaml\n(# (\S+)\n.*?)```", MANUAL, re.DOTALL)}
TOKENS, PULL_REQUEST, DEPLOY, DRIFT, ROLLBACK = re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL)
NIGHTLY = "jobs/billing/nightly.yaml"
PATH = f"{Path(TICKWELL).parent}:{os.defpath}"


@pytest.mark.slow
def test_a_folder_goes_through_validate_plan_apply_drift_and_rollback(
    serve, tickwell_env, tmp_path
):
    def run(script, status=0, env=None):
        done = subprocess.run(
            ["bash", "-ec", script],
            env=(env or pipeline) | {"PATH": PATH},
            cwd=repository,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def api(method, path, body=None):
        headers = {"Authorization": f"Bearer {deploy}"}
        reply = requests.request(
            method, f"{url}/api/v1/{path}", json=body, headers=headers, timeout=30
        )
        assert reply.ok, reply.text
        return reply

    def commit(old, new):
        assert old in FILES[NIGHTLY]
        write(repository, {NIGHTLY: FILES[NIGHTLY].replace(old, new)})

    write(repository := tmp_path / "repository", FILES)
    url = serve("web", "--port", 0).url.rstrip("/")
    plan, deploy = run(f"{TOKENS}echo $PLAN_TOKEN $DEPLOY_TOKEN", env=tickwell_env).split()
    pipeline = {"TICKWELL_URL": url, "PLAN_TOKEN": plan, "DEPLOY_TOKEN": deploy}
    pipeline["HOME"] = str(home := tmp_path / "no-home")

    commit("0 2 * * *", "61 25 * * *")
    assert re.search(r"```\n(jobs/.*)…", MANUAL)[1] in run(PULL_REQUEST, 1)

    write(repository, FILES)
    planned = run(PULL_REQUEST)
    assert "Valid: 2 jobs in 2 files." in planned
    assert "+  command: /srv/billing/tidy --days 30\n" in planned
    assert "is a planner" in run(DEPLOY.replace("$DEPLOY_TOKEN", "$PLAN_TOKEN"), 1)
    assert api("GET", "jobs").json()["items"] == []

    assert run(DEPLOY).endswith("3 created.\n")
    assert run(DRIFT).startswith("3 unchanged.")
    report = api("GET", "jobs/billing/report").json()
    assert report["http"]["url"] == "https://billing.example.com/report"

    edited = api("PUT", "jobs/billing/report", report | {"retries": 9})
    assert NIGHTLY in edited.headers["Tickwell-Warnings"]
    assert "-retries: 9\n" in run(DRIFT, 2)
    assert "the next apply" in run(ROLLBACK)
    run(DRIFT)

    commit("}}/report", "}}/wrong")
    assert run(DEPLOY).endswith("1 changed, 2 unchanged.\n")
    run(ROLLBACK)
    assert api("GET", "jobs/billing/report").json() == report
    assert "+  url: https://billing.example.com/wrong\n" in run(DRIFT, 2)
    write(repository, FILES)
    run(DRIFT)

    api("PUT", "jobs/billing/stray", {"shell": {"command": "true"}})
    assert "deleted job billing/stray" in run(DRIFT, 2)
    body = json.loads(re.search(r"```json\n(.*?)```", MANUAL, re.DOTALL)[1])
    assert api("POST", "apply/files", body).json()["items"][0]["after"] == {"size": 8}
    assert run(DEPLOY).endswith("1 changed, 1 deleted, 2 unchanged.\n")
    assert {entry["actor"] for entry in api("GET", "audit?q=billing").json()["items"]} == {
        "token deploy"
    }
    assert not home.exists()
