from urllib.parse import quote

import pytest
from django.utils import timezone

from jobs.models import Run, Task
from tests.jobs.api.conftest import CALL, fields
from tests.rig.api import Caller
from tests.rig.engine import end, node, take
from tests.rig.jobs import save, start

LATER = {"at": "2100-01-01T00:00:00+00:00", **CALL}
DUE = LATER | {"at": "2020-01-01"}


def test_a_task_is_created_read_replaced_and_cancelled(api):
    created = api.post("tasks", LATER | {"key": "k", "group": "shop"})
    assert created.status_code == 201
    read = api.get("tasks/k?group=shop").json()
    assert read | created.json() == read | {"repeated": False}
    assert read["definition"] == LATER | {"key": "k", "group": "shop"}
    assert (created.json()["state"], created.json()["job"]) == ("waiting", None)

    api.post("tasks", LATER | {"key": "k", "group": "shop", "name": "second"})

    assert api.delete("tasks/k").status_code == 404
    assert [api.delete("tasks/k?group=shop").status_code for _ in range(2)] == [204, 204]
    assert [(task["name"], task["state"]) for task in api.every("tasks")] == [
        ("second", "cancelled"),
        ("", "cancelled"),
    ]


@pytest.mark.parametrize("key", ["a/b/", "/", "cancel", "ü ?#%2F&\\", " ", "x" * 200])
def test_a_key_may_hold_any_character(api, key):
    api.post("tasks", LATER | {"key": key})
    path = f"tasks/{quote(key, safe='')}"

    assert api.get(path).json()["key"] == key
    assert api.delete(path).status_code == 204


def test_a_list_is_taken_whole_or_not_at_all(api):
    unknown = {"at": LATER["at"], "job": "nope"}
    assert fields(api.post("tasks", [LATER, CALL, 7])) == ["[1].at", "[2]"]
    assert fields(api.post("tasks", [LATER, unknown])) == ["[1].job"]
    assert fields(api.post("tasks", unknown)) == ["job"]
    assert fields(api.post("tasks", CALL)) == ["at"]
    assert api.post("tasks", [{}] * 10_001).status_code == 413
    assert api.post("tasks").status_code == 422
    assert api.post("tasks", []).json()["items"] == []
    assert not Task.objects.exists()


def test_many_are_listed_by_state_and_cancelled_at_once(api):
    later = [LATER | {"key": f"k{n}", "at": f"{2200 - n}-01-01"} for n in range(5)]
    made = api.post("tasks", [*later, DUE | {"key": "started"}]).json()["items"]
    [run] = take(node(), lane="call")

    def keys(state):
        return [task["key"] for task in api.every(f"tasks?state={state}&limit=2")]

    assert (keys("waiting"), keys("running")) == (["k4", "k3", "k2", "k1", "k0"], ["started"])
    assert api.delete("tasks/started").status_code == 409
    asked = [{"key": key} for key in ("k1", "k1", "k3", "started", "unknown")]
    reply = api.post("cancel-tasks", asked).json()
    assert (reply["cancelled"], [one["status"] for one in reply["refused"]]) == (2, [409, 404])
    assert keys("cancelled") == ["k1", "k3"]
    row = api.get(f"runs/{run.pk}").json()
    assert (row["task"], row["key"]) == ("started", made[-1]["run_key"])


def test_a_typed_credential_is_hidden_from_a_viewer_even_where_a_reply_repeats_it(api):
    call = {"url": "http://127.0.0.1:1/", "headers": {"X-Key": "open-sesame"}}
    api.post("tasks", DUE | {"key": "k", "http": call})
    Run.objects.update(output="wrong key open-sesame")
    paths, viewer = ("tasks/k", f"runs/{Run.objects.get().pk}"), Caller("viewer")

    assert ["open-sesame" in api.get(path).text for path in paths] == [True, True]
    assert ["open-sesame" in viewer.get(path).text for path in paths] == [False, False]
    assert viewer.get("tasks/k").json()["definition"]["key"] == "k"


def test_a_result_finds_its_attempt_by_number_or_key(api):
    worker = node()
    first = start(save(await_result=True, retries=1, **CALL))
    by_key = f"runs/{first.slot}/result"
    assert api.post(by_key, {"success": True}).status_code == 409
    take(worker, lane="call")
    assert Caller("admin", "other").post(by_key, {"success": True}).status_code == 404

    failed = [api.post(by_key, {"success": False, "message": "no"}).json() for _ in range(2)]
    Run.objects.update(due_at=timezone.now())
    [second] = take(worker, lane="call")

    assert [(run["id"], run["reason"]) for run in failed] == [(first.pk, "no")] * 2
    assert api.post(by_key, {"success": False, "attempt": 1}).status_code == 409
    assert api.post(f"runs/{second.pk}/result", {"success": True}).json()["state"] == "succeeded"
    assert fields(api.post("runs/nonsense/result", {"success": True})) == ["id"]


def test_commands_name_the_task_of_a_run(cli):
    Caller().post("tasks", DUE | {"key": "order-7"})
    [run] = take(node(), lane="call")
    end(run, "failed")

    followed = cli("output", run.pk, "--wait")

    assert "default/(task order-7)" in cli("runs").stdout
    assert (followed.returncode, "Traceback" in followed.stderr) == (1, False)
    assert "of the task default/order-7 is queued" in cli("retry", run.pk).stderr
