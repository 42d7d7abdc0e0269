"""How many runs have ever ended, for counters that must never go down.

Hourly tallies are added to the totals long before they are pruned. The totals are tallies with no
span, and their start is where the hourly ones take over.
"""

from datetime import UTC, datetime, timedelta

from django.db.models import Q, Subquery, Sum, Value
from django.db.models.functions import Coalesce

from cluster.database.statements import brief_transaction
from cluster.models import Tally, TallyMark
from jobs.engine.sql import database_now

TOTAL, HOURLY = 0, 3600
SETTLED_AFTER = timedelta(hours=12)  # A run that is dated further back when written is left out.


def totals(before: datetime | None = None) -> list[tuple[str, int, int]]:
    """A state, a band of lateness and its runs."""
    rolled_up = Subquery(Tally.objects.filter(span=TOTAL).values("start")[:1])
    hourly = Q(span=HOURLY, start__gte=Coalesce(rolled_up, Value(datetime(1970, 1, 1, tzinfo=UTC))))
    if before:
        hourly &= Q(start__lt=before)
    rows = Tally.objects.filter(Q(span=TOTAL) | hourly)
    return list(rows.values_list("state", "band").annotate(Sum("runs")))


@brief_transaction()
def roll_up() -> None:
    if not TallyMark.objects.select_for_update(skip_locked=True).first():
        return
    until = database_now() - SETTLED_AFTER
    sums = totals(until)
    Tally.objects.filter(span=TOTAL).delete()
    Tally.objects.bulk_create(
        Tally(span=TOTAL, start=until, state=state, band=band, runs=runs)
        for state, band, runs in sums
    )
