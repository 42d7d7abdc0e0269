"""The slots that pass during a pause are one row of the history."""

import csv
import json
import re
from datetime import timedelta
from html import unescape

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from jobs.engine.sql import database_now
from jobs.models import Run, Trigger
from jobs.operations.access import Actor
from jobs.operations.pausing import set_group_paused, set_jobs_paused, set_triggers_paused
from jobs.operations.running import backfill
from jobs.operations.saving import delete_jobs
from tests.jobs.pages.conftest import collapsed, say_yes, signed_in, submit
from tests.rig.api import Caller
from tests.rig.engine import go_back, lead
from tests.rig.jobs import ADMIN, history, save
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.django_db(transaction=True)

ALICE, BOB = Actor("alice", "tests"), Actor("bob", "tests")
HOURLY = {"every": "1h"}
SWITCHES = {
    "its trigger": lambda job, paused: set_triggers_paused(ALICE, job.triggers.all(), paused),
    "its job": lambda job, paused: set_jobs_paused(ALICE, [job], paused),
    "the group default": lambda job, paused: set_group_paused(ALICE, "default", paused),
    "the cluster": lambda job, paused: set_group_paused(ALICE, "", paused),
}


def rows(job):
    return [(run.state, run.count, run.reason) for run in history(job)]


@pytest.mark.parametrize("has_leader", [False, True])
@pytest.mark.parametrize("scope", SWITCHES)
def test_a_pause_over_seven_slots_is_one_row_that_says_who_paused(scope, has_leader):
    job = save("job", HOURLY | {"max_runs": 9})

    SWITCHES[scope](job, True)
    for hours in (3, 4):
        go_back(hours=hours)
        if has_leader:
            lead()
    SWITCHES[scope](job, False)
    lead()

    assert rows(job) == [("skipped", 7, f"{scope} was paused by alice")]
    assert history(job)[0].last_slot - history(job)[0].scheduled_for == timedelta(hours=6)
    assert Trigger.objects.get().runs_left == 9


def test_a_waiting_slot_that_a_pause_skips_does_not_use_up_max_runs():
    job = save("job", {"every": "1h", "max_runs": 1})
    go_back(hours=1, seconds=10)
    lead()
    for paused in (True, False):
        set_jobs_paused(ADMIN, [job], paused)
    assert Run.objects.get().state == "skipped"
    assert Trigger.objects.get().next_at > database_now()


def test_a_pause_over_no_slot_leaves_no_row():
    job = save("job", HOURLY)

    set_jobs_paused(ALICE, [job], True)
    lead()
    set_jobs_paused(ALICE, [job], False)

    assert not Run.objects.exists()


def test_the_row_is_current_everywhere_during_the_pause_and_costs_no_write(capsys, call):
    job, browser = save("job", HOURLY), signed_in()
    set_jobs_paused(ALICE, [job], True)
    go_back(hours=1)
    lead()
    go_back(hours=6)
    [run] = history(job)

    with CaptureQueriesContext(connection) as statements:
        lead()

    assert not [one for one in statements if re.search(r"UPDATE jobs_|INSERT", one["sql"])]
    for page in ("/jobs/default/job/", "/runs/", f"/runs/{run.pk}/"):
        assert "<b>7 slots</b>" in collapsed(browser.get(page)), page
    assert '"readonly">7<' in browser.get(f"/admin/jobs/run/{run.pk}/change/").text
    exported = b"".join(browser.get("/runs/export/").streaming_content).decode()
    assert [row["count"] for row in csv.DictReader(exported.splitlines())] == ["7"]
    assert [row["count"] for row in Caller().every("runs")] == [7]
    call("runs", "--json")
    assert [row["count"] for row in json.loads(capsys.readouterr().out)] == [7]


def test_a_node_writes_the_row_during_the_pause(nodes):
    job = save("job", {"every": "1s"}, paused=True)

    nodes.start("a")

    [run] = wait_for(lambda: history(job), "the row is written")
    assert (run.state, run.reason) == ("skipped", "its job was paused by tester")


def test_the_reason_follows_the_pause_that_still_holds():
    job = save("job", HOURLY)

    set_jobs_paused(ALICE, [job], True)
    go_back(hours=1)
    set_group_paused(BOB, "", True)
    go_back(hours=1)
    set_jobs_paused(ALICE, [job], False)
    go_back(hours=3)
    set_group_paused(BOB, "", False)

    assert rows(job) == [
        ("skipped", 2, "its job was paused by alice"),
        ("skipped", 3, "the cluster was paused by bob"),
    ]


def test_an_edit_and_a_deletion_during_a_pause_close_its_row():
    job = save("job", HOURLY)
    set_jobs_paused(ALICE, [job], True)
    go_back(hours=2)

    save("job", {"every": "20m"})
    go_back(hours=1)
    delete_jobs(ADMIN, [job])

    assert rows(job) == [("skipped", count, "its job was paused by alice") for count in (2, 3)]


def test_a_backfill_starts_from_the_row():
    job, browser = save("job", HOURLY | {"jitter": "900ms"}), signed_in()
    set_jobs_paused(ALICE, [job], True)
    go_back(hours=7.5)
    set_jobs_paused(ALICE, [job], False)
    page = browser.get(f"/runs/{history(job)[0].pk}/").text
    form = unescape(re.search(r'id="backfill"[^>]*href="([^"]+)"', page)[1])

    say_yes(browser, form, submit(browser, form))

    assert len(history(job, cause="backfill")) == 7


def test_a_backfill_during_the_pause_does_not_take_the_rows_place():
    job = save("job", HOURLY)
    set_jobs_paused(ALICE, [job], True)
    go_back(hours=7)
    now = database_now()

    assert backfill(ADMIN, job, now - timedelta(hours=6.5), now) == 7

    assert [run.count for run in history(job, state="skipped")] == [7]
