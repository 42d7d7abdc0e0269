"""Runs over time and their lateness, from the tallies."""

from bisect import bisect_left
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import accumulate, pairwise
from typing import NamedTuple

from django.db.models import Sum
from django.db.models.expressions import RawSQL
from django.utils.timezone import localtime

from cluster.models import Tally
from cluster.monitoring.tallies import seconds_late
from jobs.models import State
from jobs.models.run import FAILURES
from jobs.pages.charts import Chart, Column, column_chart, round_seconds
from jobs.schedules.elapsed import duration

PERCENTILES = (50, 95, 99)
OUTCOMES = {"succeeded": "succeeded", "skipped": "not run", "failed": "failed"}
OUTCOME_OF: dict[str, str] = {State.SUCCEEDED: "succeeded"} | dict.fromkeys(FAILURES, "failed")


class Period(NamedTuple):
    label: str
    span: int  # The seconds that each of its tallies covers.
    step: int  # The seconds in a column.
    columns: int
    clock: str  # The format of a column's label.


PERIODS = {
    "10m": Period("10 min", 10, 10, 60, "%H:%M:%S"),
    "1h": Period("1 hour", 60, 60, 60, "%H:%M"),
    "24h": Period("24 hours", 3600, 3600, 24, "%H:%M"),
    "7d": Period("7 days", 3600, 4 * 3600, 42, "%a %H:%M"),
}


def usual_period(now: datetime) -> str:
    """The default period. It is short for a new cluster, whose chart would be mostly empty."""
    older = Tally.objects.filter(span=60, start__lt=now - timedelta(minutes=10))
    return "1h" if older.exists() else "10m"


def percentiles(bands: Counter[int]) -> list[float]:
    """Seconds late at each of PERCENTILES, from the number of runs in each band of lateness."""
    ordered = sorted(bands)
    totals = list(accumulate(bands[band] for band in ordered))
    return [
        seconds_late(ordered[bisect_left(totals, totals[-1] * rank / 100)])
        for rank in (PERCENTILES if bands else ())
    ]


class Trends:
    def __init__(self, period: Period, now: datetime) -> None:
        self.period = period
        first = int(now.timestamp()) // period.step - period.columns + 1
        self.starts = [
            datetime.fromtimestamp((first + index) * period.step, UTC)
            for index in range(period.columns)
        ]
        self.outcomes = [Counter[str]() for _ in self.starts]
        self.bands = [Counter[int]() for _ in self.starts]
        tallies = Tally.objects.filter(span=period.span, start__range=(self.starts[0], now))
        # The database works out the column: parsing thousands of timestamps here would be slow.
        column = RawSQL("date_part('epoch', start)::bigint / %s - %s", [period.step, first])
        cells = tallies.annotate(column=column).values_list("column", "state", "band")
        for index, state, band, runs in cells.annotate(Sum("runs")):
            self.outcomes[index][OUTCOME_OF.get(state, "skipped")] += runs
            if band >= 0:
                self.bands[index][band] += runs
        self.totals = sum(self.outcomes, Counter[str]())
        self.lateness = percentiles(sum(self.bands, Counter[int]()))

    @property
    def success(self) -> str:
        ran = self.totals["succeeded"] + self.totals["failed"]
        # Rounded down, so that 100% means that nothing failed.
        return f"{self.totals['succeeded'] * 1000 // ran / 10:g}%" if ran else "\N{EN DASH}"

    @property
    def ended(self) -> int:
        return self.totals.total()

    @property
    def since(self) -> str:
        """The period's start, as the runs page's filter takes it."""
        wall = localtime(self.starts[0])
        is_ambiguous = wall.utcoffset() != wall.replace(fold=1 - wall.fold).utcoffset()
        return (wall if is_ambiguous else wall.replace(tzinfo=None)).isoformat()

    def _label(self, start: datetime) -> str:
        return f"{localtime(start):{self.period.clock}}"

    def runs_chart(self) -> Chart:
        columns = []
        for start, counts in zip(self.starts, self.outcomes, strict=True):
            parts = [(outcome, counts[outcome]) for outcome in OUTCOMES if counts[outcome]]
            words = ", ".join(f"{runs:,} {OUTCOMES[outcome]}" for outcome, runs in parts)
            columns.append(Column(self._label(start), f"{self._label(start)}: {words}", parts))
        return column_chart("Runs over time, by outcome", columns)

    def lateness_chart(self) -> Chart:
        columns = []
        for start, bands in zip(self.starts, self.bands, strict=True):
            steps = list(zip(PERCENTILES, pairwise([0, *percentiles(bands)]), strict=False))
            parts = [(f"p{rank}", upper - lower) for rank, (lower, upper) in steps if upper > lower]
            words = ", ".join(f"p{rank} {duration(upper)}" for rank, (_, upper) in steps)
            columns.append(Column(self._label(start), f"{self._label(start)}: {words}", parts))
        return column_chart(
            "How late runs started, by percentile", columns, duration, round_seconds
        )
