"""The browser, the admin, the API and job files set the same things under the same checks."""

from datetime import timedelta

import pytest
from django.core import serializers

from jobs.exceptions import Invalid
from jobs.jobfile.exporting import export
from jobs.models import AlertRule, AuditEntry, Channel, Retention, Role, Secret
from jobs.operations.saving import delete_jobs
from jobs.operations.secrets import set_secret
from tests.jobs.jobfile.files import apply
from tests.jobs.pages.conftest import say_yes, signed_in, submit
from tests.rig.alerts import channel, rule
from tests.rig.api import Caller
from tests.rig.jobs import ADMIN, save

pytestmark = pytest.mark.django_db

URL = "jsons://user:hunter2@example.com/hook"
CHANNEL = {"name": "ops", "url": URL, "at_most_every": "5m"}
RULE = {"name": "slow", "channel": "ops", "job": "job", "when": ["lost"], "running_for": "1h"}
FILE = f"retention: {{max_runs: 500}}\nchannels: [{CHANNEL}]\nalerts: [{RULE}]"


def by_forms(*urls):
    client = signed_in()
    for url, values in zip(urls, [CHANNEL, RULE, {"max_runs": "500"}], strict=True):
        reply = submit(client, url, values)
        assert (say_yes(client, url, reply) if url == "/retention/" else reply).status_code == 302


def by_api():
    api = Caller()
    bodies = {"channels/ops": CHANNEL, "alerts/slow": RULE, "retention": {"max_runs": 500}}
    assert [api.put(*call).status_code for call in bodies.items()] == [201, 201, 200]


WAYS = {
    "browser": lambda: by_forms("/alerts/channels/new/", "/alerts/new/", "/retention/"),
    "admin": lambda: by_forms(
        *(f"/admin/jobs/{model}/add/" for model in ("channel", "alertrule", "retention"))
    ),
    "api": by_api,
    "file": lambda: apply(FILE),
}


@pytest.mark.parametrize("way", WAYS)
def test_each_way_sets_the_same_and_is_audited(way):
    save()
    WAYS[way]()
    assert apply(FILE) == {}
    assert Channel.objects.get().secret.reveal() == URL
    assert AlertRule.objects.get().running_for == timedelta(hours=1)
    assert Retention.current().max_runs == 500
    subjects = set(AuditEntry.objects.values_list("subject", flat=True))
    assert subjects >= {"the channel ops", "the alert slow", "the retention"}


def test_an_address_is_shown_nowhere():
    save()
    apply(FILE)
    client, api, pk = signed_in(), Caller(), Channel.objects.get().pk
    pages = ["/alerts/", f"/alerts/channels/{pk}/", f"/admin/jobs/channel/{pk}/change/"]
    replies = [
        *map(client.get, [*pages, "/admin/jobs/channel/"]),
        client.post(pages[1], {"url": URL, "at_most_every": "soon"}),
        api.get("channels"),
        api.put("channels/ops", CHANNEL),
    ]
    assert {reply.status_code for reply in replies} == {200}
    refused = api.put("channels/ops", CHANNEL | {"url": "nothing://hunter2"})
    assert refused.status_code == 422
    stored = serializers.serialize("json", [*AuditEntry.objects.all(), *Secret.objects.all()])
    texts = [*(reply.text for reply in [*replies, refused]), stored, export(ADMIN)]
    assert not [text for text in texts if "hunter2" in text]
    assert Channel.objects.get().secret.reveal() == URL


def test_an_export_applies_unchanged_and_names_a_shared_secret():
    save()
    set_secret(ADMIN, "PAGER", URL)
    apply(FILE)
    assert apply("channels: [{name: pager, secret: PAGER}]") == {"pager": "created"}
    assert "secret: PAGER" in export(ADMIN)
    assert "name: slow" in export(ADMIN, ["default"])
    assert "pager" not in export(ADMIN, ["default"])
    assert apply(export(ADMIN)) == {}


def test_pruning_removes_only_alerts_of_the_files_groups_and_only_if_it_has_alerts():
    jobs = "jobs: [{name: job, shell: {command: 'true'}}]"
    apply(jobs)
    for name, scope in {"own": {"job": "job"}, "other": {"group": "x"}, "all": {}}.items():
        rule(name, **scope)
    assert apply(jobs, prune=True) == {}
    assert apply(f"{jobs}\nalerts: []", prune=True) == {"own": "deleted"}


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("alerts: [{name: a, channel: opps}]", "alert a: channel: .*did you mean 'ops'"),
        ("alerts: [{name: a, channel: ops, job: nope}]", "job: there is no job default/nope"),
        ("alerts: [{name: a, channel: ops, group: g, when: takeover}]", "no job or group"),
        ("alerts: [{name: a, channel: ops, wen: lost}]", "did you mean 'when'"),
        ("alerts: [{name: a, channel: ops}, {name: a, channel: ops}]", "defined twice"),
        ("channels: [{name: c, url: 'https://example.com'}]", "url: .*jsons://"),
        ("channels: [{name: c, secret: 'channel:ops'}]", "there is no secret"),
        ("channels: [{name: ops, ping_every: 1m}]", "http:// or https://"),
        ("retention: {max_age: 6m}", "max_age: must be from 1h"),
        ("retention: {max_age: 365d}", "failures_max_age: must be at least max_age"),
    ],
)
def test_a_mistake_is_named(file, words):
    channel()
    with pytest.raises(Invalid, match=words):
        apply(file)


