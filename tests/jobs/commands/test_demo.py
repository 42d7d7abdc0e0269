from jobs.management.demo import add_once
from jobs.models import Job, Run
from jobs.operations.saving import delete_jobs, save_job
from jobs.queries.jobs import find_job
from tests.rig.jobs import ADMIN, ended, spec, start
from tests.rig.waiting import wait_for


def test_the_demo_jobs_really_work(nodes, target):
    nodes.start("a")
    add_once(target.url)
    jobs = Job.objects.exclude(name="after-counting")

    states = {run.job.name: ended(run).state for run in [start(job) for job in jobs]}

    assert states.pop("flaky") in ("succeeded", "failed")
    assert set(states.values()) == {"succeeded"}
    assert target.calls_to("/accounts/login/")
    wait_for(Run.objects.filter(cause="follower", state="succeeded").exists, "the follower runs")


def test_the_demo_does_not_come_back_once_it_is_edited_or_deleted(db):
    add_once("http://127.0.0.1:8000")
    save_job(ADMIN, spec("mine"), replacing=find_job(ADMIN, "demo/flaky"))
    delete_jobs(ADMIN, list(Job.objects.filter(group="demo")))

    add_once("http://127.0.0.1:8000")

    assert [*map(str, Job.objects.all())] == ["default/mine"]


def test_the_demos_call_follows_the_dashboard_to_another_port_until_someone_edits_it(db):
    def job():
        return find_job(ADMIN, "demo/check-sign-in-page")

    add_once("http://127.0.0.1:8000")
    add_once("http://127.0.0.1:9000")
    assert job().spec.http.url == "http://127.0.0.1:9000/accounts/login/"

    save_job(ADMIN, spec(job().name, group="demo", http="http://127.0.0.1:1/"), replacing=job())
    add_once("http://127.0.0.1:8000")
    assert job().spec.http.url == "http://127.0.0.1:1/"
