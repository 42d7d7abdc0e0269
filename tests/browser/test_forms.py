"""Forms under double clicks, Back, reload, a second user, a slow link and an outage."""

import pytest
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from jobs.models import Job, Pool, Run, Secret, Task, Token
from tests.browser.conftest import PASSWORD, confirm, database_away, refreshed, serious_findings
from tests.jobs.pages.conftest import add_job, add_run, signed_in, submit
from tests.rig.proxy import Proxy
from tests.rig.waiting import wait_for

EDIT, NEW = "/jobs/default/report/edit/", "/jobs/-/new/"
RESTORED = "This is what you had typed."


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def name_of(page):
    return page.get_by_label("Name", exact=True).first


def sign_in(page, name):
    page.get_by_label("Username").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    button(page, "Sign in").click()


def stored(page):
    return page.evaluate("JSON.stringify([{...sessionStorage}, {...localStorage}])")


def leave(page):
    page.get_by_role("link", name="Calendars").first.click()
    expect(page.get_by_text("No calendars yet").or_(page.locator("#changelist"))).to_be_visible()


@pytest.fixture
def slow_link(server):
    link = Proxy(server.port)
    yield link
    link.close()


def test_two_presses_on_a_slow_link_act_once(page, slow_link):
    def press_twice(path, name, has_arrived, **typed):
        slow_link.delay = 0
        page.goto(f"http://127.0.0.1:{slow_link.port}{path}")
        for label, text in typed.items():
            page.get_by_label(label, exact=True).fill(text)
        posts = []
        page.on("request", lambda sent: sent.method == "POST" and posts.append(sent))
        slow_link.delay = 0.7
        # The second press comes after the first has arrived, and before its reply.
        button(page, name).evaluate(
            "(it) => [0, 1000].map((ms) => setTimeout(() => it.click(), ms))"
        )
        wait_for(has_arrived, "the first press has acted")
        with page.expect_request(lambda sent: sent.method == "GET" and "static" in sent.url):
            pass
        slow_link.delay = 0
        assert len([sent for sent in posts if sent.is_navigation_request()]) == 2

    add_job()
    press_twice("/jobs/default/report/", "Run now", Run.objects.exists)
    expect(page.get_by_text("Started default/report.")).to_have_count(1)
    press_twice("/tokens/", "Make the token", Token.objects.exists, Name="deploy")
    made = page.locator("#made").inner_text()
    assert Token.objects.get().digest == Token.digest_of(made)
    page.reload()
    expect(page.get_by_role("heading", name="Tokens")).to_be_visible()
    expect(page.locator("#made")).to_have_count(0)
    expect(name_of(page)).to_have_value("")
    press_twice(EDIT, "Save job", Job.objects.filter(version=2).exists, Retries="2")
    expect(page.get_by_text("Saved default/report.")).to_be_visible()
    assert (Run.objects.count(), Token.objects.count()) == (1, 1)


def test_a_double_click_does_not_press_the_next_pages_button_and_back_allows_a_new_press(page):
    add_job()
    page.goto("/jobs/default/report/")
    button(page, "Pause").click()
    button(page, "Resume").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    for count in (1, 2):
        button(page, "Run now").dblclick()
        expect(button(page, "Cancel run")).to_be_visible()
        assert Run.objects.count() == count
        page.go_back()
    assert Job.objects.get().paused


def test_a_bulk_delete_names_its_jobs_keeps_the_filter_and_leaves_nothing_ticked(page):
    for name in ("old-a", "old-b", "old-c", "old-d", "new"):
        add_job(name)
    page.goto("/jobs/?q=old")
    for name in ("old-a", "old-b"):
        page.get_by_label(f"Select default/{name}").check()
    button(page, "Delete").click()
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_role("heading")).to_have_text("Delete these 2 jobs?")
    expect(dialog.get_by_role("listitem")).to_have_text(["default/old-a", "default/old-b"])
    assert serious_findings(page) == []
    button(dialog, "Delete").click()
    expect(page.locator("tbody tr")).to_contain_text(["old-c", "old-d"])
    expect(page.get_by_label("Search jobs")).to_have_value("old")
    expect(page.locator("tbody :checked")).to_have_count(0)