def test_only_an_admin_sets_an_address_or_the_retention():
    channel(**CHANNEL)
    editor = Caller("editor")
    calls = [("channels/ops", CHANNEL), ("channels/ops", {"name": "ops"})]
    replies = [editor.put(*call) for call in [*calls, ("retention", {"max_runs": 99})]]
    replies += [editor.delete("channels/ops"), Caller("operator").post("channels/ops/test")]
    replies += [signed_in(Role.EDITOR).post("/alerts/channels/new/", CHANNEL)]
    assert {reply.status_code for reply in replies} == {403}
    assert editor.post("channels/ops/test").json()["state"] == "waiting"


def test_a_groups_editor_sees_and_changes_only_that_groups_alerts():
    rule("theirs", group="other")
    Caller().post("channels/ops/test")
    editor, mine = Caller("editor", "billing"), {"channel": "ops", "group": "billing"}
    assert editor.put("alerts/mine", mine | {"name": "mine"}).status_code == 201
    assert editor.put("alerts/theirs", mine | {"name": "theirs"}).status_code == 403
    assert editor.put("alerts/all", {"name": "all", "channel": "ops"}).status_code == 403
    assert editor.get("alert-messages").status_code == 403
    assert [alert["name"] for alert in editor.every("alerts")] == ["mine"]
    page = signed_in(Role.EDITOR, "billing").get("/alerts/").text
    assert ("mine" in page, "theirs" in page, "a test" in page) == (True, False, False)


def test_a_channel_in_use_stays_and_an_unused_one_takes_its_address_with_it():
    rule()
    api = Caller()
    paths = ["channels/ops", "alerts/all", "channels/ops", "channels/ops"]
    assert [api.delete(path).status_code for path in paths] == [409, 204, 204, 404]
    assert not Secret.objects.exists()


def test_the_dashboard_states_the_retention():
    page = signed_in(Role.VIEWER).get("/retention/").text
    assert "kept for 30d, up to 10,000 a job, and failures for 90d" in page


def test_the_name_comes_from_the_address():
    api = Caller()
    assert api.put("channels/ops", {"url": URL}).json()["name"] == "ops"
    assert api.put("alerts/all", {"channel": "ops"}).json()["name"] == "all"
    assert api.put("channels/ops", {"name": "other"}).status_code == 422


def test_a_channels_secret_is_cleared_only_for_another_address():
    set_secret(ADMIN, "PAGER", URL)
    page = f"/alerts/channels/{channel(url=None, secret='PAGER').pk}/"
    client, api = signed_in(), Caller()
    assert "needs an address" in submit(client, page, {"secret": ""}).text
    assert "needs an address" in api.put("channels/ops", {"secret": None}).text
    assert api.put("channels/ops", {}).json()["definition"]["secret"] == "PAGER"
    assert submit(client, page, {"secret": "", "url": URL + "2"}).status_code == 302
    assert Channel.objects.get().secret.reveal() == URL + "2"
    assert submit(client, page, {"at_most_every": "1h"}).status_code == 302


@pytest.mark.parametrize("way", ["browser", "api"])
def test_a_deleted_jobs_alert_gives_up_its_name(way):
    job, mine = save(), {"name": "late", "channel": "ops", "group": "billing"}
    rule("late", job="job")
    delete_jobs(ADMIN, [job])
    if way == "api":
        assert Caller("editor", "billing").put("alerts/late", mine).status_code == 201
    else:
        assert submit(signed_in(Role.EDITOR, "billing"), "/alerts/new/", mine).status_code == 302
    assert AlertRule.objects.get().scope == "billing"
    assert AuditEntry.objects.filter(verb="deleted", subject="the alert late", job=job).exists()


def test_a_deleted_jobs_alert_does_not_keep_its_channel_from_becoming_a_monitor():
    job = save()
    rule(job="job")
    delete_jobs(ADMIN, [job])
    assert channel(url="https://example.com/up", ping_every="1m").ping_every
