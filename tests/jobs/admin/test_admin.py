import pytest
from django.apps import apps
from django.contrib import admin
from django.urls import reverse

from jobs.models import AuditEntry, Job, Pause, Pool, Role, Run
from jobs.operations.pools import save_pools
from tests.jobs.pages.conftest import ROOT, add_job, add_run, errors_in, signed_in, submit
from tests.rig.jobs import save

JOBS = "/admin/jobs/job/"
MODELS = [model for app in ("jobs", "cluster") for model in apps.get_app_config(app).get_models()]


@pytest.fixture
def staff(db):
    return signed_in()


def act(client, url, action, *rows):
    chosen = {"action": action, "_selected_action": [row.pk for row in rows], "post": "yes"}
    return client.post(url, chosen, follow=True)


def test_every_model_has_a_list_that_can_be_searched_and_a_page_for_each_row(staff):
    admin.autodiscover()  # The URLs do this, and no request may have loaded them yet.
    add_run(add_job(triggers=[{"every": "1h"}]), trigger_id=999_999)
    for model in MODELS:
        assert admin.site.is_registered(model), model
        url = reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")
        assert staff.get(url, {"q": "report"}).status_code == 200
        for row in model._default_manager.all():
            assert staff.get(f"{url}{row.pk}/change/").status_code == 200


def test_a_job_is_held_to_the_same_rules_as_anywhere(staff):
    typed = {"name": "a", "http-url": "http://h/", "trigger-0-cron": "61 * * * *"}
    assert "trigger-0-cron" in errors_in(submit(staff, f"{JOBS}add/", typed))
    assert not Job.objects.exists()
    submit(staff, f"{JOBS}add/", typed | {"trigger-0-cron": "1 * * * *"})
    assert Job.objects.get().triggers.get().next_at.minute == 1
    assert AuditEntry.objects.get().interface == "admin"


def test_actions_and_bulk_delete_go_through_the_operations(staff):
    job = add_job(triggers=[{"every": "1h"}])
    for action in ("pause", "resume", "run", "delete_selected"):
        act(staff, JOBS, action, job)
    verbs = AuditEntry.objects.filter(interface="admin").values_list("verb", flat=True)
    assert list(verbs) == ["deleted", "ran", "resumed", "paused"]
    assert Run.objects.get().state == "cancelled"


def test_a_refused_delete_says_why_and_claims_no_success(staff):
    first = add_job("first")
    add_job("second", triggers=[{"after": "first"}])
    text = act(staff, JOBS, "delete_selected", first).text
    assert "default/second runs after it" in text
    assert "Successfully" not in text
    assert Job.objects.count() == 2


def test_history_is_read_only_but_a_run_can_be_retried(staff):
    run = add_run(add_job(), "failed")
    for view in ("add/", f"{run.pk}/change/", f"{run.pk}/delete/"):
        assert staff.post(f"/admin/jobs/run/{view}", {"post": "yes"}).status_code == 403
    act(staff, "/admin/jobs/run/", "retry", run)
    assert Run.objects.filter(attempt=2).exists()


def test_pools_and_pauses_take_effect(staff):
    add_job()
    staff.post("/admin/jobs/pool/add/", {"name": "few", "size": 0})
    staff.post("/admin/jobs/pool/add/", {"name": "few", "size": 2})
    assert Pool.objects.get().size == 2
    staff.post("/admin/jobs/pause/add/", {"group": "default"})
    assert Job.objects.get().held
    act(staff, "/admin/jobs/pause/", "delete_selected", Pause.objects.get())
    assert not Job.objects.get().held


def test_staff_see_and_do_only_what_their_grants_allow(db):
    mine, hidden = add_job("mine", group="billing"), add_job("hidden", group="ops")
    viewer = signed_in(Role.VIEWER, "billing")
    listed = viewer.get(JOBS).text
    assert "billing/mine" in listed
    assert "ops/hidden" not in listed
    assert viewer.get(f"{JOBS}{mine.pk}/change/").status_code == 200
    assert viewer.get(f"{JOBS}{hidden.pk}/change/").status_code == 302
    assert viewer.post(f"{JOBS}{mine.pk}/change/").status_code == 403
    assert viewer.get("/admin/jobs/auditentry/").status_code == 403
    assert signed_in(Role.EDITOR).get("/admin/jobs/grant/add/").status_code == 403
    act(viewer, JOBS, "pause", mine)
    assert not Job.objects.filter(paused=True).exists()


def test_history_is_the_audit_trail_whatever_made_the_change(staff):
    save("report", {"every": "1h"})
    job = save("report", {"every": "2h"})
    submit(staff, f"{JOBS}{job.pk}/change/", {"description": "from the admin"})
    text = staff.get(f"{JOBS}{job.pk}/history/").text
    assert "No fields changed" not in text
    for shown in ("Created default/report", "every: 2h", "from the admin"):
        assert shown in text
    save_pools(ROOT, {"db": 2})
    assert (
        "Saved the pool db" in staff.get(f"/admin/jobs/pool/{Pool.objects.get().pk}/history/").text
    )


@pytest.mark.parametrize("role", [Role.VIEWER, Role.ADMIN])
def test_a_jobs_page_lists_its_triggers(db, role):
    job = add_job(triggers=[{"every": "1h"}, {"cron": "0 9 * * *"}])
    text = signed_in(role).get(f"{JOBS}{job.pk}/change/").text
    for trigger in job.triggers.all():
        assert f'/admin/jobs/trigger/{trigger.pk}/change/">{trigger}<' in text
