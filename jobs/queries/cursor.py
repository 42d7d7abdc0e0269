"""A place in the history of runs, from which a search goes on."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from django.db.models import Q

EPOCH, MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


@dataclass(frozen=True, order=True)
class Cursor:
    """A place in the history. What follows it is older."""

    scheduled_for: datetime
    id: int

    def __str__(self) -> str:
        return f"{(self.scheduled_for - EPOCH) // MICROSECOND}_{self.id}"

    @classmethod
    def parse(cls, text: str) -> Self:
        """The inverse of `str`. Raises ValueError for any other text."""
        if not (match := re.match(r"(\d{1,17})_(\d{1,18})$", text)):
            raise ValueError("Enter a valid value.")
        return cls(EPOCH + int(match[1]) * MICROSECOND, int(match[2]))

    @property
    def older(self) -> Q:
        at = self.scheduled_for
        return Q(scheduled_for__lte=at) & (Q(scheduled_for__lt=at) | Q(pk__lt=self.id))

    @property
    def not_older(self) -> Q:
        at = self.scheduled_for
        return Q(scheduled_for__gte=at) & (Q(scheduled_for__gt=at) | Q(pk__gte=self.id))
