import csv
import re
from datetime import datetime, timedelta
from html import unescape

import pytest
from django.utils import timezone

from jobs.models import AuditEntry, Job, Pause, Pool, Run
from jobs.operations import pausing
from jobs.operations.calendars import save_calendars
from jobs.operations.pools import save_pools
from jobs.pages.forecast import forecast
from jobs.queries import history
from jobs.schedules import CalendarSpec
from tests.jobs.pages.conftest import ROOT, add_job, add_run, collapsed


def ids_in(response, kind):
    return [int(pk) for pk in re.findall(rf'<(?:tr|li) id="{kind}-(\d+)"', response.text)]


def every_run(browser, url):
    found = []
    while True:
        response = browser.get(url)
        found += ids_in(response, "run")
        if not (older := re.search(r'id="older" [^>]*href="([^"]+)"', response.text)):
            return found
        url = "/runs/" + unescape(older[1])


def test_jobs_are_searched_filtered_and_sorted(browser):
    nightly = add_job("a", group="ops", description="Nightly backup", triggers=[{"every": "2h"}])
    soon = add_job("b", group="ops", triggers=[{"every": "1h"}])
    paused = add_job("c", paused=True, triggers=[{"every": "1s"}])
    Job.objects.filter(pk=soon.pk).update(failures=2)
    add_run(nightly, "running")
    for query, jobs in {
        "": [paused, nightly, soon],
        "q=BACKUP+ops/": [nightly],
        "group=ops": [nightly, soon],
        "state=failing": [soon],
        "state=paused": [paused],
        "state=running": [nightly],
        "sort=next": [soon, nightly, paused],
        "sort=failures&page=99": [soon, paused, nightly],
    }.items():
        assert ids_in(browser.get(f"/jobs/?{query}"), "job") == [job.pk for job in jobs], query
    assert "<title>(1 failing) Jobs" in browser.get("/jobs/").text


def test_jobs_are_paged_by_their_next_run_however_many_triggers_each_has(browser):
    busy = add_job("z", triggers=[{"every": f"{n}s"} for n in range(600, 700)])
    hourly = [add_job(f"j{99 - n}", triggers=[{"every": f"{n}h"}]) for n in range(1, 60)]
    manual = [add_job(name, triggers=[]) for name in "ab"]

    pages = [ids_in(browser.get(f"/jobs/?sort=next&page={n}"), "job") for n in (1, 2)]

    assert pages[0] + pages[1] == [job.pk for job in (busy, *hourly, *manual)]
    assert ids_in(browser.get("/upcoming/"), "next") == [job.pk for job in (busy, *hourly[:9])]


def test_up_next_passes_over_a_slot_that_a_calendar_excludes(browser):
    now = timezone.now()
    dates = [(now + timedelta(days=n)).date() for n in range(3)]
    save_calendars(ROOT, [CalendarSpec(name="shut", exclude={"dates": dates})])
    shut = add_job("shut", triggers=[{"every": "1h", "calendar": "shut"}])
    daily = add_job("daily", triggers=[{"every": "24h"}])

    assert ids_in(browser.get("/upcoming/"), "next") == [daily.pk, shut.pk]


def test_a_selection_is_paused_run_and_deleted_in_the_users_name(browser):
    chosen = {"job": [add_job("a").pk, add_job("b").pk], "next": "/jobs/?q=a"}
    assert browser.post("/jobs/-/pause/", chosen).url == "/jobs/?q=a"
    assert Job.objects.filter(paused=True).count() == 2
    browser.post("/jobs/-/run/", chosen)
    assert Run.objects.count() == 2
    browser.post("/jobs/-/delete/", chosen)
    assert not Job.objects.exists()
    assert AuditEntry.objects.filter(interface="browser").count() == 6
    assert "This job was deleted" in browser.get("/jobs/default/a/").text


def test_a_refusal_is_a_message_and_never_leads_off_the_site(browser):
    first = add_job("first")
    add_job("second", triggers=[{"after": "first"}])
    posted = {"job": first.pk, "next": "//elsewhere.invalid/"}
    response = browser.post("/jobs/-/delete/", posted, follow=True)
    assert response.redirect_chain == [("/", 302)]
    assert "be deleted while default/second runs after it" in response.text


def test_a_trigger_a_group_and_the_cluster_are_paused_and_resumed(browser):
    trigger = add_job(triggers=[{"every": "1h"}]).triggers.get()
    browser.post("/triggers/pause/", {"trigger": trigger.pk})
    assert "Resume trigger" in browser.get("/jobs/default/report/").text
    browser.post("/groups/pause/")
    assert not Pause.objects.exists()
    for group in ("default", ""):
        browser.post("/groups/pause/", {"group": group})
    assert "The cluster is paused" in browser.get("/runs/").text
    assert "Its group is paused" in browser.get("/jobs/default/report/").text
    for group in ("default", ""):
        browser.post("/groups/resume/", {"group": group})
    assert not Job.objects.get().held


def test_pools_are_saved_refused_and_deleted(browser):
    assert "Must be at least 1" in browser.post("/pools/", {"name": "few", "size": "0"}).text
    assert "A name is one line" in browser.post("/pools/", {"name": "a/b", "size": "1"}).text
    browser.post("/pools/", {"name": "few", "size": "3"})
    assert "0 of 3" in browser.get("/pools/").text
    browser.post("/pools/delete/", {"pool": Pool.objects.get().pk})
    assert not Pool.objects.exists()


