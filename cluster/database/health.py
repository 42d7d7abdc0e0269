"""Which server is the main and which a backup, and what a takeover would do now.

It works with any streaming replication, from what the main reports. The servers of `tickwell db`
also have a witness (see failover/), which can say whether a takeover is possible.
"""

import time
from datetime import timedelta
from typing import NamedTuple

import psycopg
from django.db import connection

from cluster.database.failover.address import Address
from cluster.database.failover.witness import DATABASE, Member, Witness, why_no_takeover
from cluster.database.hosts import first_to_accept
from cluster.database.statements import in_one_trip, value_unless_refused
from jobs.exceptions import Refusal

WITNESS_SECONDS = 1
WITNESS_RETRY_SECONDS = 10  # Until then a silent witness is not asked, so it delays only one page.

SETTINGS = """
SELECT current_setting('tickwell.witness', true), current_setting('synchronous_standby_names') <> ''
"""
# Without pg_monitor, all but a standby's name is null. A logical subscriber is no standby, and nor
# is a program that only copies the data.
EVERY_STANDBY = """
FROM pg_stat_replication
WHERE state IS DISTINCT FROM 'backup'
    AND application_name NOT IN ('pg_basebackup', 'pg_receivewal')
    AND pid NOT IN (
        SELECT active_pid FROM pg_replication_slots WHERE slot_type = 'logical' AND active)
"""
STANDBYS = f"""
SELECT application_name, host(client_addr), state, sync_state,
       (%s::pg_lsn - flush_lsn)::bigint, flush_lag
{EVERY_STANDBY} ORDER BY 1, 2
"""
CONDITIONS = {"streaming": "in step", None: "connected"}

_ask_again_at: dict[str, float] = {}


class Server(NamedTuple):
    name: str
    address: str
    role: str  # main or backup
    condition: str
    is_well: bool = True
    synchronous: bool | None = None  # Of a backup. Unknown without the role pg_monitor.
    lag_bytes: int | None = None
    lag: timedelta | None = None


class Replication(NamedTuple):
    servers: list[Server]  # The main first.
    can_take_over: bool | None  # None if that is for someone else's software to say.
    obstacle: str = ""
    has_witness: bool = False

    @property
    def backups(self) -> list[Server]:
        return [server for server in self.servers if server.role == "backup"]

    @property
    def could_forget(self) -> bool:
        """Whether a standby could be promoted without the latest claims."""
        risky = any(backup.synchronous is False for backup in self.backups)
        return risky and self.can_take_over is None  # A witness never promotes a stale backup.

    @property
    def worry(self) -> str:
        if self.could_forget:
            return (
                "A standby is asynchronous. If it takes over it may forget a claim, "
                "and that run would start again."
            )
        if self.has_witness and not self.can_take_over:
            return f"No takeover is possible: {self.obstacle}."
        return ""


def replication() -> Replication:
    [[(witness, commits_wait)], [(flushed,)]] = in_one_trip(
        [SETTINGS, value_unless_refused("pg_current_wal_flush_lsn()")], {}
    )
    with connection.cursor() as cursor:
        cursor.execute(STANDBYS, [flushed])
        standbys = [_standby(commits_wait, *row) for row in cursor.fetchall()]
    info = connection.connection.info
    here = "this machine" if info.host.startswith("/") else str(Address(info.host, info.port))
    seen = [Server("", here, "main", "taking writes"), *standbys]
    if not witness:
        return (
            Replication(seen, None) if standbys else Replication(seen, False, "there is no backup")
        )
    if not (members := _ask(witness, info.password)):
        return Replication(
            seen, False, f"the witness at {witness} cannot be reached from here", True
        )
    servers = [_member(member, standbys) for member in members]
    obstacle = why_no_takeover(members)
    servers.sort(key=lambda server: server.role != "main")
    return Replication(servers, not obstacle, obstacle or "", True)


def _standby(
    commits_wait: bool,
    name: str,
    host: str | None,
    state: str | None,
    sync_state: str | None,
    lag_bytes: int | None,
    lag: timedelta | None,
) -> Server:
    synchronous = commits_wait and (sync_state in {"sync", "quorum"} if sync_state else None)
    condition = CONDITIONS.get(state, "catching up")
    lag_bytes = lag_bytes and max(0, lag_bytes)  # The main's position was read a moment earlier.
    return Server(
        name, host or "", "backup", condition, state in CONDITIONS, synchronous, lag_bytes, lag
    )


def _member(member: Member, standbys: list[Server]) -> Server:
    is_well = member.is_in_step or (member.is_up and member.is_main)
    server = Server(member.name, str(member.address), member.role, member.condition, is_well)
    if member.role == "main":
        return server
    for standby in standbys:  # The main's own figures are fresher than the witness's.
        if standby.name == f"pgautofailover_standby_{member.number}":
            return server._replace(
                synchronous=standby.synchronous, lag_bytes=standby.lag_bytes, lag=standby.lag
            )
    return server._replace(synchronous=False, lag_bytes=member.lag_bytes)


def _ask(address: str, password: str) -> list[Member]:
    if time.monotonic() < _ask_again_at.get(address, 0):
        return []
    witness = Witness(Address.parse(address), password)
    try:
        first_to_accept([witness.address.login(DATABASE, password)], WITNESS_SECONDS)
        return witness.members()
    except (psycopg.OperationalError, Refusal):
        _ask_again_at[address] = time.monotonic() + WITNESS_RETRY_SECONDS
        return []
