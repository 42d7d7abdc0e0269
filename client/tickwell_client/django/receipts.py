"""Calls a task so that its writes to the database are committed once, however often it starts."""

import json
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.db import router, transaction
from django.db.models import QuerySet
from django.utils import timezone

from tickwell_client.django.models import Receipt

KEPT_FOR = timedelta(days=7)


def _receipts() -> QuerySet[Receipt]:
    return QuerySet(Receipt, using=router.db_for_write(Receipt))


def once(key: str, call: Callable[[], Any]) -> Any:
    """What `call` returns, or what it returned in the attempt that committed."""
    receipts = _receipts()
    with transaction.atomic(receipts.db):
        # The insert comes first, so it waits for an attempt that is still going on a lost node.
        receipt, is_new = receipts.get_or_create(key=key, defaults={"created_at": timezone.now()})
        if not is_new:
            return json.loads(receipt.value)
        value = call()
        receipts.filter(key=key).update(value=json.dumps(value))
        return value


def prune() -> None:
    old = _receipts().filter(created_at__lt=timezone.now() - KEPT_FOR)
    if old.exists():  # On SQLite, a delete takes the write lock even if it finds nothing.
        old.delete()
