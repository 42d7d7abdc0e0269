"""Another scheduler's PostgreSQL, in one read-only snapshot."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from jobs.exceptions import Refusal

Row = dict[str, Any]
Tables = Callable[[str, str], list[Row]]


@contextmanager
def tables_at(url: str, if_missing: str) -> Iterator[Tables]:
    """Gives a function that reads a table, from its name and its columns separated by spaces."""
    import psycopg  # Slow to load, and most sources are files.
    from psycopg import sql
    from psycopg.conninfo import conninfo_to_dict
    from psycopg.rows import dict_row

    url = url.removeprefix("jdbc:")
    try:
        settings: Row = {"connect_timeout": 10} | conninfo_to_dict(url)
    except psycopg.Error:  # Its message would repeat the password.
        raise Refusal("The source must be a URL such as postgresql://user@host/name.") from None
    try:
        with psycopg.connect(row_factory=dict_row, **settings) as connection:
            connection.read_only = True
            connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            connection.execute("SET LOCAL lock_timeout = '10s'")

            def rows(table: str, columns: str) -> list[Row]:
                name = sql.Identifier(*table.lower().split("."))
                wanted = sql.SQL(", ").join(map(sql.Identifier, columns.split()))
                query = sql.SQL("SELECT {} FROM {}").format(wanted, name)
                return connection.execute(query).fetchall()

            yield rows
    except (psycopg.errors.UndefinedTable, psycopg.errors.UndefinedColumn) as error:
        raise Refusal(f"{error.diag.message_primary}: {if_missing}") from None
    except psycopg.Error as error:
        raise Refusal(f"The database can't be read: {str(error).strip()}") from None
