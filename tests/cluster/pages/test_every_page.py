"""What holds for all pages: roles, text that stays text, and a fixed number of queries."""

from datetime import timedelta

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils import timezone

from cluster import urls as cluster_urls
from cluster.models import Event, Leadership, Node
from jobs import urls as job_urls
from jobs.models import AuditEntry, Calendar, Grant, Job, Pool, Role
from jobs.operations.calendars import save_calendars
from jobs.operations.pools import save_pools
from jobs.schedules import CalendarSpec
from jobs.templatetags.components import job_url
from tests.jobs.pages.conftest import ROOT, add_job, add_run, signed_in

MARKUP = '<img src=x onerror="\'#?%">'
SECTIONS = ("cluster", "jobs", "groups", "triggers", "runs", "upcoming", "calendars", "pools")
QUERIES = {
    "/": 54,
    "/cluster/": 34,
    "/cluster/events/": 6,
    "/jobs/": 14,
    "{job}": 25,
    "{job}versions/": 8,
    "{job}edit/": 7,
    "/runs/": 14,
    "/runs/{run}/": 7,
    "/upcoming/": 14,
    "/calendars/": 7,
    "/pools/": 10,
    "/admin/jobs/job/": 7,
    "/admin/jobs/run/": 6,
}


def populate(name, group="default"):
    """A bit of everything, with `name` in every text."""
    save_pools(ROOT, {name: 1})
    save_calendars(ROOT, [CalendarSpec(name=name, description=name)])
    triggers = [{"every": "1m", "calendar": name, "name": name}]
    job = add_job(
        name, group=group, description=name, pool=name, triggers=triggers, params={"a": name}
    )
    Job.objects.filter(pk=job.pk).update(failures=1)
    hour = timezone.now() + timedelta(hours=1)
    node = Node.objects.create(name=name, host=name, pid=1, labels=[name], expires_at=hour)
    Leadership.objects.update_or_create(pk=1, defaults={"holder": node})
    Event.record(Event.Kind.TOOK_LEAD, name, name)
    add_run(job, "running", 5, node=name, owner=node.pk, pool=name)
    add_run(job, "waiting", 20, pool=name)
    run = add_run(job, "failed", 10, node=name, reason=name, output=name, command=name)
    return {"job": job_url(job), "run": run.pk}


@pytest.mark.parametrize(("page", "expected"), QUERIES.items())
def test_a_page_makes_the_same_few_queries_however_much_it_shows(db, page, expected):
    client, counts = signed_in(), []
    for names in ("a", "bcde"):
        url = page.format(**[populate(name) for name in names][-1])
        client.get(url)
        with CaptureQueriesContext(connection) as queries:
            assert client.get(url).status_code == 200
        counts.append(len(queries))
    assert counts == [expected, expected]


def test_users_text_stays_text_under_a_strict_policy(db):
    client, places = signed_in(), populate(MARKUP, MARKUP)
    for page in QUERIES:
        response = client.get(page.format(**places))
        assert "&lt;img src=x" in response.text, page
        assert "<img src=x" not in response.text, page
        assert "default-src 'self'" in response["Content-Security-Policy"]
        assert "unsafe" not in response["Content-Security-Policy"]


def test_a_viewer_of_one_group_sees_nothing_of_another_and_no_buttons(db):
    mine = populate("mine", "billing")
    secret = add_job("secret", group="ops", triggers=[{"every": "1m"}, {"after": "billing/mine"}])
    Job.objects.filter(pk=secret.pk).update(failures=3)
    runs = [
        add_run(secret, state, 30, node="mine", reason="secret")
        for state in ("running", "lost", "waiting")
    ]
    viewer = signed_in(Role.VIEWER, "billing")
    for page in QUERIES.keys() - {"{job}edit/"}:
        response = viewer.get(page.format(**mine))
        assert response.status_code == 200, page
        assert "secret" not in response.text, page
        assert response.text.count("formaction") == response.text.count(
            'formaction="/accounts/logout/'
        ), page
    assert b"secret" not in b"".join(viewer.get("/runs/export/").streaming_content)
    assert viewer.get(job_url(secret)).status_code == 404
    assert viewer.get(f"/runs/{runs[0].pk}/").status_code == 404


def test_no_route_changes_anything_for_a_viewer_a_stranger_or_a_forged_post(db):
    places = populate("a")
    job, calendar = Job.objects.get(), Calendar.objects.get()
    posted = {
        "job": job.pk, "id": job.pk, "run": places["run"], "trigger": job.triggers.get().pk,
        "group": "default", "node": "a", "pool": Pool.objects.get().pk, "calendar": calendar.pk,
        "name": "new", "size": 2,
    }  # fmt: skip
    values = {"group": "default", "name": "a", "pk": calendar.pk, "key": "0"}
    viewer, stranger, forger = signed_in(Role.VIEWER), Client(), signed_in()
    forger.handler.enforce_csrf_checks = True
    entries = AuditEntry.objects.count()
    routes = (*job_urls.urlpatterns, *cluster_urls.urlpatterns)
    for route in (route for route in routes if str(route.pattern).startswith(SECTIONS)):
        url = reverse(route.name, kwargs={name: values[name] for name in route.pattern.converters})
        only_reads = route.name in ("preview-trigger", "calendar-year")
        assert viewer.post(url, posted).status_code in ((200,) if only_reads else (403, 405)), url
        assert stranger.get(url).url.startswith("/accounts/login/")
        assert forger.post(url, posted).status_code == 403
        forger.get(url, posted)
    assert AuditEntry.objects.count() == entries


def test_a_typed_credential_is_hidden_from_those_who_may_not_edit(db):
    key = "hunter2-hunter2"
    http = {"url": f"http://h/?key={key}", "headers": {"X-Key": key}}
    job = add_job(
        http=http, params={"token": key}, triggers=[{"every": "1h", "params": {"token": key}}]
    )
    run = add_run(job, command=f"GET {http['url']}", output=f"echo {key}", params={"token": key})
    operator, editor = signed_in(Role.OPERATOR), signed_in(Role.EDITOR)
    admin_pages = [f"/admin/jobs/{row._meta.model_name}/{row.pk}/change/" for row in (job, run)]
    for page in ("/jobs/", job_url(job), f"{job_url(job)}run/", f"/runs/{run.pk}/", *admin_pages):
        assert key in editor.get(page).text, page
        response = operator.get(page)
        assert (response.status_code, key in response.text) == (200, False), page


def test_someone_with_no_role_is_told_so(db):
    client = signed_in(Role.VIEWER)
    Grant.objects.all().delete()
    response = client.get("/cluster/")
    assert (response.status_code, "no role yet" in response.text) == (403, True)


def test_a_refresh_is_the_page_without_its_layout(db):
    text = signed_in().get("/jobs/", headers={"HX-Request": "true"}).text
    assert text.startswith("<title>Jobs")
    assert "No jobs yet" in text
    assert "sidebar" not in text


@pytest.mark.parametrize(
    ("url", "status"),
    [
        ("/jobs/?q=%00", 400),
        ("/jobs/a%00/b/", 400),
        (f"/runs/{'9' * 30}/", 404),
        ("/?period=odd", 200),
        ("/cluster/?window=odd", 200),
        ("/cluster/events/?before=odd", 200),
        ("/runs/?since=0001-01-01T00:00&until=9999-12-31T23:59", 200),
    ],
)
def test_an_odd_address_is_never_a_server_error(db, url, status):
    client = signed_in()
    client.cookies["tickwell_zone"] = "..%2Fnowhere"
    response = client.get(url)
    assert (response.status_code, "Tickwell" in response.text) == (status, True)
