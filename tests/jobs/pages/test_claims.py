"""A page claims only what it has checked."""

import re
from html import unescape

import pytest

from cluster.monitoring.tallies import tally
from jobs.operations import pausing
from jobs.queries import history
from tests.cluster.monitoring.test_metrics import values
from tests.jobs.pages.conftest import (
    ROOT,
    add_job,
    add_run,
    collapsed,
    form_in,
    question_in,
    submit,
)
from tests.rig.api import Caller


def test_causes_are_for_the_period_that_was_clicked_and_say_when_they_are_partial(
    browser, monkeypatch
):
    browser.cookies["tickwell_zone"] = "Asia%2FKolkata"
    job = add_job()
    for seconds in (60, 70, 80, 7200, 7300):
        add_run(job, "failed", seconds, reason="HTTP 503")
    for _ in range(3):
        tally()
    link = unescape(
        re.search(r'href="([^"]+)"\s*>See the causes', browser.get("/?period=1h").text)[1]
    )
    assert ">3 runs<" in browser.get(link).text
    monkeypatch.setattr(history, "MOST_RUNS_COUNTED", 2)
    assert ">2+ runs<" in browser.get(link).text


@pytest.mark.parametrize(
    ("group", "holder"), [("default", "the group default"), ("", "the cluster"), ("other", None)]
)
def test_a_resume_says_what_still_holds_the_jobs(browser, group, holder):
    jobs = [add_job(name, triggers=[{"every": "1h"}], paused=True) for name in "abc"]
    pausing.set_group_paused(ROOT, group, True)
    ids = [job.pk for job in jobs]
    for url, posted in [
        ("/jobs/-/resume/", {"job": ids}),
        ("/triggers/resume/", {"trigger": jobs[0].triggers.get().pk}),
        ("/admin/jobs/job/", {"action": "resume", "_selected_action": ids}),
    ]:
        said = re.search(r"Resumed [^<]*", browser.post(url, posted, follow=True).text)[0]
        assert said.partition(". ")[2] == (f"But {holder} is still paused." if holder else "")


@pytest.mark.parametrize(("triggers", "paused"), [(1, True), (2, False)])
def test_a_job_is_paused_when_all_its_triggers_are(browser, capsys, triggers, paused, call):
    add_job("on-request")
    job = add_job(triggers=[{"every": f"{hours + 1}h"} for hours in range(triggers)])
    pausing.set_triggers_paused(ROOT, job.triggers.all()[:1], True)
    listing = browser.get("/jobs/?state=paused")
    assert (listing.context["counts"]["paused"], listing.context["counts"]["active"]) == (
        paused,
        2 - paused,
    )
    assert ("Paused</span>" in listing.text) == paused
    assert ("Every trigger is paused" in browser.get("/jobs/default/report/").text) == paused
    assert Caller().get("jobs/default/report/status").json()["paused"] == paused
    assert values()["jobs", "paused"] == paused
    call("jobs")
    assert ("paused" in capsys.readouterr().out) == paused
    said = browser.post("/jobs/-/resume/", {"job": job.pk}, follow=True).text
    assert ("every trigger of default/report is still paused" in said) == paused


def test_a_crowded_minute_names_the_jobs_that_crowd_it_and_not_a_steady_one(browser):
    add_job("steady", triggers=[{"cron": "*/5 * * * * *"}])
    for number in range(6):
        add_job(f"nine-{number}", triggers=[{"cron": "0 9 * * *", "name": str(number // 2)}])
    response = browser.get("/upcoming/")
    assert {
        (runs, job.name[:4], others) for _, runs, job, others in response.context["crowded"]
    } == {(18, "nine", 5)}
    assert "and 5 more" in collapsed(response)


def test_a_failure_whose_retry_succeeded_says_so_and_is_not_retried_in_the_admin(browser):
    failed = add_run(job := add_job(), "failed")
    mended = add_run(job, slot=failed.slot, attempt=2)
    for page in ("/runs/?state=failed", "/jobs/default/report/", f"/runs/{failed.pk}/"):
        text = collapsed(browser.get(page))
        assert "Attempt 2: succeeded" in text
        assert "Run again" in text

    def retry(run):
        posted = {"action": "retry", "_selected_action": run.pk}
        return browser.post("/admin/jobs/run/", posted, follow=True).text

    assert "has since succeeded, so nothing was started" in retry(failed)
    assert job.runs.count() == 2
    retry(mended)
    assert job.runs.count() == 3


@pytest.mark.parametrize("attempt", [1, 2], ids=["from a stale page", "from a fresh one"])
def test_work_that_succeeded_is_repeated_only_after_a_yes_about_that_success(browser, attempt):
    failed = add_run(job := add_job(), "failed")
    mended = add_run(job, slot=failed.slot, attempt=2)
    posted = {"run": job.runs.get(attempt=attempt).pk, "next": "/runs/"}
    question = question_in(browser.post("/runs/retry/", posted, follow=True))
    assert question.consequence == f"Attempt 2 (run {mended.pk}) has already succeeded."
    assert not question_in(browser.get("/runs/"))
    assert job.runs.count() == 2

    posted["confirmed"] = question.fingerprint
    browser.post("/runs/retry/", posted)
    assert job.runs.filter(attempt=3).update(state="succeeded", finished_at=mended.finished_at)
    assert "Attempt 3" in question_in(browser.post("/runs/retry/", posted, follow=True)).consequence
    assert job.runs.count() == 3


def previewed(browser, job, **changes):
    form = form_in(browser.get(f"/jobs/default/{job.name}/edit/" if job else "/jobs/-/new/"))
    key = "0" if job else next(k for k in form if k.endswith("-cron")).split("-")[1]
    form |= {f"trigger-{key}-{name}": value for name, value in changes.items()}
    return browser.post(f"/triggers/preview/{key}/", form).context["preview"]


@pytest.mark.parametrize("changes", [{}, {"name": "renamed"}, {"cron": "0 10 29 2 *"}])
def test_a_preview_with_jitter_has_the_times_that_the_saved_job_gets(browser, changes):
    job = add_job(triggers=[{"cron": "0 9 29 2 *", "jitter": "30m"}])
    preview = previewed(browser, job, **changes)
    submit(browser, "/jobs/default/report/edit/", {f"trigger-0-{k}": v for k, v in changes.items()})
    assert preview.times[0][0] == job.triggers.get().next_at


def test_a_new_triggers_preview_makes_up_no_jitter(browser):
    trigger = {"cron": "0 9 29 2 *", "jitter": "30m"}
    preview = previewed(browser, None, timezone="UTC", **trigger)
    reply = Caller().post("triggers/preview", {"trigger": trigger}).json()
    assert f"{preview.times[0][0]:%T}" == reply["times"][0][11:19] == "09:00:00"
    assert preview.remark == reply["remark"] == "Jitter adds up to 30m, fixed when it is saved."


@pytest.mark.parametrize(
    ("used", "changes", "count"),
    [(3, {}, 0), (2, {}, 1), (3, {"max_runs": 5}, 2), (3, {"every": "2h"}, 3)],
)
def test_a_preview_has_only_the_runs_that_max_runs_leaves(browser, used, changes, count):
    job = add_job(triggers=[{"every": "1h", "max_runs": 3}])
    job.triggers.update(planned=used)
    preview = previewed(browser, job, **changes)
    assert len(preview.times) == count
    assert (preview.remark == "It has used its 3 runs.") == (count == 0)
