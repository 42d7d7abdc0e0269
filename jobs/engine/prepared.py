"""Statements that are planned once for many uses in a row, also behind PgBouncer."""

import re
from functools import cache
from hashlib import blake2b

# A plan that was made for an empty table can take seconds on a full one, so none is kept for long.
PLAN_SECONDS = 0.5
PREPARED = """DO $once$
DECLARE is_fresh boolean := (
    SELECT abs(date_part('epoch', statement_timestamp() - prepare_time)) < {seconds}
    FROM pg_prepared_statements WHERE name = '{name}');
BEGIN
    IF NOT is_fresh THEN DEALLOCATE {name}; END IF;
    IF is_fresh IS NOT TRUE THEN EXECUTE $text$PREPARE {name} AS {text}$text$; END IF;
END $once$;
EXECUTE {name} ({values})"""


@cache
def prepared(statement: str) -> str:
    """Two statements, of which the second gives this one's rows. Its parameters must be named.

    It is looked for every time, because behind PgBouncer each trip may reach another process.
    """
    blanks = dict.fromkeys(re.findall(r"%\(\w+\)s", statement))
    for number, value in enumerate(blanks, 1):
        statement = statement.replace(value, f"${number}")
    name = f"tickwell_{blake2b(statement.encode(), digest_size=8).hexdigest()}"
    return PREPARED.format(
        seconds=PLAN_SECONDS, name=name, text=statement, values=", ".join(blanks)
    )
