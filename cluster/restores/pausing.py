"""Pausing a cluster whose database is a copy, before anything can start on it.

A node claims only while its heartbeats renew its lease, and in a copy they don't (`heartbeat.py`).
One transaction here pauses the cluster, holds its work and makes the copy an original. A node, the
web server and `migrate` all come here as they start, and a running node when its heartbeat fails.
"""

import logging
from datetime import UTC, datetime

from django.apps import apps
from django.db import OperationalError, connection
from django.db.models import Max
from django.db.models.functions import Now
from psycopg.errors import LockNotAvailable

from cluster.models import DatabaseServer, Event, Leadership, Node
from cluster.restores import origin
from jobs.alerts.events import NewAlert, raise_alerts
from jobs.alerts.outbox import UNSENT
from jobs.models import AlertRule, Message
from jobs.models.alert import Kind
from jobs.operations.holds import pause_restored
from jobs.operations.reschedule import editing
from jobs.queries.held import all_held
from jobs.schedules.words import counted

log = logging.getLogger(__name__)

# A restore gives each table its primary key only after its rows.
UNFINISHED_TABLE = """
SELECT min(name) FROM unnest(%s::text[]) name
WHERE NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = to_regclass(name) AND contype = 'p')
"""
# A node that joined after the backup may still be running, under an id that the copy would reuse.
# They go on from the clock, as a fixed step would give two restores of one backup the same ids.
SKIP_NODE_IDS = """
SELECT setval(name, greatest(nextval(name), (extract(epoch FROM now()) * 1000)::bigint))
FROM pg_get_serial_sequence('cluster_node', 'id') name
"""


class RestoreUnderWay(OperationalError):
    """Like an outage, it is something to wait for."""


def pause_if_copy(is_finished: bool = False) -> bool:
    """Whether it did. With `is_finished`, someone knows that no rows are still to come."""
    if origin.is_original():
        return False
    _require_whole(is_finished)
    with editing():
        if origin.is_original():  # Another node was first.
            return False
        _lock_tables()
        last_seen = Node.objects.aggregate(at=Max("last_heartbeat"))["at"]
        pause_restored(last_seen)
        _forget_the_original()
        event = _tell(last_seen)
        origin.make_original()
    log.warning(
        "%s. `tickwell held` lists them, and `tickwell resume --all` starts later slots.", event
    )
    return True


def _tables() -> list[str]:
    models = [m for app in ("jobs", "cluster") for m in apps.get_app_config(app).get_models()]
    return [model._meta.db_table for model in models]


def _lock_tables() -> None:
    """A restore may still be adding foreign keys. To wait for one could end it in a deadlock."""
    with connection.cursor() as cursor:
        try:
            cursor.execute(f"LOCK {', '.join(_tables())} IN ROW EXCLUSIVE MODE NOWAIT")
        except OperationalError as error:
            if isinstance(error.__cause__, LockNotAvailable):
                raise RestoreUnderWay("a restore is under way: it has a table locked") from error
            raise


def _require_whole(is_finished: bool) -> None:
    with connection.cursor() as cursor:
        cursor.execute(UNFINISHED_TABLE, [_tables()])
        if table := cursor.fetchone()[0]:
            raise RestoreUnderWay(f"a restore is under way or has failed: {table} lacks its key")
    if not is_finished and origin.is_original() is None:
        raise RestoreUnderWay(
            f"a restore is under way: {origin.TABLE} is empty or missing. "
            "If none is, run `tickwell migrate`"
        )


def _forget_the_original() -> None:
    """Its nodes have not died and its server has not been taken over, so no alert should say so."""
    Node.objects.filter(ended_at=None).update(ended_at=Now(), stopped=True)
    Leadership.objects.update(holder=None, since=Now())
    DatabaseServer.objects.all().delete()
    Message.objects.filter(UNSENT).update(in_doubt=True, sender=None)
    with connection.cursor() as cursor:
        cursor.execute(SKIP_NODE_IDS)


def _tell(last_seen: datetime | None) -> Event:
    """The pause stops every job, so every channel that has an alert hears of it."""
    made = f" from about {last_seen.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" if last_seen else ""
    held = counted(all_held().count(), "run")
    message = f"is a restored copy{made}, so the cluster is paused, with {held} held"
    event = Event.objects.create(kind=Event.Kind.RESTORED, node="The database", message=message)
    channels = AlertRule.objects.values_list("channel", flat=True)
    raise_alerts(NewAlert(pk, Kind.RESTORED, event.node, message, event.at) for pk in channels)
    return event
