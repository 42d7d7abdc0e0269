"""Puts a change of database server in the cluster's history, whoever made it."""

from datetime import datetime
from typing import NamedTuple

from cluster.database.statements import brief_transaction, in_one_trip, value_unless_refused
from cluster.models import DatabaseServer, Event

UNKNOWN_TIMELINE = 0  # Real ones count from 1.
# A promotion starts a new timeline, with which the name of a WAL file begins.
WAL_FILE = "pg_walfile_name(pg_current_wal_lsn())"
# Null unless the server has been a streaming standby since it started.
RECEIVED_AS_STANDBY = "pg_last_wal_receive_lsn()"
IDENTITY = """
SELECT coalesce(host(inet_server_addr()) || ', port ' || inet_server_port(), 'a local socket'),
    pg_postmaster_start_time(),
    (SELECT timeline FROM cluster_databaseserver WHERE started_at = pg_postmaster_start_time())
"""


class Server(NamedTuple):
    timeline: int
    address: str
    started_at: datetime


def notice_takeover() -> None:
    # In one trip, so that both answers are the same server's.
    [[(wal_file,)], [(address, started_at, recorded_timeline)]] = in_one_trip(
        [value_unless_refused(WAL_FILE), IDENTITY], {}
    )
    timeline = int(wal_file[:8], 16) if wal_file else UNKNOWN_TIMELINE
    if timeline != recorded_timeline:
        _record(Server(timeline, address, started_at))


@brief_transaction()
def _record(server: Server) -> None:
    known, _ = DatabaseServer.objects.get_or_create(pk=1, defaults=server._asdict())
    # Of two leaders that both notice, one updates the row.
    unchanged = DatabaseServer.objects.filter(timeline=known.timeline, started_at=known.started_at)
    if unchanged.update(**server._asdict()) and _has_replaced(server, known):
        message = f"was taken over by the server at {server.address}, from {known.address}"
        Event.record(Event.Kind.TAKEOVER, "The database", message)


def _has_replaced(server: Server, known: DatabaseServer) -> bool:
    has_timelines = UNKNOWN_TIMELINE not in (server.timeline, known.timeline)
    if has_timelines and server.timeline != known.timeline:
        return True
    # One server has several addresses, and which is seen depends on who leads.
    if server.started_at == known.started_at:
        return False
    [[(received,)]] = in_one_trip([value_unless_refused(RECEIVED_AS_STANDBY)], {})
    return server.address != known.address or received is not None
