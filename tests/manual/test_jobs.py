"""The examples that open the pages about writing jobs."""

import getpass
import json
from datetime import timedelta

from jobs.models import Job, Run
from jobs.operations.access import Actor
from jobs.operations.saving import save_jobs
from tests.jobs.jobfile.files import apply
from tests.rig.apps import INTERPRETER, copy_project
from tests.rig.jobs import ended, spec, start
from tests.rig.manual import examples, opening, script
from tests.rig.waiting import wait_for

SERVICE = "http://127.0.0.1:6060"


def run_of(page, replacing):
    """Of the one job in the page's first job file."""
    [name] = apply(examples(page, "yaml", replacing=replacing)[0])
    return ended(start(Job.objects.get(name=name.partition("/")[2])))


def test_the_jobs_that_call_a_service(nodes, target, terminal):
    nodes.launch("a")

    assert run_of("../README", {SERVICE: f"{target.url}/readme"}).state == "succeeded"
    assert target.calls_to("/readme/report")[0].method == "POST"

    assert run_of("calls", {SERVICE: target.url}).state == "succeeded"
    assert json.loads(target.calls_to("/report")[0].body) == {"days": 7}

    failed = run_of("policies", {SERVICE: f"{target.url}/status/503"})
    retry = Run.objects.get(slot=failed.slot, attempt=2)
    assert timedelta(seconds=10) <= retry.due_at - failed.finished_at <= timedelta(seconds=12)

    apply(opening("schedules", {SERVICE: f"{target.url}/easter"})[0].text)
    terminal.type("tickwell backfill morning-report --from 2026-04-02 --to 2026-04-08")
    wait_for(lambda: len(target.calls_to("/easter")) >= 2, "two working days run")
    assert [call.headers["tickwell-scheduled-for"] for call in target.calls_to("/easter")] == [
        "2026-04-02T09:00:00+02:00",
        "2026-04-07T09:00:00+02:00",
    ]


def test_django_projects(nodes, terminal, folder):
    nodes.launch("a")
    project = copy_project(folder / "shop")
    (project / "reports.py").write_text("def digest(days):\n    print(days + 1)\n")
    places = {"/srv/shop/.venv/bin/python": INTERPRETER, "/srv/shop": project}
    file, commands = opening("django-projects", places)
    (folder / "jobs.yaml").write_text(file.text)

    assert "purged 3 days" in terminal.type(commands.text)
    assert ended(start(Job.objects.get(name="digest"))).output == "8\n"


def test_job_file(terminal, folder):
    file, commands = opening("job-file")
    (folder / "jobs.yaml").write_text(file.text)

    terminal.type(commands.text)

    assert Job.objects.count() == 3
    assert apply((folder / "stored.yaml").read_text()) == {}


def test_moving_in(terminal):
    terminal.type("crontab() { echo '30 2 * * * /usr/local/bin/backup --all'; }")

    terminal.follow(opening("moving-in"))

    definition = Job.objects.get().definition
    assert definition["shell"]["command"] == "/usr/local/bin/backup --all"
    assert definition["nodes"] == ["web-1"]


def test_versions(terminal):
    deploy, ann = Actor("token deploy", "API"), Actor("ann", "browser")
    for actor, command, retries in (deploy, "report", 1), (ann, "report", 2), (deploy, "reprot", 2):
        job = spec("report", group="billing", shell=f"./{command} --all", retries=retries)
        save_jobs(actor, [job])

    terminal.follow(opening("versions"))

    assert Job.objects.get().definition["shell"] == {"command": "./report --all"}


def test_processes_and_what_a_job_gets(nodes, folder):
    nodes.launch("a", env={"AWS_REGION": "north", "OTHER": "kept back"})
    program = script(folder / "program", 'echo "$USER $AWS_REGION $OTHER $*"')
    me = getpass.getuser()

    places = {"./deploy": "./program", "/srv/site": folder, "user: deploy": f"user: {me}"}
    assert run_of("processes", places).output.split() == [me, "north"]

    invoiced = run_of("variables-and-headers", {"./invoice": program})
    assert invoiced.output.endswith(f" --once-for {invoiced.slot}\n")
