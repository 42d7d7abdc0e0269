"""Real nodes, a real webhook and mail server, and real signals."""

import pytest

from jobs.alerts.delivery import MAY_REPEAT
from jobs.models import Message
from jobs.operations.alerting import send_test
from tests.rig.alerts import channel, posted, rule, webhook
from tests.rig.jobs import ADMIN, outcome
from tests.rig.nodes import QUICK
from tests.rig.waiting import wait_for

pytestmark = pytest.mark.slow


def sent(count):
    done = Message.objects.filter(sent_at__isnull=False)
    wait_for(lambda: done.count() >= count, f"{count} messages are sent", 40)
    assert not Message.objects.filter(next_try__isnull=False).exists()


def test_each_channel_gets_one_though_the_leader_is_killed_while_sending(nodes, target, mailbox):
    channel("hook", webhook(target))
    channel("mail", mailbox.url)
    for name in ("hook", "mail"):
        rule(name, channel=name, when="failed")
    mailbox.is_open.clear()
    nodes.start_all("a", "b", "c", env=QUICK)
    outcome(shell="exit 3")
    wait_for(lambda: mailbox.callers, "the leader is talking to the mail server")
    wait_for(Message.objects.filter(sent_at__isnull=False).exists, "the webhook is not held up")
    assert outcome("another").state == "succeeded"
    nodes.leader().kill()
    mailbox.is_open.set()
    sent(2)
    titles = [mail["subject"] for mail in mailbox.mails] + [m["title"] for m in posted(target)]
    assert titles == ["Tickwell: default/job: failed"] * 2


def test_a_message_that_arrived_unanswered_comes_again_with_its_key_and_a_note(nodes, target):
    channel(url=webhook(target, "/hold"))
    rule(when="failed")
    nodes.start_all("a", "b", env=QUICK)
    outcome(shell="exit 3")
    wait_for(lambda: target.calls, "the webhook has the message")
    nodes.leader().kill()
    target.release()
    sent(1)
    first, second = posted(target, "/hold")
    assert second["message"] == f"{MAY_REPEAT}\n{first['message']}"
    assert len({call.headers["idempotency-key"] for call in target.calls}) == 1


def test_a_leader_that_is_stopped_while_sending_finishes_and_nothing_repeats(nodes, target):
    channel(url=webhook(target, "/hold"))
    rule(when="failed")
    nodes.start_all("a", "b")
    outcome(shell="exit 3")
    wait_for(lambda: target.calls, "the webhook has the message")
    leader = nodes.leader()
    leader.process.terminate()
    wait_for(lambda: leader.row.stopping and nodes.leader() != leader, "the lead has moved")
    target.release()
    assert leader.process.wait(20) == 0
    sent(1)
    assert len(target.calls) == 1


def test_an_outage_between_sending_and_recording_repeats_nothing(nodes, target, proxy):
    channel(url=webhook(target, "/hold"))
    rule(when="failed")
    node = nodes.start("a", env=proxy.env)
    outcome(shell="exit 3")
    wait_for(lambda: target.calls, "the webhook has the message")
    proxy.refuse()
    target.release()
    wait_for(lambda: "can't record an alert" in node.log, "the record fails")
    proxy.restore()
    sent(1)
    assert len(target.calls) == 1


def test_the_survivor_tells_of_the_leaders_death(nodes, target):
    channel(url=webhook(target))
    rule(when="node_dead")
    nodes.start_all("a", "b")
    (leader := nodes.leader()).kill()
    sent(1)
    assert [m["title"] for m in posted(target)] == [f"Tickwell: {leader.name}: node dead"]


def test_a_broken_channel_is_logged_without_its_address(nodes):
    send_test(ADMIN, channel(url="json://user:hunter2@localhost:9/t0ken"))
    node = nodes.start("a", env={"TICKWELL_LOG_LEVEL": "debug"})
    wait_for(lambda: "the channel ops fails: Connection refused" in node.log, "it is logged")
    assert not [part for part in ("hunter2", "localhost", "t0ken") if part in node.log]
