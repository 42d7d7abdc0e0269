"""How long Django's whole handling of each page and fragment takes. `large` runs it."""

import statistics
import time

from django.contrib.auth.models import User
from django.test import Client

from jobs.models import Grant, Job, Role

REPEATS = 7
JOB = "/jobs/team-0/job-0/"  # A tenth of all runs are its own.
LIVE_PAGES = [
    *("/", "/?period=10m", "/?period=24h", "/?period=7d"),
    *("/cluster/", "/cluster/?window=15m", "/cluster/events/"),
    *(
        "/jobs/",
        "/jobs/?q=number+77",
        "/jobs/?sort=next",
        "/jobs/?state=failing",
        "/jobs/?page=150",
    ),
    *(
        JOB,
        "/runs/",
        "/runs/?state=failures",
        "/runs/?state=succeeded",
        "/runs/?state=waiting",
        "/runs/?state=running",
        "/runs/?node=absent",
    ),
    *("/runs/?job=team-0/job-0", "/runs/?job=team-0/job-0&state=lost", "/runs/?reason=HTTP+503"),
    *("/jobs/?q=127.0.0.1:1", "/jobs/?q=absent", "/runs/?job=job-777", "/runs/?job=team-1"),
    *("/runs/?job=team-0+job-0", "/runs/?job=job-777&state=failed", "/runs/?job=job-777&last=24h"),
    *("/tasks/", "/tasks/?q=absent", "/runs/?last=1h"),
    *("/runs/1000/", "/upcoming/", "/pools/"),
]
STILL_PAGES = [
    *(f"{JOB}edit/", "/jobs/-/new/", "/triggers/new/"),
    *("/names/jobs/?q=j", "/names/jobs/?q=absent", "/names/jobs/?check=team-0/absent"),
    *("/names/groups/?q=t", "/names/users/?q=b", "/audit/?job=absent", "/audit/?last=1h"),
    *("/calendars/", "/calendars/1/"),
    *("/admin/jobs/job/", "/admin/jobs/run/", "/admin/jobs/run/?state__exact=lost"),
    *("/admin/jobs/job/?q=job-77", "/admin/jobs/trigger/", "/admin/jobs/auditentry/", "/audit/"),
]
POSTS = {
    "/triggers/preview/0/": {"trigger-0-cron": "0 9 * * *", "trigger-0-calendar": "workdays"},
    "/calendars/year/": {"base": "workdays", "exclude-between": "02:00-03:00"},
}


def measure() -> bool:
    User.objects.all().delete()
    admin, viewer = Client(), Client()
    admin.force_login(User.objects.create_superuser("benchmark"))
    viewer.force_login(user := User.objects.create(username="viewer"))
    Grant.objects.create(user=user, role=Role.VIEWER, group="team-7")
    refresh = {"headers": {"HX-Request": "true"}}
    requests = [
        *((url, admin.get, url, {}) for url in (*LIVE_PAGES, *STILL_PAGES)),
        *(
            (f"{url} (refresh)", admin.get, url, refresh)
            for url in ("/", "/cluster/", "/jobs/", JOB, "/runs/")
        ),
        *((url, admin.post, url, {"data": data}) for url, data in POSTS.items()),
        *(
            (f"{url} (one group's viewer)", viewer.get, url, {})
            for url in ("/", "/cluster/", "/jobs/", "/jobs/?q=127.0.0.1:1", "/runs/", "/audit/")
        ),
    ]
    medians = []
    print(f"{'ms':<44}{'first':>8}{'median':>8}{'slowest':>8}")
    for label, send, url, options in requests:
        times = []
        for _ in range(REPEATS + 1):
            started = time.perf_counter()
            status = send(url, **options).status_code
            times.append((time.perf_counter() - started) * 1000)
            assert status == 200, f"{label} answered {status}"
        medians.append(statistics.median(times[1:]))
        print(f"{label:<44}{times[0]:8.0f}{medians[-1]:8.0f}{max(times[1:]):8.0f}", flush=True)
    return max(medians) <= (100 if Job.objects.count() <= 10_000 else 150)
