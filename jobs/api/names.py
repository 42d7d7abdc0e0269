"""Completing names, and warning of unknown ones."""

import json
from collections.abc import Mapping
from typing import Any

from django.http import HttpResponse
from ninja import Query, Router, Schema
from pydantic import Field

from jobs.api.paging import Page
from jobs.api.request import ApiRequest
from jobs.queries.names import MOST_OFFERED, Names
from jobs.specs.names import MOST_NAMES

router = Router(tags=["Names"])

LONGEST_HEADER = 2000  # nginx refuses a reply whose headers together are over 4 kB.


class Typed(Schema):
    q: str = Field("", max_length=200, description="Words that the name must have.")
    limit: int = Field(MOST_OFFERED, ge=1, le=MOST_NAMES)


@router.get("names/{kind}", response=Page[str])
def complete_name(request: ApiRequest, kind: str, typed: Query[Typed]) -> dict[str, Any]:
    """Closest first.

    The kind is apps, calendars, connections, groups, jobs, labels, nodes, pools, secrets, users
    or zones.
    """
    return {"items": Names(request.auth).like(kind, typed.q, typed.limit), "next": None}


def warn_of_unknown(
    request: ApiRequest, response: HttpResponse, given: Mapping[str, Any], *others: str
) -> None:
    """In a header, because a reply's body may be a definition that is sent back as it is."""
    warnings = [*filter(None, others), *Names(request.auth).warnings(given)]
    while len(header := json.dumps(warnings)) > LONGEST_HEADER:
        del warnings[len(warnings) // 2 :]
    if warnings:
        response["Tickwell-Warnings"] = header