@pytest.mark.parametrize("url", ["/jobs/", "/admin/jobs/job/"])
def test_back_ticks_no_row_that_has_taken_anothers_place(page, url):
    add_job("b"), add_job("c")
    page.goto(url)
    page.locator("tbody [type=checkbox]").first.check()
    leave(page)
    add_job("a"), add_job("d")
    page.go_back()
    expect(page.locator("tbody [type=checkbox]")).to_have_count(4)
    expect(page.locator("tbody :checked")).to_have_count(0)


def test_rows_hold_their_place_under_the_mouse_and_stay_true(page):
    job = add_job()
    run = add_run(job, "running")
    page.goto("/runs/")
    rows = page.locator("tbody tr")
    rows.first.hover()
    add_run(job, ago=1)
    Run.objects.filter(pk=run.pk).update(state="failed", finished_at=run.started_at)
    expect(rows).to_contain_text(["Failed"])
    refreshed(page)
    expect(rows).to_have_count(1)
    page.get_by_role("heading", name="Runs").hover()
    expect(rows).to_contain_text(["Succeeded", "Failed"])


def test_a_backfill_and_a_past_task_ask_first(page):
    add_job(triggers=[{"cron": "0 9 * * *"}])
    page.goto("/jobs/default/report/backfill/")
    page.get_by_label("From").fill("2024-05-01T00:00")
    page.get_by_label("To", exact=True).fill("2024-05-04T00:00")
    button(page, "Backfill").click()
    expect(page.get_by_role("dialog")).to_contain_text("Add 3 runs of default/report?")
    button(page, "Go back").click()
    assert not Run.objects.filter(cause="backfill").exists()
    with page.expect_navigation():
        button(page, "Backfill").click()
    button(page.get_by_role("dialog"), "Backfill").click()
    expect(page.get_by_text("Added 3 runs.")).to_be_visible()

    page.goto("/tasks/new/?job=report")
    page.get_by_label("At", exact=True).fill("2024-05-01T09:00")
    confirm(page, "Schedule task")
    expect(page.get_by_role("status")).to_contain_text("Scheduled")
    assert Task.objects.count() == 1


@pytest.mark.parametrize("url", [NEW, "/admin/jobs/job/add/"])
def test_a_half_filled_editor_survives_back_and_reload_until_it_is_saved(page, url):
    page.goto(url)
    name_of(page).fill("report")
    page.get_by_label("Shell command").check()
    page.get_by_role("textbox", name="Command", exact=True).fill("echo hunter2")
    button(page, "Add a trigger").click()
    added = page.locator(".trigger").nth(1)
    added.get_by_label("Interval").check()
    added.get_by_label("Every", exact=True).fill("5m")
    button(page, "Remove this trigger").first.click()
    leave(page)
    assert "tickwell-draft" in stored(page)
    assert "hunter2" not in stored(page)
    for come_again in (page.go_back, page.reload):
        come_again()
        expect(page.get_by_text(RESTORED)).to_be_visible()
        expect(page.get_by_role("textbox", name="Command", exact=True)).to_have_value(
            "echo hunter2"
        )
        expect(page.locator(".trigger-preview")).to_contain_text(["Every 5 minutes"])
    name_of(page).press("Enter")
    expect(page.locator(".success").first).to_contain_text("report")
    assert [trigger.kind for trigger in Job.objects.get().spec.triggers] == ["every"]
    page.goto(url)
    expect(page.locator(".trigger-preview")).to_contain_text("as you type")
    expect(name_of(page)).to_have_value("")


