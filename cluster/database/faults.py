"""Why the database can't be used, in words that name no host and so are safe to show to anyone."""

from django.db import OperationalError, connection
from psycopg import errors

from cluster.database.limits import SILENT_SECONDS

DISK_FULL = "the database's disk is full"
NO_CONNECTIONS = "the database has no free connection"
UNREACHABLE = "no writable database answers"

BY_ERROR = {
    errors.DiskFull: DISK_FULL,
    errors.TooManyConnections: NO_CONNECTIONS,
    errors.LockNotAvailable: "another change to the same data is taking long",
    errors.QueryCanceled: "the database took too long over a statement",
    errors.IdleInTransactionSessionTimeout: (
        f"the database undid the change, because this process stalled for {SILENT_SECONDS} s"
    ),
}
# libpq gives no error code for a connection that was refused.
BY_TEXT = {
    "No space left on device": DISK_FULL,
    "too many clients": NO_CONNECTIONS,
    "too many connections": NO_CONNECTIONS,  # For this role, or this database.
    "connection slots are reserved": NO_CONNECTIONS,
    "no more connections allowed": NO_CONNECTIONS,  # PgBouncer's.
}

# No function tells the free space. These rows exceed work_mem, so the server must write them to a
# temporary file beside the tables. That needs no privilege, and leaves nothing behind.
USE_THE_DISK = """
SELECT set_config('work_mem', '64kB', true), set_config('temp_tablespaces', '', true);
SELECT count(*) FROM generate_series(1, 10000)
"""
# How many more this user could open. A limit of -1 is none, and only the first binds a superuser.
FREE_CONNECTIONS = """
SELECT CASE WHEN rolsuper THEN free ELSE least(
    free - current_setting('superuser_reserved_connections')::int
        - coalesce(current_setting('reserved_connections', true)::int, 0),
    nullif(rolconnlimit, -1) - of_user, nullif(datconnlimit, -1) - to_database) END
FROM pg_roles, pg_database, (
    SELECT current_setting('max_connections')::int - count(*),
        count(*) FILTER (WHERE usename = session_user),
        count(*) FILTER (WHERE datname = current_database())
    FROM pg_stat_activity WHERE datname IS NOT NULL AND usename IS NOT NULL
) used (free, of_user, to_database)
WHERE rolname = session_user AND datname = current_database()
"""


def fault_behind(error: BaseException | None) -> str:
    """Empty if the error shows no more than that the database did not answer."""
    if error is None:
        return ""
    by_error = (fault for kind, fault in BY_ERROR.items() if isinstance(error, kind))
    by_text = (fault for text, fault in BY_TEXT.items() if text in str(error))
    return next(by_error, "") or next(by_text, "") or fault_behind(error.__cause__)


def disk_is_full() -> bool:
    try:
        with connection.cursor() as cursor:
            cursor.execute(USE_THE_DISK)
    except OperationalError as error:
        if not isinstance(error.__cause__, errors.DiskFull | errors.ConfigurationLimitExceeded):
            raise
        return isinstance(error.__cause__, errors.DiskFull)  # The other is temp_file_limit.
    return False


def free_connections() -> int:
    with connection.cursor() as cursor:
        cursor.execute(FREE_CONNECTIONS)
        return max(0, int(cursor.fetchone()[0]))
