"""A cursor names the last row of a page, so rows that come and go never shift the next one."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from django.core import signing
from django.db.models import Model, Q, QuerySet
from ninja import Schema
from pydantic import BaseModel, Field

from jobs.exceptions import Invalid, Problem

Item = TypeVar("Item")
Row = TypeVar("Row", bound=Model)

MOST_READ = 50_000


class Paging(Schema):
    """Take it as `paging: Query[Paging]`, or add filters in a subclass."""

    limit: int = Field(100, ge=1, le=1000, description="The most items on a page.")
    cursor: str = Field("", max_length=4000, description="The `next` of the page before.")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="The next page's `cursor`, or null after the last page.")


def page_of(
    rows: QuerySet[Row],
    paging: Paging,
    order: Sequence[str],
    shape: Callable[[list[Row]], Sequence[object]],
    unindexed: Q | None = None,
) -> dict[str, Any]:
    """One page of `rows`, which `shape` turns into items.

    The columns in `order` must never be null, and together they must be unique. With a condition
    that no index serves, a page reads at most MOST_READ rows, so it may be short and not the last.
    """
    salt, columns = f"{rows.model._meta.label} by {order}", [c.removeprefix("-") for c in order]
    rows, last = rows.order_by(*order), None
    if paging.cursor:
        rows = rows.filter(_after(order, _decode(paging.cursor, salt)))
    if unindexed:
        edge = list(rows.values_list(*columns)[MOST_READ - 1 : MOST_READ + 1])
        if len(edge) == 2:
            last, first_unread = edge
            backwards = [c[1:] if c.startswith("-") else f"-{c}" for c in order]
            rows = rows.filter(_after(backwards, first_unread))
        rows = rows.filter(unindexed)
    found = list(rows[: paging.limit + 1])
    shown = found[: paging.limit]
    if len(found) > len(shown):
        last = tuple(getattr(shown[-1], column) for column in columns)
    cursor = signing.Signer(salt=salt, sep=".").sign_object([*map(str, last)]) if last else None
    return {"items": shape(shown), "next": cursor}


def _decode(cursor: str, salt: str) -> list[str]:
    try:
        return list(signing.Signer(salt=salt, sep=".").unsign_object(cursor))
    except signing.BadSignature:
        raise Invalid([Problem(("cursor",), "is not the `next` of a page of this list")]) from None


def _after(order: Sequence[str], last: Sequence[object]) -> Q:
    column, beyond = order[0].removeprefix("-"), "lt" if order[0].startswith("-") else "gt"
    past = Q(**{f"{column}__{beyond}": last[0]})
    if len(order) == 1:
        return past
    # The first condition is redundant, but it gives the index scan a place to start.
    return Q(**{f"{column}__{beyond}e": last[0]}) & (past | _after(order[1:], last[1:]))
