import re
from datetime import UTC, datetime

import pytest
from django.utils import timezone

from cluster.consumer.models import BrokerLink, DeadLetter, Inbox
from jobs.models import Role, Run, Task
from tests.jobs.operations.test_tasks import outcomes, schedule, task
from tests.jobs.pages.conftest import add_job, errors_in, form_in, signed_in, submit
from tests.rig.engine import node, take

NEW = {"kind": "http", "http-url": "http://127.0.0.1:1/", "at": "2100-01-01T09:00", "key": "k"}


def test_a_task_is_scheduled_replaced_and_cancelled_in_the_viewers_zone(browser):
    browser.cookies["tickwell_zone"] = "Europe/Berlin"
    page = submit(browser, "/tasks/new/", NEW).url
    assert Task.objects.get().at == datetime(2100, 1, 1, 8, tzinfo=UTC)

    assert submit(browser, f"{page}replace/", {"name": "second"}).status_code == 302

    first, second = Task.objects.order_by("pk")
    assert (second.at, second.definition, second.key) == (first.at, first.definition, "k")
    browser.post("/tasks/cancel/", {"task": first.pk})
    assert outcomes() == ["cancelled", ""]
    browser.post("/tasks/cancel/", {"task": second.pk})
    assert outcomes() == ["cancelled", "cancelled"]


def test_a_mistake_is_shown_beside_its_field(browser):
    def faults(**changes):
        return list(errors_in(submit(browser, "/tasks/new/", NEW | changes)))

    assert faults(at="soon") == ["at"]
    assert faults(expires_at="2099-01-01T00:00") == ["expires_at"]
    assert faults(**{"http-url": "ftp://x"}) == ["http-url"]
    assert faults(kind="job") == faults(kind="job", job="nope") == ["job"]
    assert not Task.objects.exists()


def test_a_task_that_started_while_its_form_was_open_is_not_scheduled_again(browser):
    [due] = schedule(task(0))
    form = form_in(browser.get(url := f"/tasks/{due.pk}/replace/"))
    take(node(), lane="call")

    assert "has already started" in browser.post(url, form).text
    assert Task.objects.count() == 1


def test_an_operator_replaces_a_task_without_seeing_or_losing_its_credential(db):
    add_job(), add_job("other")
    [old] = schedule(task(job="report", params={"api_token": "open-sesame", "n": 1}))
    operator, url = signed_in(Role.OPERATOR), f"/tasks/{old.pk}/replace/"

    assert "open-sesame" not in operator.get(url).text
    assert "hidden params" in submit(operator, url, {"job": "other"}).text
    submit(operator, url, {"at": "2100-01-01T09:00"})

    assert Task.objects.get(outcome="").params == old.params


def test_the_list_is_paged_by_state_and_finds_a_key(browser):
    made = schedule(*(task(3600 + n, key=f"k{n}") for n in range(60)), task(key="k0"))

    def listed(page):
        return [*map(int, re.findall(r'id="task-(\d+)"', page.text))]

    first = browser.get("/tasks/")
    second = browser.get("/tasks/" + re.search(r'id="more"[^>]*href="([^"]+)', first.text)[1])

    assert (len(listed(first)), len({*listed(first), *listed(second)})) == (50, 60)
    assert listed(browser.get("/tasks/?state=cancelled")) == [made[0].pk]
    assert listed(browser.get("/tasks/?key=k7")) == [made[7].pk]


def test_pages_name_the_task_of_a_run_and_say_that_it_awaits_its_result(browser):
    [due] = schedule(task(0, name="<b>expire</b>", await_result=True))
    [run] = take(node(), lane="call")
    Run.objects.update(owner=None, awaits_until=timezone.now())

    for url in ("/", "/runs/", f"/runs/{run.pk}/", f"/tasks/{due.pk}/", "/admin/jobs/run/"):
        page = browser.get(url).text
        assert "&lt;b&gt;expire" in page, url
        assert "(tasks)" not in page, url
        assert "its result" in page or "admin" in url


def test_the_cluster_page_shows_the_broker_and_why_messages_were_refused(browser):
    assert "RabbitMQ" not in browser.get("/cluster/").text
    BrokerLink.objects.create(node=node("a"), address="mq:5672")
    BrokerLink.objects.create(node=node("b"), address="mq:5672", error="Connection refused")
    Inbox.objects.create(queue="tickwell", reader="a", waiting=12, dead=1)
    DeadLetter.objects.create(queue="tickwell", cause="at: is required", body="<script>")

    page, overview = browser.get("/cluster/").text, browser.get("/").text

    assert all(words in page for words in ("mq:5672", "read by a", "12 waiting"))
    assert all(w in page and w in overview for w in ("Connection refused", "at: is required"))
    assert "&lt;script&gt;" in browser.get("/cluster/dead-letters/").text


@pytest.mark.parametrize("changes", [{"at": "2100-01-01T09:00"}, {"key": "another"}])
def test_a_replaced_task_says_so_and_its_successor_has_its_name(browser, changes):
    [old] = schedule(task())
    page = submit(browser, f"/tasks/{old.pk}/replace/", changes).url
    assert Task.objects.get(outcome="").label == old.label == f"#{old.pk}"
    assert f'It replaces <a class="job" href="/tasks/{old.pk}/"' in browser.get(page).text
    for url in (f"/tasks/{old.pk}/", "/tasks/?state=cancelled"):
        text = browser.get(url).text
        assert "Replaced</span>" in text
        assert "cancelled by" not in text
    assert f'href="{page}"' in browser.get(f"/tasks/{old.pk}/").text
    assert "has already been replaced" in submit(browser, f"/tasks/{old.pk}/replace/").text


def test_a_task_that_takes_a_key_says_which_one_it_replaced(browser):
    [first] = schedule(task(key="k"))
    second, third = schedule(task(4000, key="k"), task(5000, key="k"))
    assert list(Task.objects.order_by("pk").values_list("replaces", "replaced_by")) == [
        (None, second.pk), (first.pk, third.pk), (second.pk, None),
    ]  # fmt: skip
    assert f'href="/tasks/{second.pk}/"' in browser.get(f"/tasks/{third.pk}/").text
