"""Every check, worst first, and each item that they find with its acknowledgement."""

from collections.abc import Collection, Iterator
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from django.urls import reverse_lazy
from typing_extensions import TypedDict  # Before Python 3.12, pydantic reads only this one.

from cluster.attention import jobs, nodes, restores, services, slots, tasks
from cluster.attention.items import MOST_OF_A_KIND, Check, Item, Survey
from cluster.models import Acknowledgement

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

FAILING_JOBS = reverse_lazy("jobs", query={"state": "failing", "sort": "failures"})
FAILED_RUNS = reverse_lazy("runs", query={"state": "failures"})


def _in_state(route: str, state: str) -> "StrOrPromise":
    return reverse_lazy(route, query={"state": state})


CHECKS = (
    Check("restored", restores.restored),
    Check("no-node", nodes.leadership),
    Check("dead", nodes.dead, "more nodes are dead", nodes.CLUSTER),
    Check("unable", nodes.unable, "more nodes can't work", nodes.CLUSTER),
    Check("database", services.database),
    Check("backup", services.backup_database, "more backups are unwell", services.DATABASE_CARD),
    Check("standbys", services.standbys),
    Check("broker", services.messages),
    Check("hung", jobs.hung, "more jobs seem to have hung", _in_state("runs", "running")),
    Check("failing", jobs.failing, "more jobs are failing", FAILING_JOBS),
    Check("unplannable", jobs.unplannable, "more jobs can't be planned", reverse_lazy("jobs")),
    Check("backfill", slots.failed_backfills, "more backfills failed", FAILED_RUNS),
    Check("tasks", tasks.ended_badly, "more sets of failed tasks", _in_state("tasks", "failed")),
    Check("channel", services.channels, "more channels are failing", services.ALERTS),
    Check("held", restores.held),
    Check("missed", slots.missed, "more jobs missed slots", _in_state("runs", "missed")),
    Check("overdue", jobs.overdue, "more groups have overdue runs", _in_state("runs", "waiting")),
    Check("drained", nodes.drained, "more nodes are drained", nodes.CLUSTER),
    Check("fewer-nodes", nodes.fewer),
    Check("holidays", jobs.lacking_holidays, "more calendars lack them", reverse_lazy("calendars")),
    Check("paused", jobs.paused, "more groups are paused", reverse_lazy("jobs")),
)


class Finding(NamedTuple):
    check: Check
    item: Item
    acknowledgement: Acknowledgement | None  # None too if it has happened anew since.

    @property
    def key(self) -> str:
        return f"{self.check.kind}:{self.item.subject}".removesuffix(":")

    @property
    def is_listed(self) -> bool:
        return not (self.acknowledgement and self.item.is_over)


class FindingRow(TypedDict):
    key: str
    tone: str
    title: str
    detail: str
    link: str
    group: str | None
    at: datetime | None
    acknowledged_by: str | None
    acknowledged_at: datetime | None


def findings(survey: Survey, kinds: Collection[str] | None = None) -> Iterator[Finding]:
    """Of each kind, it stops just past MOST_OF_A_KIND that are not acknowledged."""
    for check in CHECKS if kinds is None else (each for each in CHECKS if each.kind in kinds):
        known, new = survey.acknowledged(check.kind), 0
        for item in check.find(survey):
            seen = known.get(item.subject)
            holds = seen and not (item.at and item.at > seen.through)
            yield Finding(check, item, seen if holds else None)
            if (new := new + (not holds)) > MOST_OF_A_KIND:
                break


def finding_rows(survey: Survey) -> list[FindingRow]:
    return [
        FindingRow(
            key=found.key,
            tone=found.item.tone,
            title=found.item.title,
            detail=found.item.detail,
            link=str(found.item.link),
            group=found.item.group or None,
            at=found.item.at,
            acknowledged_by=seen.by if (seen := found.acknowledgement) else None,
            acknowledged_at=seen.at if seen else None,
        )
        for found in findings(survey)
        if found.is_listed
    ]