def test_a_draft_can_be_discarded_and_cancel_leaves_it_only_for_back(page):
    page.goto("/calendars/new/")
    name_of(page).fill("days")
    page.get_by_role("link", name="Cancel").click()
    page.wait_for_url("**/calendars/")
    page.go_back()
    expect(name_of(page)).to_have_value("days")
    assert serious_findings(page) == []
    button(page, "Discard it").click()
    expect(name_of(page)).to_have_value("")
    name_of(page).fill("other")
    page.get_by_role("link", name="Cancel").click()
    page.get_by_role("link", name="New calendar").first.click()
    expect(page.locator("#year h2")).to_be_visible()
    expect(name_of(page)).to_have_value("")


def test_an_edit_that_comes_back_is_still_checked_against_a_second_users(page):
    add_job()
    page.goto(EDIT)
    page.get_by_label("Retries").fill("3")
    leave(page)
    submit(signed_in(name="ann"), EDIT, {"priority": "9"})
    submit(signed_in(name="bob"), EDIT, {"retries": "1"})
    page.go_back()
    expect(page.get_by_label("Retries")).to_have_value("3")
    button(page, "Save job").click()
    expect(page.locator("#clash li")).to_have_text(
        ["Retries: bob set it to 1", "Priority: ann set it to 9"]
    )
    assert serious_findings(page) == []
    page.reload()
    expect(page.get_by_text(RESTORED)).to_be_visible()
    button(page, "Save job").click()
    page.get_by_label("Overwrite these with mine").check()
    button(page, "Save job").click()
    expect(page.get_by_text("Saved default/report.")).to_be_visible()
    assert (Job.objects.get().spec.retries, Job.objects.get().priority) == (3, 9)


def test_a_draft_outlives_its_session_without_its_secret_and_only_for_its_user(page):
    same_password = User.objects.get(username="admin").password
    User.objects.create(username="ann", password=same_password, is_superuser=True)

    def send_after_the_session_has_ended():
        name_of(page).fill("PAYROLL")
        page.get_by_label("Value").fill("hunter2")
        Session.objects.all().delete()
        button(page, "Save").click()

    page.goto("/secrets/")
    send_after_the_session_has_ended()
    sign_in(page, "admin")
    expect(page.get_by_text("what you sent was not done")).to_be_visible()
    expect(name_of(page)).to_have_value("PAYROLL")
    expect(page.get_by_label("Value")).to_have_value("")
    expect(page.get_by_text("give them again")).to_be_visible()

    send_after_the_session_has_ended()
    sign_in(page, "ann")
    expect(name_of(page)).to_be_visible()
    wait_for(lambda: '/secrets/ 0":' not in stored(page), "the other user's draft is gone")
    expect(name_of(page)).to_have_value("")
    assert not Secret.objects.exists()


def test_pages_and_forms_recover_from_an_outage(page, console):
    away = page.get_by_role("heading", name="The database can't be reached")
    with database_away():
        page.goto("/tokens/")
        expect(away).to_be_visible()
    name_of(page).fill("deploy")
    with database_away():
        button(page, "Make the token").click()
        expect(away).to_be_visible()
    page.get_by_role("link", name="Go back").click()
    expect(name_of(page)).to_have_value("deploy")
    with database_away():
        button(page, "Make the token").click()
        expect(away).to_be_visible()
        with page.expect_navigation():
            button(page, "Try again").click()
    button(page, "Try again").click()
    expect(page.locator("#made")).to_be_visible()
    assert Token.objects.get().name == "deploy"
    assert all("503" in line for line in console)
    console.clear()


def test_a_pool_that_was_deleted_during_its_edit_can_be_saved_again(page):
    Pool.objects.create(name="db", size=1)
    page.goto("/pools/?name=db")
    page.get_by_label("Runs at once").fill("44")
    Pool.objects.all().delete()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Not saved: someone deleted this")).to_be_visible()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved the pool db.")).to_be_visible()
    assert Pool.objects.get().size == 44


def test_a_checkbox_with_a_help_text_has_its_label_beside_it(page):
    page.goto("/connections/new/")
    box = page.get_by_label("For messages too").bounding_box()
    assert page.get_by_text("For messages too").bounding_box()["x"] - box["x"] < 40
