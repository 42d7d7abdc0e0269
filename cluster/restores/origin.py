"""Whether this is the database that the cluster wrote, or a logical copy such as `pg_dump` makes.

PostgreSQL notes in each row the transaction that wrote it, `xmin`. Each row of `tickwell_origin`
repeats its own `xmin` in a column. Whatever keeps the table's pages keeps the two equal: a restart,
a standby, `pg_upgrade`, and also freezing and VACUUM FULL, which since 9.4 leave `xmin` as it is.
A restore writes the rows again in a transaction of its own, and they then differ.

In a new server, transaction ids start again and can coincide, as object ids do. So there are two
rows, of which the first has the later id. No restore can give it that.

The table has no primary key, and so no model. That lets `--data-only` add its rows beside those of
a new database, and keeps pg_repack, which would write them again, away. Its name sorts last, so a
restore fills it last.
"""

from django.db import connection, transaction

TABLE = "tickwell_origin"
# Null while the table is empty, as it is in the middle of a restore.
IS_ORIGINAL = f"(SELECT bool_and(xmin IS NOT DISTINCT FROM written_by) FROM {TABLE})"
# Logical replication deletes no row from a table that has no replica identity.
CREATE_AS_COPY = f"""
CREATE TABLE IF NOT EXISTS {TABLE} (written_by xid);
ALTER TABLE {TABLE} REPLICA IDENTITY FULL;
INSERT INTO {TABLE} VALUES (NULL);
"""
ADD_ROW = f"""
INSERT INTO {TABLE} VALUES (NULL);
UPDATE {TABLE} SET written_by = xmin WHERE written_by IS NULL
"""


def is_original() -> bool | None:
    """None if the table is empty, or was left out of the dump."""
    if not _exists():
        return None
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {IS_ORIGINAL}")
        answer: bool | None = cursor.fetchone()[0]
    return answer


@transaction.atomic
def make_original() -> None:
    with connection.cursor() as cursor:
        if not _exists():
            cursor.execute(CREATE_AS_COPY)
        cursor.execute(f"DELETE FROM {TABLE}")
        with transaction.atomic():  # A savepoint has an id of its own, later than its parent's.
            cursor.execute(ADD_ROW)
        cursor.execute(ADD_ROW)


def _exists() -> bool:
    with connection.cursor() as cursor:
        cursor.execute("SELECT to_regclass(%s)", [TABLE])
        return cursor.fetchone()[0] is not None
