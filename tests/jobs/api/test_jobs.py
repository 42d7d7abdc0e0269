import pytest

from jobs.models import AuditEntry, Job
from tests.jobs.api.conftest import CALL, fields
from tests.rig.api import Caller
from tests.rig.jobs import save, save_all, spec, start

REPORT = "jobs/billing/report"
DAILY = {"cron": "0 9 * * *"}


def test_a_job_is_created_read_replaced_and_deleted(api):
    assert api.put(REPORT, CALL).status_code == 201
    assert api.get(REPORT).json() == {"name": "report", "group": "billing", "paused": False, **CALL}
    replaced = api.put(REPORT, CALL | {"retries": 2})
    assert (replaced.status_code, replaced.json()["retries"]) == (200, 2)
    assert api.delete(REPORT).status_code == 204
    assert api.get(REPORT).status_code == 404
    assert api.put(REPORT, CALL).status_code == 201


def test_what_is_read_can_be_sent_back_and_changes_nothing(api):
    api.put(REPORT, CALL | {"triggers": [DAILY, {"every": "5m"}]})
    api.post(f"{REPORT}/pause")
    api.post(f"{REPORT}/triggers/1/pause")
    entries, read = AuditEntry.objects.count(), api.get(REPORT).json()
    assert (read["paused"], read["triggers"][1]["paused"]) == (True, True)
    assert api.put(REPORT, read).json() == read
    assert AuditEntry.objects.count() == entries


def test_a_deploy_does_not_undo_a_pause(api):
    api.put(REPORT, CALL)
    api.post(f"{REPORT}/pause")
    assert api.put(REPORT, CALL | {"retries": 1}).json()["paused"]


def test_a_stale_etag_overwrites_nothing(api):
    etag = api.put(REPORT, CALL)["ETag"]
    assert api.put(REPORT, CALL | {"retries": 1}, **{"If-Match": etag}).status_code == 200
    assert api.put(REPORT, CALL | {"retries": 2}, **{"If-Match": etag}).status_code == 409
    assert api.get(REPORT).json()["retries"] == 1


def test_a_renamed_job_keeps_its_history(api):
    run = start(save("report", group="billing"))
    assert api.post(f"{REPORT}/rename", {"name": "été 1", "group": "ops"}).status_code == 200
    assert api.get(f"runs/{run.pk}").json()["job"] == "ops/été 1"
    assert api.get("jobs/ops/été%201").json()["name"] == "été 1"


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (CALL | {"triggers": [DAILY, {"cron": "61 * * * *"}]}, "triggers[1].cron"),
        (CALL | {"triggers": [DAILY | {"calendar": "none"}]}, "triggers[0].calendar"),
        (CALL | {"retires": 1}, "retires"),
        (CALL | {"name": "another"}, "name"),
        (CALL | {"description": "a\0"}, "description"),
        ({"http": {"url": "ftp://a"}}, "http.url"),
        ([], ""),
    ],
)
def test_an_error_names_the_field(api, body, field):
    assert fields(api.put(REPORT, body)) == [field]
    assert not Job.objects.exists()


def test_every_job_is_listed_once_across_pages_and_filters_narrow_the_list(api):
    keys = [(group, name) for group in "abc" for name in ("x", "y y", "é")]
    save_all(spec(name, group=group, paused=name == "x") for group, name in keys)

    def listed(query):
        return sorted((job["group"], job["name"]) for job in api.every(f"jobs?limit=2&{query}"))

    assert listed("") == keys
    assert listed("group=b&state=paused") == [("b", "x")]
    assert listed("q=c/é") == [("c", "é")]


@pytest.mark.parametrize("what", [REPORT, f"{REPORT}/triggers/0", "groups/billing", "cluster"])
def test_a_pause_at_any_level_leaves_no_next_run_until_it_is_resumed(api, what):
    save("report", DAILY, group="billing")
    api.post(f"{what}/pause")
    assert api.get(f"{REPORT}/status").json()["next_run"] is None
    api.post(f"{what}/resume")
    assert api.get(f"{REPORT}/status").json()["next_run"].endswith("T09:00:00Z")


def test_a_limited_token_sees_the_pauses_that_hold_its_jobs(api):
    for what in ("groups/a", "groups/b", "cluster"):
        api.post(f"{what}/pause")
    assert [pause["group"] for pause in Caller("viewer", "a").every("pauses")] == ["", "a"]


def test_a_job_read_with_hidden_values_cannot_be_saved_over_the_real_ones(api):
    api.put(REPORT, {"http": CALL["http"] | {"headers": {"X-Key": "real"}}})
    assert fields(api.put(REPORT, Caller("viewer").get(REPORT).json())) == ["http.headers.X-Key"]
    assert Caller("editor").get(REPORT).json()["http"]["headers"] == {"X-Key": "real"}


def test_calendars_and_pools_are_kept_while_a_job_uses_them(api):
    assert api.put("calendars/work", {"exclude": {"weekdays": ["sun"]}}).status_code == 201
    assert fields(api.put("calendars/more", {"base": "none"})) == ["base"]
    assert api.put("pools/db", {"size": 2}).json() == {"name": "db", "size": 2, "rate": None}
    assert fields(api.put("pools/db", {"size": 0})) == ["size"]
    api.put(REPORT, CALL | {"pool": "db", "triggers": [DAILY | {"calendar": "work"}]})
    assert [api.delete(path).status_code for path in ("pools/db", "calendars/work")] == [409, 409]
    api.delete(REPORT)
    assert [api.delete(path).status_code for path in ("pools/db", "calendars/work")] == [204, 204]
    assert api.every("pools") == api.every("calendars") == []


def test_a_trigger_is_previewed_without_being_saved(api):
    trigger = DAILY | {"starts_at": "2090-01-01"}
    outlook = api.post("triggers/preview", {"trigger": trigger, "count": 2}).json()
    assert outlook["times"] == ["2090-01-01T09:00:00Z", "2090-01-02T09:00:00Z"]


def test_a_file_is_tried_applied_exported_and_pruned(api):
    file = b"jobs: [{name: a, shell: {command: x}}, {name: b, shell: {command: y}}]"

    def changes(query, content):
        return {c["name"]: c["change"] for c in api.post(f"apply?{query}", content).json()["items"]}

    assert changes("dry_run=true", file) == {"default/a": "created", "default/b": "created"}
    assert not Job.objects.exists()
    changes("", file)
    for spelling in ("yaml", "json"):
        exported = api.get(f"export?format={spelling}").content
        assert set(changes("prune=true", exported).values()) == {"unchanged"}
    fewer = b"jobs: [{name: a, shell: {command: x}}]"
    assert changes("prune=true", fewer) == {"default/a": "unchanged", "default/b": "deleted"}
    assert "line 2" in api.post("apply", b"jobs:\n- {name: a, shel: {}}").json()["detail"]