def test_the_history_says_why_each_slot_has_not_run(browser):
    save_pools(ROOT, {"few": 1})
    job, other = add_job(pool="few"), add_job("other", pool="few")
    running = add_run(job, "running", pool="few")
    add_run(job, "waiting")
    add_run(job, "waiting", held=True)
    add_run(job, "waiting", attempt=2, due_at=timezone.now() + timedelta(minutes=5, seconds=30))
    add_run(job, "missed", count=5760, last_slot=timezone.now(), reason="no node could start it")
    planned = add_run(job, "waiting", ago=-10)
    add_run(other, "waiting", pool="few")
    response = browser.get("/jobs/default/report/")
    for why in (f"behind run {running.pk}", "held until", "retry due in 5 min", "5,760 slots"):
        assert why in response.text
    assert planned.pk not in ids_in(response, "run")
    assert "the pool few is full" in browser.get("/jobs/default/other/").text


@pytest.mark.parametrize("query", ["", "node=b", "state=failures&node=b", "reason=boom"])
def test_paging_shows_each_run_once_even_when_a_search_stops_early(browser, monkeypatch, query):
    monkeypatch.setattr(history, "MOST_SEARCHED", 17)
    job, due = add_job(), timezone.now() - timedelta(minutes=1)
    runs = [add_run(job, scheduled_for=due - timedelta(seconds=n // 40)) for n in range(120)]
    rare = runs[::23]
    Run.objects.filter(pk__in=[run.pk for run in rare]).update(
        node="b", state="lost", reason="boom"
    )
    expected = sorted(rare if query else runs, key=lambda run: (run.scheduled_for, run.pk))
    assert every_run(browser, f"/runs/?{query}") == [run.pk for run in reversed(expected)]


def test_runs_are_filtered_by_job_and_time_and_failures_grouped(browser):
    job, other = add_job(), add_job("other", group="ops")
    old, new = add_run(job, "failed", 7200, reason="boom"), add_run(other, "failed", reason="boom")
    hour_ago = f"{timezone.now() - timedelta(hours=1):%Y-%m-%dT%H:%M}"
    assert ids_in(browser.get("/runs/?job=other"), "run") == [new.pk]
    assert ids_in(browser.get(f"/runs/?until={hour_ago}"), "run") == [old.pk]
    assert ids_in(browser.get(f"/runs/?since={hour_ago}"), "run") == [new.pk]
    rows = collapsed(browser.get("/runs/")).split("</li>")
    assert any(re.search(r"boom ?</a>.*2 jobs.*2 runs", row) for row in rows)


@pytest.mark.parametrize("query", ["job=absent", "since=soon", "state=odd", "before=9" + "9" * 30])
def test_a_bad_filter_is_said_to_be_bad_rather_than_ignored(browser, query):
    add_run(add_job())
    assert "A filter is not valid" in browser.get(f"/runs/?{query}").text
    assert browser.get(f"/runs/export/?{query}").status_code == 400


def test_the_export_keeps_a_formula_as_text(browser):
    add_run(add_job(group="=cmd"), "failed", reason='@SUM(1,"2")\nmore', code=-9)
    text = b"".join(browser.get("/runs/export/").streaming_content).decode("utf-8-sig")
    [row] = csv.DictReader(text.splitlines(keepends=True))
    assert (row["job"], row["reason"], row["code"]) == ("'=cmd/report", '\'@SUM(1,"2")\nmore', "-9")


def test_the_export_has_the_viewers_zone_and_each_runs_lateness_and_duration(browser):
    ran, _ = add_run(job := add_job()), add_run(job, "skipped", 90)
    browser.cookies["tickwell_zone"] = "Asia/Kolkata"
    text = b"".join(browser.get("/runs/export/").streaming_content).decode("utf-8-sig")
    first, second = csv.DictReader(text.splitlines())
    assert (first["started_at"][-6:], first["time_zone"]) == ("+05:30", "Asia/Kolkata")
    assert datetime.fromisoformat(first["started_at"]) == ran.started_at
    assert (first["lateness_seconds"], first["duration_seconds"]) == ("0.010", "0.990")
    assert (second["lateness_seconds"], second["duration_seconds"]) == ("", "")


def test_a_run_is_cancelled_once_and_then_retried(browser):
    run = add_run(add_job(), "waiting")
    browser.post("/runs/cancel/", {"run": run.pk})
    assert "already ended" in browser.post("/runs/cancel/", {"run": run.pk}, follow=True).text
    assert "Attempt 2" in browser.post("/runs/retry/", {"run": run.pk}, follow=True).text


@pytest.mark.parametrize(
    "trigger",
    [{"cron": "*/7 3-5 * * *"}, {"cron": "0 9 * * mon"}, {"every": "7m"}, {"every": "100s"}],
)
def test_the_forecast_agrees_with_stepping_through_the_timetable(db, trigger):
    stored = add_job(triggers=[trigger]).triggers.get()
    add_job("twin", triggers=[trigger]).triggers.update(anchor=stored.anchor)
    ahead = forecast(ROOT, timezone.now())
    stepped, timetable = [0] * len(ahead.minutes), stored.timetable({})
    at = timetable.next_after(ahead.start - timedelta(microseconds=1))
    while (minute := (at - ahead.start) // timedelta(minutes=1)) < len(stepped):
        stepped[minute] += 2
        at = timetable.next_after(at)
    assert any(stepped)
    assert ahead.minutes == stepped


def test_upcoming_counts_max_runs_and_follows_a_pause_at_once(browser):
    jobs = [add_job(name, triggers=[{"every": "2h", "max_runs": 3}]) for name in "ab"]
    assert "6 runs in the next 24 hours and 6 in" in collapsed(browser.get("/upcoming/"))
    pausing.set_jobs_paused(ROOT, jobs[:1], True)
    assert "3 runs in the next 24 hours" in browser.get("/upcoming/").text
