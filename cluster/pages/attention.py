"""The overview's lists of what needs attention and what is acknowledged, and their buttons."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from django.core.exceptions import BadRequest
from django.http import HttpResponse

from cluster.attention import acknowledging
from cluster.attention.findings import Finding, findings
from cluster.attention.items import MOST_OF_A_KIND, Item, Survey
from cluster.models import Acknowledgement
from jobs.models import Role
from jobs.pages.context import Context, action
from jobs.schedules import parse_instant
from jobs.schedules.words import counted

MOST_NAMED = 4  # Of one kind. The rest share a line.


class Line(NamedTuple):
    id: str
    item: Item
    keys: str  # Of the items that it stands for and this user may acknowledge, one to a line.
    acknowledgement: Acknowledgement | None = None


def attention_lists(survey: Survey) -> tuple[list[Line], list[Line]]:
    """What needs attention, and what is acknowledged but goes on."""
    listed = [found for found in findings(survey) if found.is_listed]
    new = [found for found in listed if not found.acknowledgement]
    known = [found for found in listed if found.acknowledgement]
    return list(_lines(survey, new)), list(_lines(survey, known))


def _lines(survey: Survey, listed: Sequence[Finding]) -> Iterator[Line]:
    def keys(*chosen: Finding) -> str:
        return "\n".join(f.key for f in chosen if survey.actor.may(Role.OPERATOR, f.item.group))

    for check, of_a_kind in groupby(listed, lambda found: found.check):
        alike = list(of_a_kind)
        named = alike if len(alike) <= MOST_NAMED + 1 else alike[:MOST_NAMED]
        yield from (Line(f.key, f.item, keys(f), f.acknowledgement) for f in named)
        if rest := alike[len(named) :]:
            number = f"{len(rest):,}{'+' if len(alike) > MOST_OF_A_KIND else ''}"
            item = Item(rest[0].item.tone, f"{number} {check.more}", "", check.link)
            yield Line(f"more-{check.kind}", item, keys(*rest))


def _keys(context: Context) -> list[str]:
    return context.request.POST.get("keys", "").splitlines()


@action
def acknowledge(context: Context) -> HttpResponse:
    try:
        seen_at = parse_instant(text, "UTC") if (text := context.query.get("seen_at")) else None
    except ValueError as error:
        raise BadRequest(f"seen_at: {error}") from None
    count = acknowledging.acknowledge(context.actor, _keys(context), seen_at)
    return context.done(f"Acknowledged {counted(count, 'item')}.")


@action
def unacknowledge(context: Context) -> HttpResponse:
    acknowledging.unacknowledge(context.actor, _keys(context))
    return context.done("It needs attention again.")
