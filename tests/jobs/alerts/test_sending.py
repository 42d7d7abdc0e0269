from datetime import timedelta

import pytest
from django.db import transaction
from django.db.models.functions import Now

from cluster.duties import notifier
from cluster.models import Node
from jobs.alerts import outbox
from jobs.alerts.delivery import MAY_REPEAT
from jobs.engine.finishing import finish
from jobs.engine.results import Result
from jobs.engine.sql import database_now
from jobs.models import Alert, Channel, Message
from jobs.operations.alerting import send_test
from jobs.operations.running import run_now
from tests.rig import engine
from tests.rig.alerts import channel, posted, rule, run_to, send_all, webhook
from tests.rig.jobs import ADMIN, save, save_all, spec


def fail(node, jobs, reason="exit code 1"):
    run_now(ADMIN, jobs)
    runs, now = engine.take(node, limit=len(jobs)), database_now()
    with transaction.atomic():
        finish([Result(run.pk, run.owner, "failed", now, reason) for run in runs])
    return runs


def test_an_alert_says_what_failed_why_and_where_to_look(node, target, settings):
    settings.PUBLIC_URL = "https://tickwell.example.com"
    channel(url=webhook(target))
    rule()
    [run] = fail(node, [save("report", group="billing")])
    send_all(node)
    send_all(node)
    [message] = posted(target)
    assert (message["title"], message["type"]) == ("Tickwell: billing/report: failed", "failure")
    assert message["message"].endswith(
        f" UTC billing/report failed: exit code 1 (https://tickwell.example.com/runs/{run.pk}/)"
    )
    assert Message.objects.get().state == "sent"


def test_a_thousand_failures_are_one_message_and_the_next_waits_its_turn(node, target):
    channel(url=webhook(target))
    rule()
    jobs = save_all(spec(f"job-{number}") for number in range(1000))
    fail(node, jobs)
    send_all(node)
    fail(node, jobs[:2])
    send_all(node)
    [message] = posted(target)
    assert message["title"] == "Tickwell: 1,000 failed"
    assert message["message"].splitlines()[10:] == ["And 990 failed."]
    Channel.objects.update(quiet_until=Now())
    send_all(node)
    assert posted(target)[1]["title"] == "Tickwell: 2 failed"


def test_a_refused_message_is_shown_and_retried_while_later_alerts_gather(node, target):
    channel(url=webhook(target, "/status/500"))
    rule()
    job, waits = save(), []
    for _ in range(3):
        run_to(job, "failed", node)
        Channel.objects.update(quiet_until=Now())
        outbox.retry_now(Channel.objects.get().pk)
        send_all(node)
        waits.append(Message.objects.get().next_try - database_now())
    assert waits == sorted(waits)
    assert waits[2] > 2 * outbox.FIRST_RETRY_DELAY
    assert "error=500" in Channel.objects.get().error
    assert len({call.headers["idempotency-key"] for call in target.calls}) == 1
    channel(url=webhook(target))
    send_all(node)
    send_all(node)
    assert ["2 times" in message["message"] for message in posted(target)] == [False, True]
    assert Channel.objects.get().error == ""


def test_a_message_is_given_up_after_a_day(node, target):
    channel(url=webhook(target, "/status/400"))
    rule()
    run_to(save(), "failed", node)
    send_all(node)
    Message.objects.update(created_at=Now() - timedelta(hours=25), next_try=Now())
    send_all(node)
    assert (Message.objects.get().state, notifier.busy_channels()) == ("given up", set())


@pytest.mark.parametrize(
    ("fate", "is_sent_again"),
    [({}, False), ({"ended_at": Now(), "stopped": True}, False), ({"ended_at": Now()}, True)],
)
def test_only_a_dead_nodes_claim_is_taken_over(node, target, fate, is_sent_again):
    send_test(ADMIN, channel(url=webhook(target)))
    with transaction.atomic():
        outbox.claim(Message.objects.all(), engine.node("old").pk)
    Node.objects.filter(name="old").update(**fate)
    send_all(node)
    assert [m["message"].splitlines()[0] for m in posted(target)] == [MAY_REPEAT] * is_sent_again


def test_a_failed_test_is_tried_once_and_its_error_does_not_quote_the_address(node):
    send_test(ADMIN, channel(url="json://user:hunter%402@127.0.0.1:9/t0ken"))
    send_all(node)
    message = Message.objects.get()
    assert (message.state, message.error) == ("given up", Channel.objects.get().error)
    assert "Connection refused" in message.error
    for part in ("hunter", "t0ken", "127.0.0.1"):
        assert part not in message.error


def test_a_reason_stays_text_in_a_mail(node, mailbox):
    channel(url=mailbox.url + "&format=html")
    rule()
    fail(node, [save("<b>job")], "<img src=x>\r\nBcc: eve@example.com @everyone <@U1>")
    send_all(node)
    [mail] = mailbox.mails
    assert (mail["subject"], mail["bcc"]) == ("Tickwell: default/<b>job: failed", None)
    text = mail.get_body().get_content()
    assert "&lt;img" in text
    assert not [mark for mark in ("<img", "<b>", "\nBcc", "@everyone", "@U1") if mark in text]


def test_a_monitor_is_pinged_once_a_period_and_shown_if_it_refuses(node, target):
    channel("up", f"{target.url}/ping", ping_every="1h")
    channel("down", f"{target.url}/status/404", ping_every="1h")
    send_all(node)
    send_all(node)
    assert sorted(call.path for call in target.calls) == ["/ping", "/status/404"]
    errors = dict(Channel.objects.values_list("name", "error"))
    assert errors == {"up": "", "down": "the monitor answered 404"}
    assert not Alert.objects.exists()


@pytest.mark.parametrize("status", [301, 302, 307])
def test_a_redirect_is_a_failure_and_is_not_followed(node, target, status):
    send_test(ADMIN, channel("hook", webhook(target, f"/status/{status}")))
    channel("monitor", f"{target.url}/status/{status}", ping_every="1h")
    send_all(node)
    assert target.calls_to("/elsewhere") == []
    assert Message.objects.get().state == "given up"
    assert [str(status) in each.error for each in Channel.objects.all()] == [True, True]
