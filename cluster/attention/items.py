"""What a check is given, and what it yields."""

from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

from cluster.models import Acknowledgement, Node
from cluster.monitoring.nodes import recent_nodes
from jobs.operations.access import EVERY_GROUP, Actor

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

MOST_OF_A_KIND = 100  # Not counting those that are acknowledged.


class Item(NamedTuple):
    tone: Literal["bad", "warn"]
    title: str
    detail: str
    link: "StrOrPromise"  # Lazy, because a node runs checks too and does not load the pages.
    subject: str = ""  # Tells it from the other items of its kind.
    group: str = EVERY_GROUP  # Whose operators may acknowledge it.
    job_id: int | None = None  # Whose audit trail records that.
    at: datetime | None = None  # When it began or last happened, if that is known.
    is_over: bool = False  # It is news and no lasting state, so acknowledging removes it.


class Survey:
    """One look at the cluster, as an actor may see it."""

    def __init__(self, actor: Actor, now: datetime) -> None:
        self.actor, self.now = actor, now

    @cached_property
    def nodes(self) -> list[Node]:
        return recent_nodes(self.now)

    @cached_property
    def acknowledgements(self) -> list[Acknowledgement]:
        return list(Acknowledgement.objects.all())

    def acknowledged(self, kind: str) -> dict[str, Acknowledgement]:
        """By subject."""
        return {each.subject: each for each in self.acknowledgements if each.kind == kind}

    @property
    def most(self) -> int:
        """How many rows a check need read: enough to get past those that are acknowledged."""
        return MOST_OF_A_KIND + 1 + len(self.acknowledgements)


class Check(NamedTuple):
    kind: str
    find: Callable[[Survey], Iterator[Item]]
    # The line that stands for many of its items, after their number, and where that leads.
    more: str = ""
    link: "StrOrPromise" = ""
