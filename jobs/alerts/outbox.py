"""A message's life: gathered from alerts, claimed by a node, then sent, retried or given up.

Each step needs a transaction, and none is open while a message is being sent.
"""

from datetime import timedelta

from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from jobs.alerts.delivery import SEND_SECONDS
from jobs.alerts.message_text import compose
from jobs.models import Alert, Channel, Message

MOST_ALERTS = 10_000  # In one message. Their rows are locked while it is written.
CLAIM_LASTS = timedelta(seconds=SEND_SECONDS * 2)
FIRST_RETRY_DELAY, LONGEST_RETRY_DELAY = timedelta(seconds=5), timedelta(minutes=5)
GIVE_UP_AFTER = timedelta(days=1)
# While a message is failing, no new one is made. That ends after this long, since the channel may
# be refusing only that message's text.
HOLDS_OTHERS_FOR = timedelta(hours=1)

UNSENT = Q(next_try__isnull=False)


def has_news() -> Q:
    """A condition on channels: those that have alerts, and may have a message made of them now."""
    failing = Message.objects.filter(
        UNSENT, channel=OuterRef("pk"), is_test=False, created_at__gt=Now() - HOLDS_OTHERS_FOR
    )
    waiting = Alert.objects.filter(channel=OuterRef("pk"))
    return Q(Exists(waiting), ~Exists(failing), quiet_until__lte=Now())


def gather(channel_id: int) -> None:
    """Turn the channel's waiting alerts into one message."""
    locked = Channel.objects.select_for_update(skip_locked=True, no_key=True)
    if not locked.filter(has_news(), pk=channel_id).exists():
        return
    waiting = Alert.objects.filter(channel=channel_id).select_for_update(skip_locked=True)
    if alerts := list(waiting[:MOST_ALERTS]):
        message = compose(alerts)
        message.channel_id = channel_id
        message.save()
        Alert.objects.filter(pk__in=[alert.pk for alert in alerts]).delete()
        Channel.objects.filter(pk=channel_id).update(quiet_until=Now() + F("at_most_every"))


def claim(due: QuerySet[Message], sender: int) -> Message | None:
    if message := due.select_for_update(skip_locked=True).order_by("pk").first():
        message.in_doubt = message.in_doubt or message.sender is not None
        message.sender, message.tries, message.next_try = (
            sender,
            message.tries + 1,
            Now() + CLAIM_LASTS,
        )
        message.save(update_fields=("in_doubt", "sender", "tries", "next_try"))
    return message


def claim_ping(channel_id: int) -> bool:
    due = Channel.objects.filter(pk=channel_id, ping_every__isnull=False, quiet_until__lte=Now())
    return bool(due.update(quiet_until=Now() + F("ping_every")))


def record_sent(message: Message) -> None:
    """One statement that needs no transaction, since until it commits a crash means a repeat."""
    sent = Message.objects.filter(pk=message.pk)
    sent.update(sent_at=Now(), next_try=None, sender=None, error="")


def record_failure(message: Message, error: str) -> None:
    claimed = Message.objects.filter(UNSENT, pk=message.pk, tries=message.tries)
    wait = min(FIRST_RETRY_DELAY * 2 ** min(message.tries - 1, 10), LONGEST_RETRY_DELAY)
    claimed.update(next_try=Now() + wait, sender=None, error=error)
    claimed.filter(Q(is_test=True) | Q(created_at__lt=Now() - GIVE_UP_AFTER)).update(next_try=None)


def record_health(channel_id: int, error: str) -> None:
    channel = Channel.objects.filter(pk=channel_id)
    if error:
        channel.update(error=error)
    else:
        channel.update(error="", worked_at=Now())
        retry_now(channel_id)


def retry_now(channel_id: int) -> None:
    """Make the channel's failed messages due now, since it may work again."""
    Message.objects.filter(UNSENT, channel=channel_id, sender=None).update(next_try=Now())
