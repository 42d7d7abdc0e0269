import json
import re
import subprocess
import time
from datetime import timedelta

import pytest
import yaml
from django.db import connection
from django.test.utils import CaptureQueriesContext
from prometheus_client.parser import text_string_to_metric_families

from cluster.monitoring.tallies import tally
from jobs.models import Job, Run
from jobs.operations.saving import delete_jobs
from tests.cluster.monitoring.test_metrics import RULES, needs_promtool, scrape, values
from tests.jobs.pages.conftest import add_run
from tests.rig import engine
from tests.rig.alerts import run_to
from tests.rig.api import Caller
from tests.rig.jobs import ADMIN, save, save_all, spec
from tests.rig.nodes import ROOT

pytestmark = pytest.mark.django_db(transaction=True)
DASHBOARD = ROOT / "deploy/grafana-dashboard.json"
DAILY = {"every": "1d"}


def metrics_of(name):
    found = {key: value for key, value in values().items() if key[0].startswith("job_")}
    return {key[0].removeprefix("job_"): value for key, value in found.items() if key[2] == name}


def samples_in(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def named_in(text):
    return {sample.labels["name"] for sample in samples_in(text) if "name" in sample.labels}


def test_a_job_has_its_last_success_and_duration_its_failures_and_its_next_run():
    node, job = engine.node(), save("report", {"at": "2099-01-01T00:00:00Z"}, overlap="allow")
    *_, success, _, failure = (
        Run.objects.get(pk=run_to(job, state, node).pk)
        for state in ("succeeded", "succeeded", "failed", "failed")
    )
    add_run(job, "running", ago=0), add_run(job, "skipped", ago=0)
    assert metrics_of("report") == {
        "last_success_timestamp_seconds": success.finished_at.timestamp(),
        "last_duration_seconds": (failure.finished_at - failure.started_at).total_seconds(),
        "failures_in_a_row": 2,
        "next_run_timestamp_seconds": 4070908800,
        "paused": 0,
    }


def test_what_has_not_happened_has_no_series_and_nor_has_a_deleted_job():
    job = save("new", DAILY, paused=True)
    assert metrics_of("new") == {"failures_in_a_row": 0, "paused": 1}
    delete_jobs(ADMIN, [job])
    assert metrics_of("new") == {}


def test_a_step_that_succeeded_is_no_success_of_its_job():
    job = save()
    parent = add_run(job, "failed")
    add_run(job, parent=parent, scheduled_for=None, finished_at=parent.due_at + timedelta(hours=1))
    assert metrics_of("job") == {"last_duration_seconds": 0.99, "failures_in_a_row": 0, "paused": 0}


def test_a_success_is_found_behind_many_failures():
    node, job = engine.node(), save()
    run_to(job, "succeeded", node)
    for _ in range(25):
        run_to(job, "failed", node)
    ended = Run.objects.get(state="succeeded").finished_at
    assert metrics_of("job")["last_success_timestamp_seconds"] == ended.timestamp()


@pytest.mark.parametrize(
    ("limit", "failing", "named"),
    [(4, "", "abcd"), (4, "ag", "abcg"), (4, "defg", "abde"), (7, "g", "abcdefg"), (0, "g", "")],
)
def test_past_the_limit_it_has_the_failing_jobs_and_the_oldest(settings, limit, failing, named):
    settings.METRICS_JOBS = limit
    for name in "abcdefg":
        save(name)
    Job.objects.filter(name__in=list(failing)).update(failures=1)
    assert named_in(scrape()) == set(named)
    assert values()["jobs_left_out",] == 7 - len(named)


def test_more_jobs_make_no_more_queries():
    client, counts = Caller("viewer").client, []
    for size in (1, 1, 30):
        save_all(spec(f"job-{number}", DAILY) for number in range(size))
        with CaptureQueriesContext(connection) as queries:
            client.get("/metrics")
        counts.append(len(queries))
    assert counts[1] == counts[2]


def test_a_token_for_some_groups_reads_their_jobs_and_nothing_else(client):
    save("invoices", group="billing"), save("layoffs", group="people")
    get = Caller("viewer", "billing").client.get
    own = get("/metrics?group=billing").text
    assert named_in(own) == {"invoices"}
    assert all(
        sample.name.startswith(("tickwell_job_", "tickwell_jobs_left"))
        for sample in samples_in(own)
    )
    refused = [get(f"/metrics?{query}") for query in ("group=", "group=billing&group=people")]
    refused += [get("/metrics?group=absent"), client.get("/metrics?group=billing")]
    assert [reply.status_code for reply in refused] == [403, 403, 403, 401]
    assert refused[1].text == refused[2].text


def prometheus_says(tmp_path, more="", **expected):
    """Prometheus's own engine, on two hours in which two web servers give today's scrape."""
    series = []
    samples = {(s.name, *s.labels.values()): s for s in samples_in(more) + samples_in(scrape())}
    for sample in samples.values():
        value = sample.value - time.time() * sample.name.endswith("timestamp_seconds")
        growth = value if sample.name.endswith(("_total", "_bucket")) else 0
        for instance in "12":
            labels = ",".join(
                f'{k}="{v}"' for k, v in (sample.labels | {"instance": instance}).items()
            )
            series.append(
                {"series": f"{sample.name}{{{labels}}}", "values": f"{value:f}+{growth:f}x120"}
            )
    test = {"interval": "1m", "input_series": series, **expected}
    (file := tmp_path / "test.yml").write_text(
        yaml.dump({"rule_files": [str(RULES)], "tests": [test]})
    )
    done = subprocess.run(["promtool", "test", "rules", file], text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


def gives(query, number):
    return {"expr": query, "eval_time": "2h", "exp_samples": [{"labels": "{}", "value": number}]}


@needs_promtool
def test_every_query_of_the_dashboard_gives_numbers(tmp_path):
    node, job = engine.node(), save("report", DAILY)
    run_to(job, "succeeded", node), run_to(job, "failed", node)
    for _ in range(3):
        tally()
    board = json.loads(DASHBOARD.read_text())
    group = next(each for each in board["templating"]["list"] if each["name"] == "group")
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", group["query"]).groups()
    queries = [target["expr"] for panel in board["panels"] for target in panel["targets"]]
    queries = [*queries, f'{metric}{{{label}="default"}}']
    filled = [
        q.replace("$group", group["allValue"]).replace("$__rate_interval", "5m") for q in queries
    ]
    assert len(filled) > 15
    tests = [gives(f"count(({query}) >= -Inf) > bool 0", 1) for query in filled]
    prometheus_says(tmp_path, promql_expr_test=tests)


@needs_promtool
@pytest.mark.parametrize(
    ("trigger", "hours_ago", "firing"),
    [
        (DAILY, 1, ["JobKeepsFailing"]),
        (DAILY, 25, ["JobKeepsFailing", "BackupIsStale"]),
        (
            {"after": "default/failing"},
            None,
            ["JobKeepsFailing", "BackupIsStale", "BackupIsNotScheduled"],
        ),
    ],
)
def test_the_rules_for_jobs_fire_when_they_should(tmp_path, trigger, hours_ago, firing):
    save("failing"), save("paused", paused=True)
    Job.objects.update(failures=3)
    backup = save("backup", trigger, group="db")
    if hours_ago:
        add_run(backup, ago=hours_ago * 3600)
    only_these_fire(tmp_path, firing)


@needs_promtool
@pytest.mark.parametrize(
    ("limit", "is_scraped_by_group", "firing"),
    [
        (1, False, ["JobsAreLeftOut", "BackupHasNoMetrics"]),
        (1, True, []),
        (0, False, ["BackupHasNoMetrics"]),
    ],
)
def test_a_job_that_is_left_out_pages_nobody(
    tmp_path, settings, limit, is_scraped_by_group, firing
):
    settings.METRICS_JOBS = limit
    save("older")
    add_run(save("backup", DAILY, group="db"))
    by_group = Caller("viewer").client.get("/metrics?group=db").text
    only_these_fire(tmp_path, firing, by_group * is_scraped_by_group)


def only_these_fire(tmp_path, firing, more=""):
    rules = [rule["alert"] for rule in yaml.safe_load(RULES.read_text())["groups"][1]["rules"]]
    count = 'count(ALERTS{{alertname="{}", alertstate="firing"}}) or vector(0)'
    tests = [gives(count.format(r), int(r.removeprefix("Tickwell") in firing)) for r in rules]
    prometheus_says(tmp_path, more, promql_expr_test=tests)
