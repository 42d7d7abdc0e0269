"""Puts a change of database server in the cluster's history, whoever made it."""

from datetime import datetime

from cluster.database.statements import brief_transaction, in_one_trip
from cluster.models import DatabaseServer, Event

# A promotion starts a new timeline, with which the name of a WAL file begins. Any user may ask.
IDENTITY = """
SELECT *, EXISTS (
    SELECT FROM cluster_databaseserver
    WHERE (timeline, started_at) = (this.timeline, this.started_at))
FROM (SELECT ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::bigint,
    coalesce(host(inet_server_addr()) || ', port ' || inet_server_port(), 'a local socket'),
    pg_postmaster_start_time()) this (timeline, address, started_at)
"""


def notice_takeover() -> None:
    [[(timeline, address, started_at, is_known)]] = in_one_trip([IDENTITY], {})
    if not is_known:
        _record(timeline, address, started_at)


@brief_transaction()
def _record(timeline: int, address: str, started_at: datetime) -> None:
    facts = {"timeline": timeline, "address": address, "started_at": started_at}
    known, _ = DatabaseServer.objects.get_or_create(pk=1, defaults=facts)
    # One server has several addresses, and which is seen depends on who leads.
    if (known.timeline, known.started_at) == (timeline, started_at):
        return
    # Of two leaders that both notice, one updates the row.
    unchanged = DatabaseServer.objects.filter(timeline=known.timeline, started_at=known.started_at)
    if unchanged.update(**facts) and (known.timeline, known.address) != (timeline, address):
        message = f"was taken over by the server at {address}, from {known.address}"
        Event.record(Event.Kind.TAKEOVER, "The database", message)
