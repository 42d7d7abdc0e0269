"""The leader sends alerts, from threads that no run and no other duty waits for.

A message is claimed in the database, sent, and recorded. Another node takes over a claim only when
its holder has been declared dead or has run out of time, so a change of leader repeats nothing.
No service offers a commit that spans it and us: if the holder dies after the receiver has the
message and before the record, it is sent again, with the same key and a note that says so.
"""

import logging
import threading
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cache

from django.db import connection
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from cluster.database.deadlines import limit_waits
from cluster.database.statements import (
    RETRY_SECONDS,
    STATEMENT_SECONDS,
    LoggedFailures,
    brief_transaction,
    compiled,
)
from cluster.models import Event, Node
from cluster.node.shared_state import SharedState
from jobs.alerts import checks, outbox
from jobs.alerts.delivery import deliver
from jobs.alerts.events import NewAlert
from jobs.models import AlertRule, Channel, Message
from jobs.models.alert import Kind

log = logging.getLogger(__name__)

POLL_SECONDS = 3
WATCH_SECONDS = 15
WATCH_SHARE = 0.05  # Of the time, at most: among very many jobs it looks less often.
EVENTS: dict[str, Kind] = {Event.Kind.DIED: Kind.NODE_DEAD, Event.Kind.TAKEOVER: Kind.TAKEOVER}
EVENTS_ARE_NEWS_FOR = timedelta(days=1)


class Senders:
    """Each channel has a thread to itself, so one that hangs holds up no other."""

    def __init__(self, node: Node, shared: SharedState) -> None:
        self._node, self._shared = node, shared
        self._threads: dict[int, threading.Thread] = {}
        self._errors: dict[int, Exception] = {}

    @property
    def are_busy(self) -> bool:
        return any(thread.is_alive() for thread in self._threads.copy().values())

    def dispatch(self) -> float:
        """Start a thread for each channel with something to send. Raises what one of them met."""
        self._threads = {pk: thread for pk, thread in self._threads.items() if thread.is_alive()}
        busy = busy_channels()
        errors = [error for pk, error in self._errors.copy().items() if pk in busy]
        for pk in busy - self._threads.keys():
            # Not a daemon: a node that is told to stop records what it is sending first.
            self._threads[pk] = threading.Thread(target=self._serve, args=(pk,), daemon=False)
            self._threads[pk].start()
        if errors:
            raise errors[0]
        # Just after the half second, when the fewest runs are due.
        return POLL_SECONDS - (time.time() - 0.6) % 1

    def _serve(self, channel_id: int) -> None:
        limit_waits(STATEMENT_SECONDS + 1)
        try:
            serve(channel_id, self._node.pk, lambda: self._shared.is_stopping)
            self._errors.pop(channel_id, None)
        except Exception as error:
            self._errors[channel_id] = error
        connection.close()


def watch_and_rest() -> float:
    began = time.monotonic()
    watch()
    return max(WATCH_SECONDS, (time.monotonic() - began) / WATCH_SHARE)


@brief_transaction()
def watch() -> None:
    checks.watch([_events])


def _events(rule: AlertRule, now: datetime) -> checks.Findings:
    kinds = [event for event, kind in EVENTS.items() if kind in rule.when]
    since = max(rule.since, now - EVENTS_ARE_NEWS_FOR)
    for event in Event.objects.filter(kind__in=kinds, at__gt=since):
        alert = NewAlert(rule.channel_id, EVENTS[event.kind], event.node, event.message, event.at)
        yield f"event {event.pk}", alert


def _due_messages() -> QuerySet[Message]:
    sender_died = Node.objects.filter(pk=OuterRef("sender"), ended_at__isnull=False, stopped=False)
    return Message.objects.filter(outbox.UNSENT, Q(next_try__lte=Now()) | Exists(sender_died))


@cache
def _poll() -> str:
    has_message = Exists(_due_messages().filter(channel=OuterRef("pk")))
    needs_ping = Q(ping_every__isnull=False, quiet_until__lte=Now())
    return compiled(Channel.objects.filter(outbox.has_news() | has_message | needs_ping).only("pk"))


def busy_channels() -> set[int]:
    with connection.cursor() as cursor:
        cursor.execute(_poll(), {})
        return {row[0] for row in cursor.fetchall()}


def serve(channel_id: int, node_id: int, is_stopping: Callable[[], bool] = bool) -> None:
    """Send the channel's next message, or its ping."""
    with brief_transaction():
        channel = Channel.objects.select_related("secret").filter(pk=channel_id).first()
        outbox.gather(channel_id)
        message = outbox.claim(_due_messages().filter(channel=channel_id), node_id)
        if not (channel and (message or outbox.claim_ping(channel_id))):
            return
    error = deliver(channel, message)
    recording = LoggedFailures("record an alert")
    while True:  # Through an outage too: an outcome that is forgotten becomes a second message.
        with recording:
            _record(channel, message, error)
        if not recording.failing or is_stopping():
            break
        time.sleep(RETRY_SECONDS)
    if error != channel.error:
        level = logging.WARNING if error else logging.INFO
        log.log(level, "the channel %s %s", channel, f"fails: {error}" if error else "works again")


def _record(channel: Channel, message: Message | None, error: str) -> None:
    if message and not error:
        outbox.record_sent(message)
    with brief_transaction():
        if message and error:
            outbox.record_failure(message, error)
        outbox.record_health(channel.pk, error)
