"""Two real nodes fire daily jobs, as the database's clock is stepped from one day to the next."""

import json
import os
import subprocess
from datetime import datetime
from uuid import uuid4

import psycopg
import pytest

from tests.rig.clock import LIBRARY, database_with_a_clock
from tests.rig.nodes import Nodes
from tests.rig.processes import TICKWELL
from tests.rig.waiting import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not LIBRARY, reason="faketime is not installed")]

SECONDS_AHEAD = 3
HISTORY = """SELECT name, scheduled_for, state, reason FROM jobs_run
    JOIN jobs_job ON jobs_job.id = job_id WHERE scheduled_for <= now() ORDER BY scheduled_for"""


def tickwell(env, *arguments, **options):
    subprocess.run([TICKWELL, *arguments], env=env, text=True, check=True, **options)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with database_with_a_clock(tmp_path_factory.mktemp("days")) as (database, clock):
        tickwell(os.environ | {"DATABASE_URL": database.url}, "migrate")
        yield database.url, clock


class Days:
    def __init__(self, url, clock, nodes, target):
        self.url, self.clock, self.nodes, self.target = url, clock, nodes, target

    def ask(self, sql):
        with psycopg.connect(self.url) as connection:
            return connection.execute(sql).fetchall()

    def live_through(self, moments, zone, triggers, calendars=()):
        """Each job's calls, by the time that they carried. The time between moments is skipped."""
        instants = [datetime.fromisoformat(moment).timestamp() for moment in moments]
        # A job of its own tells when each moment has passed, even one at which nothing is due.
        passed = [{"at": moment.replace(":00:00", ":00:01", 1)} for moment in moments]
        jobs = [
            {"name": name, "http": {"url": f"{self.target.url}/{name}"}, "triggers": own}
            for name, own in ({n: [t] for n, t in triggers.items()} | {"passed": passed}).items()
        ]
        file = {"defaults": {"timezone": zone}, "calendars": calendars, "jobs": jobs}
        self.clock.set(instants[0] - 600)
        tickwell(self.nodes.env, "apply", "-", input=json.dumps(file))
        self.nodes.launch("a"), self.nodes.launch("b")
        wait_for(lambda: len(self.ask("SELECT FROM cluster_node")) == 2, "both join")
        for count, instant in enumerate(instants, 1):
            self._pass(instant, count)
        calls = {name: self.target.calls_to(f"/{name}") for name in triggers}
        return {
            name: [call.headers["tickwell-scheduled-for"] for call in own]
            for name, own in calls.items()
        }

    def _pass(self, instant, count):
        earlier = len(self.target.calls)
        self.clock.set(instant - SECONDS_AHEAD)
        wait_for(lambda: len(self.target.calls_to("/passed")) == count, "the moment passes", 40)
        wait_for(lambda: not {"waiting", "running"} & self.states(), "every due run ends")
        assert all(call.at + self.clock.offset >= call.slot for call in self.target.calls[earlier:])

    def states(self):
        return {state for _, _, state, _ in self.ask(HISTORY)}


@pytest.fixture
def days(server, target, tmp_path):
    url, clock = server
    name = f"days_{uuid4().hex}"
    with psycopg.connect(url, dbname="postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} TEMPLATE tickwell")
    url = url.replace("/tickwell?", f"/{name}?")
    nodes = Nodes(os.environ | {"DATABASE_URL": url, "TICKWELL_HOME": str(tmp_path)}, tmp_path)
    yield Days(url, clock, nodes, target)
    nodes.close()


def test_across_midnights_and_an_excluded_day(days):
    eve, holiday, after = (
        f"{day}T00:00:00+09:00" for day in ("2031-12-31", "2032-01-01", "2032-01-02")
    )
    closed = {"calendar": "closed"}

    calls = days.live_through(
        [eve, holiday, after],
        "Asia/Tokyo",
        {
            "daily": {"cron": "@daily"},
            "interval": {"every": "1 day", "starts_at": eve},
            "first": {"cron": "0 0 * * *", **closed},
            "last": {"cron": "59 59 23 * * *", **closed},
            "postponed": {"cron": "0 0 1 * *", "if_excluded": "next", **closed},
            "advanced": {"cron": "0 0 1 * *", "if_excluded": "previous", **closed},
        },
        [{"name": "closed", "exclude": {"yearly": ["01-01"]}}],
    )

    assert calls == {
        "daily": [eve, holiday, after],
        "interval": [eve, holiday, after],
        "first": [eve, after],
        "last": ["2031-12-30T23:59:59+09:00", "2031-12-31T23:59:59+09:00"],
        "postponed": [after],
        "advanced": [eve],
    }
    reason = "calendar closed excludes 1 January"
    assert [row for row in days.ask(HISTORY) if row[2] != "succeeded"] == [
        ("first", datetime.fromisoformat(holiday), "skipped", reason),
        ("last", datetime.fromisoformat("2032-01-01T23:59:59+09:00"), "skipped", reason),
    ]


def test_as_the_clocks_go_forward(days):
    before, gap_ends, after = (
        "2031-03-08T02:00:00-05:00",
        "2031-03-09T03:00:00-04:00",
        "2031-03-10T02:00:00-04:00",
    )

    calls = days.live_through(
        [before, gap_ends, after],
        "America/New_York",
        {
            "daily": {"cron": "0 2 * * *"},
            "interval": {"every": "1 day", "starts_at": before},
            "skipping": {"cron": "0 2 * * *", "dst_gap": "skip"},
            "mid-gap": {"cron": "30 2 * * sun"},
        },
    )

    assert calls == {
        "daily": [before, gap_ends, after],
        "interval": [before, gap_ends, after],
        "skipping": [before, after],
        "mid-gap": [gap_ends],
    }
    assert days.states() == {"succeeded"}


def test_as_the_clocks_go_back(days):
    first, second, after = (
        "2031-11-02T01:00:00-04:00",
        "2031-11-02T01:00:00-05:00",
        "2031-11-03T01:00:00-05:00",
    )

    calls = days.live_through(
        [first, second, after],
        "America/New_York",
        {
            "daily": {"cron": "0 1 * * *"},
            "interval": {"every": "1 day", "starts_at": first},
            "later": {"cron": "0 1 * * *", "dst_repeat": "second"},
            "both": {"cron": "0 1 * * *", "dst_repeat": "both"},
            "hourly": {"cron": "0 0 0/1 * * ?", "ends_at": second},
        },
    )

    assert calls == {
        "daily": [first, after],
        "interval": [first, after],
        "later": [second, after],
        "both": [first, second, after],
        "hourly": [first, second],
    }
    assert days.states() == {"succeeded"}
