"""All that 0.1.0 stored is whole after `tickwell migrate`, and can be read and used."""

import json

import pytest
import yaml
from django.conf import settings
from django.contrib import admin
from django.contrib.auth import authenticate
from django.contrib.auth.models import User
from django.test import Client
from django.urls import URLPattern, get_resolver, reverse

from jobs.models import AlertRule, Calendar, Channel, Job, Run, Secret, Task
from tests.releases.conftest import FACTS, new_database, with_token

# Django keeps its own record of models and migrations in these, and adds to it.
BOOKKEEPING = {"django_migrations", "django_content_type", "auth_permission"}
# A content type is named after its model's class, which may be renamed while its table stays.
# Jobs start at version 1: 0.1.0 showed that count to nobody, and its nodes don't read it.
MAY_CHANGE = {"django_content_type": {"model"}, "jobs_job": {"version"}}

# For each page with an id in its address, the model whose id that is.
PAGES_OF = {
    "run": Run,
    "task": Task,
    "replace-task": Task,
    "move-task": Task,
    "calendar": Calendar,
    "alert": AlertRule,
    "channel": Channel,
    "user": User,
}
JOB_PAGES = ("job", "edit-job", "run-with-params", "backfill", "versions")
API_LISTS = (
    *("jobs", "runs", "tasks", "calendars", "pools", "pauses", "nodes", "events", "audit"),
    *("secrets", "users", "tokens", "channels", "alerts", "alert-messages", "retention"),
)


def test_the_dump_has_a_row_in_every_table_and_a_run_of_every_kind(migrated):
    rows = migrated.as_released

    assert len(rows) == 39
    assert [table for table in rows if not rows[table]] == []
    assert len({run["state"] for run in rows["jobs_run"]}) == 10
    assert len({run["cause"] for run in rows["jobs_run"]}) == 9


def test_every_row_keeps_every_value(migrated):
    """New tables and columns are free. A node of 0.1.0 reads the old ones in a rolling upgrade."""
    now = migrated.rows()

    for table, released in migrated.as_released.items():
        columns = sorted(released[0].keys() - MAY_CHANGE.get(table, set()))
        before, after = (
            {json.dumps({column: row[column] for column in columns}) for row in rows}
            for rows in (released, now[table])
        )
        assert before - after == set(), f"changed in {table}"
        assert table in BOOKKEEPING or len(now[table]) == len(released), f"added to {table}"


def test_jobs_can_be_searched_by_what_they_call_or_run(upgraded):
    for job in Job.objects.all():
        assert (job.summary, job.masked_summary) == job.spec.summaries_to_search()
    assert Job.objects.filter(masked_summary__contains="sleep 600").exists()


def test_secrets_can_be_decrypted(upgraded):
    own_address = f"json://{FACTS.service}/status/500"

    assert {secret.name: secret.reveal() for secret in Secret.listed()} == FACTS.secrets
    assert Channel.objects.get(name="broken").secret.reveal() == own_address


def test_tokens_keep_their_rights_and_gain_none(upgraded):
    def statuses(name):
        paths = ("jobs/billing/intervals", "jobs/past/failing", "secrets")
        return [with_token(name).get(f"/api/v1/{path}").status_code for path in paths]

    assert {name: statuses(name) for name in FACTS.tokens} == {
        "deploy": [200, 200, 200],
        "billing": [200, 403, 403],
        "expired": [401, 401, 401],
        "revoked": [401, 401, 401],
    }


def test_users_keep_their_passwords_and_roles(upgraded):
    def may_open(name):
        browser = Client()
        browser.force_login(authenticate(username=name, password=FACTS.password))
        pages = ("jobs/past/failing/", "jobs/billing/body/edit/", "jobs/past/message/edit/")
        return [browser.get(f"/{page}").status_code == 200 for page in (*pages, "accounts/users/")]

    assert {name: may_open(name) for name in ("admin", "eve", "otto")} == {
        "admin": [True, True, True, True],
        "eve": [True, True, False, False],
        "otto": [True, False, False, False],
    }
    assert authenticate(username="gone", password=FACTS.password) is None


