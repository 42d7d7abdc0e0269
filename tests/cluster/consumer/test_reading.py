import json
from datetime import timedelta

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.utils import timezone

from cluster.consumer.formats import Delivery, parse
from cluster.consumer.models import DeadLetter, Receipt
from cluster.consumer.receipts import ReaderReplaced, ReceiptLog
from cluster.duties.pruner import tidy
from jobs.models import Task
from scheduler_site.configuration import amqp_variables
from tests.cluster.consumer.conftest import order
from tests.cluster.consumer.test_messages import FUTURE, future_job


def delivery(body, tag=1, redelivered=False, message_id=None):
    return Delivery(
        tag, "tickwell.schedule", redelivered, message_id, {}, json.dumps(body).encode()
    )


def theirs(**changes):
    job = future_job("SINGLE", 1_800_000_000_000, "/p", url="http://127.0.0.1:1") | changes
    return parse(FUTURE, delivery(job))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"url": None}, "application: TICKWELL_TRENDYOL_APPLICATIONS has no URL for 'orders'"),
        ({"url": "ftp://x"}, "url: must start with http"),
        ({"startDate": 1e30}, "startDate: is too far off"),
        ({"startDate": True}, "startDate: 'True' is not a date"),
        ({"expireDate": "2020-01-01T00:00:00.000+0300"}, "expireDate: is before startDate"),
        ({"futureJobSchedulingType": "ONCE"}, "futureJobSchedulingType: must be"),
    ],
)
def test_a_bad_future_job_is_refused_in_its_senders_words(changes, cause):
    assert str(theirs(**changes)).startswith(cause)


def test_a_path_stays_on_its_host_and_holds_no_placeholder():
    assert theirs(path="@other/x").http.url == "http://127.0.0.1:1/@other/x"
    assert not theirs(path="/${{ secrets.A }}").secrets


@pytest.mark.parametrize(
    ("bookmark", "tasks"),
    [(1, 3), (2, 5), (None, 3)],
    ids=["not acknowledged", "acknowledged", "broker restarted"],
)
def test_the_bookmark_tells_redeliveries_from_twins(db, bookmark, tasks):
    body, old = order(), ReceiptLog("tickwell", "a", None)
    old.commit([delivery(body, tag) for tag in (1, 2)])

    ReceiptLog("tickwell", "b", bookmark).commit([delivery(body, tag, True) for tag in (1, 2, 3)])

    assert Task.objects.count() == tasks
    with pytest.raises(ReaderReplaced):
        old.commit([delivery(body)])


def test_a_second_death_amid_the_redeliveries_repeats_nothing_and_a_refusal_stands(db):
    bodies = [order(), {"bad": 1}, order()]
    ReceiptLog("tickwell", "a", None).commit([delivery(b, tag) for tag, b in enumerate(bodies)])
    again = [delivery(body, tag, True) for tag, body in enumerate(bodies)]
    ReceiptLog("tickwell", "b", 1).commit(again[:1])

    assert ReceiptLog("tickwell", "c", 3).commit(again) == {1}
    assert (Task.objects.count(), DeadLetter.objects.count()) == (2, 1)


def test_receipts_are_kept_for_a_week(db):
    ReceiptLog("tickwell", "a", None).commit(
        [delivery(order(), n, message_id=f"m{n}") for n in (6, 8)]
    )
    for receipt, days in zip(Receipt.objects.order_by("pk"), (6, 8), strict=True):
        Receipt.objects.filter(pk=receipt.pk).update(at=timezone.now() - timedelta(days=days))

    list(tidy())

    assert [(timezone.now() - receipt.at).days for receipt in Receipt.objects.all()] == [6]


@pytest.mark.parametrize(
    "url", ["http://u:horse@h:1", "amqp://u:horse/x@h", "amqp://u:1/horse@h", "amqp://u:horse"]
)
def test_a_malformed_url_is_refused_without_being_quoted(monkeypatch, url):
    monkeypatch.setenv("TICKWELL_AMQP_URL", url)
    with pytest.raises(ImproperlyConfigured, match="must look like") as refusal:
        amqp_variables.read()
    assert "horse" not in str(refusal.value)
