import json
from urllib.parse import parse_qs

import pytest

from jobs.alerts.events import NewAlert, raise_alerts
from jobs.alerts.fields import MOST_LISTED
from jobs.engine.sql import database_now
from jobs.models.alert import Kind
from jobs.operations.alerting import send_test
from tests.jobs.alerts.test_sending import fail
from tests.rig.alerts import channel, posted, rule, run_to, send_all, webhook
from tests.rig.jobs import ADMIN, save, save_all, spec

SITE = "https://tickwell.example.com"
FIELDS = ("kind", "job", "run", "state", "link")


def fields_in(body):
    return [body[name] for name in FIELDS]


def test_a_webhook_gets_the_job_run_state_and_link(node, target, settings):
    settings.PUBLIC_URL = SITE
    channel(url=webhook(target))
    rule()
    run = run_to(save("report", group="billing"), "timed_out", node)
    send_all(node)
    [body] = posted(target)
    [listed] = body["alerts"]
    expected = ["failed", "billing/report", run.pk, "timed_out", f"{SITE}/runs/{run.pk}/"]
    assert fields_in(body) == fields_in(listed) == expected
    assert (listed["times"], listed["text"].startswith("billing/report failed")) == (1, True)


def test_of_several_the_worst_leads_and_each_has_what_applies(node, target, settings, admin_client):
    settings.PUBLIC_URL = SITE
    save("50% off?", group="a b")
    to, now = channel(url=webhook(target)).pk, database_now()
    raise_alerts([
        NewAlert(to, Kind.NO_SUCCESS_FOR, "a b/50% off?", "has not succeeded", now),
        NewAlert(to, Kind.NODE_DEAD, "b", "died", now),
    ])  # fmt: skip
    send_all(node)
    [body] = posted(target)
    assert fields_in(body) == ["node_dead", None, None, None, f"{SITE}/cluster/"]
    *facts, link = fields_in(body["alerts"][1])
    assert facts == ["no_success_for", "a b/50% off?", None, None]
    assert admin_client.get(link.removeprefix(SITE)).status_code == 200


def test_the_list_is_bounded(node, target):
    channel(url=webhook(target))
    rule()
    fail(node, save_all(spec(f"job-{number}") for number in range(MOST_LISTED + 1)))
    send_all(node)
    [body] = posted(target)
    assert (len(body["alerts"]), body["link"]) == (MOST_LISTED, None)


def test_a_test_has_the_same_fields(node, target):
    send_test(ADMIN, channel(url=webhook(target)))
    send_all(node)
    [body] = posted(target)
    assert (fields_in(body), body["alerts"]) == ([None] * len(FIELDS), [])


def test_a_field_that_the_address_sets_stays_so(node, target):
    channel(url=webhook(target) + "?:job=mine")
    rule()
    run = run_to(save(), "failed", node)
    send_all(node)
    [body] = posted(target)
    assert (body["job"], body["state"], body["run"]) == ("mine", "failed", run.pk)


@pytest.mark.parametrize(("scheme", "read"), [("json", json.loads), ("form", parse_qs)])
def test_a_receiver_with_a_format_of_its_own_gets_no_other_field(node, target, scheme, read):
    only_text = "?:message=text&:title=&:type=&:version=" + "&:attachments=" * (scheme == "json")
    channel(url=webhook(target).replace("json", scheme) + only_text)
    rule()
    run_to(save(), "failed", node)
    send_all(node)
    assert list(read(target.calls[0].body.decode())) == ["text"]


def test_a_form_gets_them_too(node, target):
    channel(url=webhook(target).replace("json", "form"))
    rule()
    run = run_to(save(), "failed", node)
    send_all(node)
    form = parse_qs(target.calls[0].body.decode())
    assert [form[name] for name in FIELDS[1:4]] == [["default/job"], [str(run.pk)], ["failed"]]
