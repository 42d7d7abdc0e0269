"""What the witness (pg_auto_failover's monitor) knows, and what it can be asked to do."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import psycopg

from cluster.database.failover.address import SECURITY_QUERY, Address, cause_of
from cluster.database.launching import NAME
from cluster.database.url import PASSWORD_VARIABLE
from jobs.exceptions import NotFound, Refusal

DATABASE = "pg_auto_failover"
WRITABLE_STATES = {"single", "wait_primary", "primary", "join_primary", "apply_settings"}
RISING_STATES = {"prepare_promotion", "stop_replication", "report_lsn", "fast_forward"}
FALLING_STATES = {"draining", "demote_timeout", "demoted"}

MEMBERS = """
SELECT nodename, nodehost, nodeport, reportedstate::text, goalstate::text,
       health <> 0 AND reportedpgisrunning AND reporttime > now() - interval '5 s',
       (max(reportedlsn) OVER () - reportedlsn)::bigint, nodeid
FROM pgautofailover.node ORDER BY nodename
"""


class Member(NamedTuple):
    """A database server, as it last reported to the witness."""

    name: str
    address: Address
    state: str
    goal: str
    is_up: bool
    lag_bytes: int
    number: int

    @property
    def is_main(self) -> bool:
        return {self.state, self.goal} <= WRITABLE_STATES

    @property
    def role(self) -> str:
        return "main" if self.goal in WRITABLE_STATES else "backup"

    @property
    def is_in_step(self) -> bool:
        return self.is_up and self.state == self.goal == "secondary"

    @property
    def condition(self) -> str:
        if self.state in {"init", "wait_standby"}:
            return "being set up"
        if not self.is_up:
            return "down"
        if self.is_main or self.is_in_step:
            return "taking writes" if self.is_main else "in step"
        if self.goal in RISING_STATES | WRITABLE_STATES:
            return "taking over"
        return "stepping down" if self.goal in FALLING_STATES else "catching up"


def why_no_takeover(members: list[Member]) -> str | None:
    backups = [member for member in members if member.role == "backup"]
    if not backups:
        return "there is no backup"
    if any(member.goal in RISING_STATES for member in members):
        return "one is under way"
    if not any(backup.is_in_step for backup in backups):
        return f"the backup, {backups[0].name}, is {backups[0].condition}"
    if not any(member.state == member.goal == "primary" for member in members):
        return "the main does not wait for the backup yet"
    return None


def named(members: list[Member], name: str) -> Member:
    for member in members:
        if name in (member.name, str(member.address)):
            return member
    known = ", ".join(member.name for member in members) or "none yet"
    raise NotFound(f"The witness knows no server {name!r}. It has: {known}.")


def database_url(members: list[Member]) -> str:
    hosts = ",".join(str(member.address) for member in members)
    return f"postgresql://{NAME}@{hosts}/{NAME}?{SECURITY_QUERY}"


@dataclass(frozen=True)
class Witness:
    address: Address
    password: str = field(repr=False)

    def members(self) -> list[Member]:
        rows = self._ask(MEMBERS)
        return [Member(name, Address(host, port), *rest) for name, host, port, *rest in rows]

    def version(self) -> int:
        with self._explained():
            return self.address.version(DATABASE, self.password)

    def certificate_and_key(self) -> list[str]:
        read = "SELECT pg_read_file(current_setting(%s))"
        return [self._ask(read, name)[0][0] for name in ("ssl_cert_file", "ssl_key_file")]

    def promote(self, member: Member) -> None:
        self._ask("SELECT pgautofailover.perform_promotion('default', %s)", member.name)

    def forget(self, member: Member) -> None:
        self._ask("SELECT pgautofailover.remove_node(%s::text, %s::int, true)", *member.address)

    @contextmanager
    def one_at_a_time(self) -> Iterator[None]:
        """Two servers that start together must not both take themselves for the first."""
        with self._explained():
            holder = self.address.connect(DATABASE, self.password)
        with closing(holder):
            with self._explained():
                while holder.execute("SELECT pg_try_advisory_lock(0)").fetchone() == (False,):
                    time.sleep(0.25)
            yield

    def _ask(self, query: str, *values: object) -> list[Any]:
        with self._explained():
            return self.address.ask(DATABASE, self.password, query, *values)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.OperationalError as error:
            cause = cause_of(error)
            advice = (
                f"Give every machine the same {PASSWORD_VARIABLE}."
                if "password" in cause
                else "Start it with `tickwell db witness`, or give its address with --witness."
            )
            raise Refusal(f"Cannot use the witness at {self.address}: {cause}. {advice}") from None
        except psycopg.DatabaseError as error:
            raise Refusal(f"The witness refuses: {error.diag.message_primary}") from None
