"""The examples that open the pages about commands, the API, alerts, metrics and access."""

import json
import os
import subprocess
import sys

from jobs.models import Job, Run, Task
from tests.jobs.jobfile.files import apply
from tests.rig import engine
from tests.rig.alerts import posted, run_to, send_all, webhook
from tests.rig.api import new_token
from tests.rig.jobs import ended, save, start
from tests.rig.manual import opening
from tests.rig.nodes import ROOT

SITE, PUBLIC_SITE = "http://127.0.0.1:8000", "https://tickwell.example.com"


def test_commands_remote_commands_and_metrics(nodes, terminal, site_url):
    nodes.launch("node-1")
    once = "((TICKWELL_ATTEMPT > 1)) || { echo 'The ledger is locked.'; exit 3; }"
    failed = ended(start(save("report", group="billing", shell=f"{once}; echo Sent 40 invoices.")))
    places = {"812": failed.pk, "0.004s": "…", "1.312s": "…"}
    terminal.follow(opening("commands", places))

    nodes.leader()
    terminal.follow(opening("monitoring", {PUBLIC_SITE: site_url}))

    save("report", group="billing", shell="echo from afar")
    terminal.type("unset DATABASE_URL TICKWELL_SECRET_KEY")
    terminal.follow(opening("remote", {PUBLIC_SITE: site_url, "tw_…": new_token("operator")}))
    terminal.shows("billing/report  active …\nfrom afar")


def test_api(terminal, site_url):
    terminal.follow(opening("api", {SITE: site_url}))

    run = Run.objects.get(cause="manual")
    assert (str(run.job), run.params) == ("billing/report", {"month": 3})
    listed = json.loads(terminal.output[terminal.output.index('{"items"') :])
    assert run.pk in [each["id"] for each in listed["items"]]


def test_security(terminal, site_url):
    save("report", group="billing"), save("wages", group="payroll")

    terminal.follow(opening("security", {SITE: site_url}))

    assert Run.objects.get().job == Job.objects.get(group="billing")


def test_alerts(terminal, folder, target):
    (folder / "slack-url.txt").write_text(f"{webhook(target)}\n")
    secret, file = opening("alerts")
    terminal.type(secret.text)
    apply(file.text)

    run_to(save(), "failed", node := engine.node("a"))
    send_all(node)

    assert [each["title"] for each in posted(target)] == ["Tickwell: default/job: failed"]


def test_client(transactional_db, site_url):
    _, program = opening("client")
    env = {"TICKWELL_URL": site_url, "TICKWELL_TOKEN": new_token("editor")}

    subprocess.run(
        [sys.executable, "-c", program.text], cwd=ROOT / "client", env=os.environ | env, check=True
    )

    task = Task.objects.get()
    assert (task.key, task.outcome) == ("orders/1042", "cancelled")
    assert round((task.at - task.created_at).total_seconds() / 3600) == 2
