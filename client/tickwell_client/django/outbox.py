"""Tasks on their way to Tickwell, kept in the project's own database.

`enqueue` adds a row in the caller's transaction. After the commit, a thread of that process sends
the task (`sender.py`). That is only a shortcut: every 30 s a node calls `sweep` in one of the app's
workers, which sends whatever is still here. Either deletes a row only after Tickwell's commit.

So a task may be sent several times, and by both at once. Its key, time and content are fixed in the
row, and Tickwell takes a repeat of those for the task that it already has.
"""

import json
import logging
from collections.abc import Callable, Sequence
from typing import Any

from django.db import router
from django.db.models import QuerySet

from tickwell_client.django import receipts
from tickwell_client.django.models import OutboxTask
from tickwell_client.django.options import own_apps

logger = logging.getLogger("tickwell_client")

Body = dict[str, Any]
Refusals = Sequence[str | None]
Send = Callable[[list[Body]], Refusals]

BATCH = 500  # Within the number of variables that any SQLite allows in a statement.


def rows() -> QuerySet[OutboxTask]:
    """Always from the database that is written to: a replica may be behind."""
    return QuerySet(OutboxTask, using=router.db_for_write(OutboxTask))


def add(key: str, app: str, body: str) -> str:
    """Returns the alias of the database whose transaction it is in."""
    database = router.db_for_write(OutboxTask)
    OutboxTask(key, app, body, "").save(force_insert=True, using=database)
    return database


def settle(keys: Sequence[str], refusals: Refusals) -> None:
    """Delete the rows of the tasks that Tickwell has taken, and note why it refused the others."""
    answers = dict(zip(keys, refusals, strict=True))
    rows().filter(key__in=[key for key in keys if answers[key] is None]).delete()
    for key, refusal in answers.items():
        if refusal is not None:
            logger.error("Tickwell refused the task %s: %s", key, refusal)
            rows().filter(key=key).update(refusal=refusal.replace("\0", "") or "refused")


def sweep(send: Send) -> int:
    """Send all that waits, oldest first, and return how many. Whatever `send` raises passes."""
    waiting = rows().filter(refusal="").order_by("key").values_list("key", "body")
    waiting = waiting.filter(app__in=own_apps())  # Another project may share this database.
    count = 0
    while batch := dict(waiting[:BATCH]):
        settle(list(batch), send([json.loads(body) for body in batch.values()]))
        count += len(batch)
        if len(batch) < BATCH:
            break
    receipts.prune()
    return count
