"""Turns a call of a job's webhook into a run. The credential stands in for an actor.

A call is verified with no lock, so a stranger holds up nobody. A verified one then locks its
trigger, as whoever makes a follower does, so an edit or a pause sees its run or is seen by it. The
job is not locked: a busy sender would keep the results of its runs from being recorded.

The run's slot is derived from the delivery's id, and slots are unique, which makes a repeat
harmless.
"""

from datetime import datetime, timedelta
from typing import NamedTuple
from uuid import uuid4

from django.db import connection, transaction
from django.db.models import QuerySet

from jobs.engine.encoding import storable
from jobs.engine.slots import NewRun, insert_counted, slot_of
from jobs.engine.sql import News, announce, database_now, update_each
from jobs.exceptions import Conflict, Refusal
from jobs.models import Cause, Delivery, Job, Run, Secret, State, Trigger
from jobs.schedules import WebhookTrigger
from jobs.schedules.triggers.webhook import Webhook
from jobs.schedules.words import counted
from jobs.specs.webhook_request import Unverified, WebhookRequest
from jobs.tracing import received

MOST_WAITING = MOST_A_MINUTE = 1000  # Runs of one trigger.
KEPT = 200  # Verified deliveries of one job.
LONGEST_KEY_SHOWN = 200

# Losing this in a crash is harmless, and a flood must not queue for the disk.
COUNT_UNVERIFIED = """
SET LOCAL synchronous_commit = off;
INSERT INTO jobs_delivery AS old (job_id, reason, sender, outcome, verified, key, count)
VALUES (%s, %s, %s, 'refused', false, '', 1)
ON CONFLICT (job_id, reason) WHERE NOT verified
DO UPDATE SET count = old.count + 1, at = excluded.at, sender = excluded.sender
"""

Outcome = Delivery.Outcome


class Flood(Refusal):
    """The same call may be accepted later."""


class _Edited(Exception):
    """The job has changed since the call was verified."""


class Answer(NamedTuple):
    outcome: Delivery.Outcome
    run: Run | None = None
    reason: str = ""


def deliver(group: str, name: str, request: WebhookRequest) -> Answer:
    """Raises Unverified, whose cause is only for those who may view the job, or another Refusal."""
    while True:
        trigger = _verified(_webhooks_of(group, name), request)
        try:
            with transaction.atomic():
                answer = _answer(_locked(trigger), request)
                _record(trigger, request, answer)
                return answer
        except _Edited:
            continue
        except Refusal as refusal:
            _record(trigger, request, Answer(Outcome.REFUSED, reason=str(refusal)))
            raise


def record_unread(group: str, name: str, reason: str, sender: str) -> None:
    """Record a call that was refused before it could be verified."""
    _count_unverified(_webhooks_of(group, name), reason, sender)


def _webhooks_of(group: str, name: str) -> list[Trigger]:
    triggers = Trigger.objects.filter(job__group=group, job__name=name, job__deleted_at=None)
    return list(triggers.filter(definition__has_key="webhook").select_related("job"))


def _webhook(trigger: Trigger) -> Webhook:
    assert isinstance(trigger.spec, WebhookTrigger)
    return trigger.spec.webhook


def _verified(triggers: list[Trigger], request: WebhookRequest) -> Trigger:
    """The first whose secret the sender has."""
    readable = [trigger for trigger in triggers if not trigger.fault]
    # Of several, those whose kind of credential the call has give the more useful reason.
    fitting = [each for each in readable if request.offers(_webhook(each).verify)] or readable
    secrets = Secret.named(_webhook(trigger).secret_name for trigger in fitting)
    reason, now = "this version can't read the webhook", database_now()
    for trigger in fitting:
        webhook = _webhook(trigger)
        try:
            if not (secret := secrets.get(webhook.secret_name)):
                raise Unverified(f"there is no secret {webhook.secret_name}")
            request.verify(webhook.verify, secret.reveal(), now)
            return trigger
        except Refusal as refusal:
            reason = str(refusal)
    _count_unverified(triggers, reason, request.sender)
    raise Unverified(reason)


