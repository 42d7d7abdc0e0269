"""A sender that is unsure whether its request arrived sends it again."""

import pytest
from django.db import transaction

from cluster.consumer.applying import apply
from jobs.engine import tasks as engine
from jobs.engine.sql import database_now
from jobs.models import AuditEntry, Run, Task
from jobs.operations.tasks import cancel_tasks
from jobs.specs.task import TaskSpec
from tests.jobs.operations.test_tasks import CALL, outcomes, schedule
from tests.jobs.pages.conftest import signed_in, submit
from tests.jobs.pages.test_tasks import NEW
from tests.rig.api import Caller
from tests.rig.engine import end, node, take
from tests.rig.jobs import ADMIN, save

pytestmark = pytest.mark.django_db(transaction=True)

DUE = {"at": "2020-01-01", "key": "k", "params": {"a": 1, "b": 2}, **CALL}


def due(**changes):
    return TaskSpec.parse(DUE | changes)


def fire(state="succeeded"):
    [run] = take(node(), lane="call")
    if state != "running":
        end(run, state)


@pytest.mark.parametrize("state", ["waiting", "running", "succeeded", "failed"])
def test_the_same_request_gives_back_the_task(state):
    api = Caller()
    first = api.post("tasks", DUE).json()
    if state != "waiting":
        fire(state)

    again = api.post("tasks", DUE | {"at": "2020-01-01T01:00+01:00", "params": {"b": 2, "a": 1}})

    assert (Task.objects.count(), Run.objects.count(), again.status_code) == (1, 1, 201)
    assert first["repeated"] is False
    assert again.json() == first | {"repeated": True, "state": state, "run": Run.objects.get().pk}
    assert AuditEntry.objects.filter(verb="scheduled").count() == 1


@pytest.mark.parametrize(
    "changes",
    [
        {"at": "2020-01-02"},
        {"expires_at": "2100-01-01"},
        {"name": "other"},
        {"params": {"a": True, "b": 2}},
        {"retries": 1},
        {"group": "other"},
        {"key": None},
        {"http": {"url": "http://127.0.0.1:2"}},
        {"http": None, "job": "job"},
    ],
)
def test_another_time_or_content_is_another_task(changes):
    save()
    schedule(due())
    fire()

    schedule(due(**changes))

    assert outcomes() == ["succeeded", ""]


def test_after_a_cancel_or_an_expiry_it_is_a_new_task():
    schedule(due())
    cancel_tasks(ADMIN, [("default", "k")])
    schedule(due(), due(key="late", expires_at="2020-01-02"))
    with transaction.atomic():
        engine.expire(database_now())

    schedule(due(key="late", expires_at="2020-01-02"))

    assert outcomes() == ["cancelled", "", "expired", ""]


def test_a_late_repeat_leaves_alone_the_task_that_has_the_key_by_now():
    [first] = schedule(due())
    fire()
    schedule(due(at="2100-01-01"))

    [again] = schedule(due())

    assert (outcomes(), again.pk) == (["succeeded", ""], first.pk)


@pytest.mark.parametrize("has_fired", [False, True])
@pytest.mark.parametrize("names", ["aa", "ab", "ba", "bb", "bcb", "abab"])
def test_a_list_has_the_effect_of_one_request_after_another(names, has_fired):
    effects = []
    for key in ("together", "apart"):
        schedule(due(key=key, name="a"))
        if has_fired:
            Run.objects.filter(state="waiting").exclude(task__key=key).update(held=True)
            fire()
        specs = [due(key=key, name=name) for name in names]
        made = schedule(*specs) if key == "together" else [schedule(one)[0] for one in specs]
        stored = Task.objects.filter(key=key).order_by("pk")
        rows = list(stored.values_list("name", "outcome", "holds_key"))
        ids = [task.pk for task in stored]
        effects.append((rows, [(ids.index(task.pk), task.repeated) for task in made]))

    assert effects[0] == effects[1]


def test_a_repeated_message_makes_no_second_call():
    assert not list(apply({1: due()}))
    fire()

    assert not list(apply({2: due(), 3: due()}))

    assert outcomes() == ["succeeded"]


def test_a_form_that_is_sent_twice_leads_to_the_first_task():
    browser = signed_in()
    first, second = (submit(browser, "/tasks/new/", NEW).url for _ in range(2))

    assert (first, outcomes()) == (second, [""])
    assert "was already scheduled" in browser.get(second).text
