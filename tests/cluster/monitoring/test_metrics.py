import re
import shutil
import subprocess
from datetime import timedelta

import pytest
from django.db.models import F
from prometheus_client.parser import text_string_to_metric_families

from cluster.models import Leadership, Tally
from cluster.monitoring import metrics, totals
from cluster.monitoring.tallies import tally
from jobs.engine.overlap import STILL_RUNNING
from jobs.engine.sql import database_now
from jobs.models import Job, Run
from jobs.operations.tasks import schedule_tasks
from jobs.specs.task import TaskSpec
from tests.jobs.pages.conftest import add_run
from tests.rig import engine
from tests.rig.alerts import run_to
from tests.rig.api import Caller
from tests.rig.jobs import ADMIN, save, save_all, spec, start
from tests.rig.nodes import ROOT

pytestmark = pytest.mark.django_db(transaction=True)
needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not on PATH")
RULES = ROOT / "docs/examples/prometheus-rules.yml"


def scrape():
    return Caller("viewer").client.get("/metrics").text


def values():
    return {
        (sample.name.removeprefix("tickwell_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(scrape())
        for sample in family.samples
    }


@pytest.fixture
def busy():
    node, job = engine.node(), save(group='a "b" \\ c')
    Leadership.objects.create(pk=1, holder=node)
    engine.node("b", expires_at=database_now())
    for state in ("succeeded", "succeeded", "failed"):
        run = run_to(job, state, node)
    Run.objects.update(due_at=F("started_at"))
    Run.objects.filter(pk=run.pk).update(due_at=F("started_at") - timedelta(seconds=2))
    start(save("paused", paused=True))
    engine.take(node)
    start(job)
    engine.go_back(seconds=30)
    for _ in range(3):
        tally()


def test_only_a_token_for_every_group_reads_them(client, admin_client):
    clients = [client, admin_client, Caller("admin", "billing").client, Caller("viewer").client]
    assert [each.get("/metrics").status_code for each in clients] == [401, 401, 403, 200]


def test_they_say_what_is_so(busy):
    found = values()
    expected = {
        ("nodes", "alive"): 1,
        ("nodes", "dead"): 1,
        ("has_leader",): 1,
        ("jobs", "paused"): 1,
        ("jobs_failing", 'a "b" \\ c'): 1,
        ("runs_running", "process"): 1,
        ("runs_overdue", "process"): 1,
        ("runs_total", "succeeded"): 2,
        ("runs_total", "failed"): 1,
        ("runs_total", "lost"): 0,
        ("run_lateness_seconds_bucket", "1.024"): 2,
        ("run_lateness_seconds_bucket", "4.096"): 3,
    }
    assert {key: found[key] for key in expected} == expected
    assert found["longest_wait_seconds",] >= 30
    assert found["run_lateness_seconds_sum",] == pytest.approx(2, rel=0.1)


def test_counters_hold_when_their_tallies_are_pruned(busy):
    before = sorted(totals.totals())
    totals.roll_up()
    Tally.objects.update(start=F("start") - timedelta(days=1))
    for _ in range(2):
        totals.roll_up()
        assert sorted(totals.totals()) == before
    Tally.objects.exclude(span=totals.TOTAL).delete()
    assert sorted(totals.totals()) == before != []


def test_many_groups_do_not_make_many_series():
    save_all(spec(group=f"group-{number}") for number in range(80))
    Job.objects.update(failures=1)
    failing = [value for key, value in values().items() if key[0] == "jobs_failing"]
    assert (len(failing), sum(failing)) == (metrics.MOST_GROUPS + 1, 80)


@needs_promtool
@pytest.mark.parametrize("what", [["metrics"], ["rules", RULES]])
def test_promtool_accepts_the_metrics_and_the_rules(busy, what):
    command = ["promtool", "check", *what]
    done = subprocess.run(command, input=scrape(), text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_rules_use_only_metrics_that_exist_and_the_manual_has_them_all(busy):
    save("daily", {"every": "1d"})
    names = {f"tickwell_{key[0]}" for key in values()}
    assert set(re.findall(r"tickwell_\w+", RULES.read_text())) <= names
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert not [name for name in names if re.sub("_(bucket|count|sum)$", "", name) not in manual]


def test_a_hung_run_is_counted_and_has_a_rule():
    job = save()
    add_run(job, "running", ago=70)
    assert values()["runs_hung",] == 0
    add_run(job, "skipped", ago=69, count=66, reason=STILL_RUNNING)
    assert values()["runs_hung",] == 1
    assert "max(tickwell_runs_hung) > 0" in RULES.read_text()


def test_a_task_whose_time_was_already_past_is_not_late():
    written = {"at": "2014-01-01", "shell": {"command": "true"}}
    schedule_tasks(ADMIN, [TaskSpec.parse(written)])
    engine.end(engine.take(engine.node())[0])
    for _ in range(3):
        tally()
    found = values()
    assert (
        found["run_lateness_seconds_bucket", "1048.58"] == found["run_lateness_seconds_count",] == 1
    )