@pytest.fixture
def browser(upgraded):
    """Of an admin who signed in before the upgrade."""
    client = Client()
    client.cookies[settings.SESSION_COOKIE_NAME] = FACTS.session
    return client


def statuses_of(client, urls):
    found = {}
    for url in urls:
        response = client.get(url)
        response.getvalue()  # A download is only made as it is read.
        found[url] = response.status_code
    return found


def assert_all_open(client, urls):
    assert {url: status for url, status in statuses_of(client, urls).items() if status != 200} == {}


def addresses_without_parameters(patterns, prefix="/"):
    for entry in patterns:
        address = f"{prefix}{entry.pattern}"
        if entry.pattern.regex.groups or address.startswith(("/admin/", "/api/")):
            continue
        if isinstance(entry, URLPattern):
            yield address
        else:
            yield from addresses_without_parameters(entry.url_patterns, address)


def test_no_address_is_a_server_error(browser):
    """The addresses are found and not listed, so that a later page meets the old rows too."""
    addresses = set(addresses_without_parameters(get_resolver().url_patterns))

    found = statuses_of(browser, addresses - {"/healthz"})  # It rightly misses a node.

    assert {url: status for url, status in found.items() if status >= 500} == {}
    lists = [
        "jobs",
        "runs",
        "tasks",
        "upcoming",
        "calendars",
        "pools",
        "alerts",
        "audit",
        "secrets",
        "tokens",
        "cluster",
    ]
    assert {found[url] for url in ("/", "/runs/export/", *(f"/{name}/" for name in lists))} == {200}


def test_the_page_of_every_row_opens(browser):
    jobs = Job.objects.values("group", "name")

    assert_all_open(browser, [reverse(page, kwargs=job) for page in JOB_PAGES for job in jobs])
    for page, model in PAGES_OF.items():
        assert_all_open(browser, [reverse(page, args=[row.pk]) for row in model.objects.all()])


def test_the_admin_lists_every_model_and_opens_its_rows(browser):
    assert browser.get("/admin/").status_code == 200
    for model in admin.site._registry:
        page = f"admin:{model._meta.app_label}_{model._meta.model_name}"
        rows = browser.get(reverse(f"{page}_changelist"), follow=True).context["cl"].result_list
        for url in (reverse(f"{page}_change", args=[row.pk]) for row in rows[:5]):
            assert browser.get(url, follow=True).status_code == 200, url


def test_the_api_reads_every_list_job_and_run(upgraded):
    paths = [
        *API_LISTS,
        *(
            f"jobs/{job}{part}"
            for job in Job.objects.all()
            for part in ("", "/status", "/versions/1")
        ),
        *(f"runs/{run.pk}" for run in Run.objects.all()),
    ]

    assert_all_open(with_token("deploy"), ["/metrics", *(f"/api/v1/{path}" for path in paths)])


def test_a_request_with_a_key_from_before_is_a_repeat(upgraded):
    runs = Run.objects.count()

    reply = with_token("deploy").post(
        "/api/v1/jobs/past/function/run",
        content_type="application/json",
        headers={"Idempotency-Key": "report-2027-03"},
    )

    assert Run.objects.get(pk=reply.json()["id"]).output == "Grüße, Zoë\n"
    assert Run.objects.count() == runs


def test_the_export_is_the_same_and_applying_it_changes_nothing(upgraded, exported):
    assert yaml.safe_load(upgraded.tickwell("export")) == yaml.safe_load(exported)

    outcomes = json.loads(upgraded.tickwell("apply", "-", "--prune", "--json", stdin=exported))

    assert len(outcomes) > Job.objects.count()
    assert [outcome for outcome in outcomes if outcome["change"] != "unchanged"] == []


def test_the_exported_file_makes_the_same_jobs_in_a_new_cluster(
    private_database, exported, tmp_path
):
    with new_database(private_database, "fresh", tmp_path) as fresh:
        fresh.tickwell("migrate")
        for name in ("API_KEY", "OPS_URL", "PING_URL"):
            fresh.tickwell("secret", "set", name, stdin=FACTS.secrets[name])

        fresh.tickwell("apply", "-", stdin=exported)

        assert yaml.safe_load(fresh.tickwell("export")) == yaml.safe_load(exported)