def _locked(seen: Trigger) -> Trigger:
    trigger = Trigger.objects.select_for_update(no_key=True).filter(pk=seen.pk).first()
    # In a statement of its own, which sees an edit that the lock has waited for.
    unchanged = Job.with_deleted.filter(pk=seen.job_id, version=seen.job.version)
    if not (trigger and unchanged.exists()):
        raise _Edited
    trigger.job = seen.job
    return trigger


def _answer(trigger: Trigger, request: WebhookRequest) -> Answer:
    webhook, job, now = _webhook(trigger), trigger.job, database_now()
    if request.is_ping:
        return Answer(Outcome.IGNORED, reason="a ping starts nothing")
    key = request.key(webhook.verify)
    slot = slot_of(job.pk, "webhook", key) if key else slot_of(uuid4(), instant=now)
    first_attempt = Run.objects.filter(slot=slot, attempt=1).defer("output")
    if key and (earlier := first_attempt.first()):
        return Answer(Outcome.REPEATED, earlier)
    _refuse_if_closed(trigger, now)
    _refuse_a_flood(Run.objects.filter(job=job, trigger=trigger), now)
    defaults = job.spec.params.keys() | trigger.spec.params.keys()
    new = NewRun.of(trigger, now, Cause.WEBHOOK, origin=request.sender)
    new.slot, new.traceparent = slot, received(request.headers.get("traceparent"))
    new.params = trigger.spec.params | request.params(webhook.params, defaults) or None
    before = trigger.planned
    insert_counted([new], [trigger])
    if (
        trigger.planned == before
    ):  # The same id has just come through another of its job's webhooks.
        return Answer(Outcome.REPEATED, first_attempt.get())
    update_each([trigger], "planned")
    announce(News.RUNS)
    return Answer(Outcome.ACCEPTED, first_attempt.get())


def _refuse_if_closed(trigger: Trigger, now: datetime) -> None:
    """A pause of the job only holds the run, since many senders never try again."""
    spec = trigger.spec
    if trigger.job.fault:  # The fault itself may quote the definition.
        raise Conflict("this version can't read the job")
    if trigger.paused:
        raise Conflict("the trigger is paused")
    if spec.starts_at and now < spec.starts_at:
        raise Conflict(f"the trigger starts at {spec.starts_at.isoformat()}")
    if spec.ends_at and now > spec.ends_at:
        raise Conflict(f"the trigger ended at {spec.ends_at.isoformat()}")
    if spec.max_runs and not trigger.runs_left:
        raise Conflict(f"the trigger has used its {counted(spec.max_runs, 'run')}")


def _refuse_a_flood(runs: QuerySet[Run], now: datetime) -> None:
    if runs.filter(state=State.WAITING).count() >= MOST_WAITING:
        raise Flood(f"{MOST_WAITING:,} of the trigger's runs are waiting already")
    recent = runs.filter(attempt=1, scheduled_for__gt=now - timedelta(minutes=1))
    if recent.count() >= MOST_A_MINUTE:
        raise Flood(f"the trigger has made {MOST_A_MINUTE:,} runs in the last minute")


def _record(trigger: Trigger, request: WebhookRequest, answer: Answer) -> None:
    key = request.key(_webhook(trigger).verify)[:LONGEST_KEY_SHOWN]
    Delivery.objects.create(
        job_id=trigger.job_id,
        outcome=answer.outcome,
        reason=storable("; ".join(answer.reason.splitlines())),
        verified=True,
        key=storable("".join(each if each.isprintable() else "?" for each in key)),
        sender=request.sender,
        run=answer.run.pk if answer.run else None,
    )
    verified = Delivery.objects.filter(job=trigger.job_id, verified=True)
    verified.filter(pk__lte=verified.order_by("-pk").values("pk")[KEPT : KEPT + 1]).delete()


def _count_unverified(triggers: list[Trigger], reason: str, sender: str) -> None:
    if triggers:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(COUNT_UNVERIFIED, [triggers[0].job_id, reason, sender])
