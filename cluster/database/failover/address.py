"""The address of the witness or of a database server, and how to run a query there."""

from contextlib import closing
from typing import Any, NamedTuple, Self
from urllib.parse import urlencode, urlsplit

from psycopg.abc import ConnDict
from psycopg.conninfo import make_conninfo

from cluster.database.base import DeadlineConnection
from cluster.database.launching import NAME

# Nodes need no certificate file: channel binding proves that the other end of this very
# TLS session knows the password.
SECURITY = {"sslmode": "require", "channel_binding": "require"}
SECURITY_QUERY = urlencode(SECURITY)
ASK_TIMEOUT_SECONDS = 5
LOOPBACK = "127.0.0.1"


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, default_port: int = 0) -> Self:
        parts = urlsplit(f"//{text}")
        if not parts.hostname or parts.netloc != text or "@" in text:
            raise ValueError("must be HOST or HOST:PORT")
        return cls(parts.hostname, parts.port or default_port)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        return self.host in {"localhost", "::1"} or self.host.startswith("127.")

    def login(self, database: str, password: str) -> ConnDict:
        account = {"user": NAME, "password": password, "dbname": database, "connect_timeout": "2"}
        return {"host": self.host, "port": self.port, **account, **SECURITY}

    def connect(self, database: str, password: str) -> DeadlineConnection:
        conninfo = make_conninfo("", **self.login(database, password))
        connection = DeadlineConnection.connect(conninfo, autocommit=True)
        connection.timeout = ASK_TIMEOUT_SECONDS
        return connection

    def ask(self, database: str, password: str, query: str, *values: object) -> list[Any]:
        with closing(self.connect(database, password)) as connection:
            cursor = connection.execute(query, values)
            return cursor.fetchall() if cursor.description else []

    def version(self, database: str, password: str) -> int:
        """PostgreSQL's major version."""
        return int(self.ask(database, password, "SHOW server_version_num")[0][0]) // 10000


def cause_of(error: Exception) -> str:
    """A connection error's cause, without the address that libpq repeats, or its advice."""
    return " ".join(str(error).partition("\n")[0].rpartition("failed: ")[2].split())
