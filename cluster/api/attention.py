"""What needs attention, and acknowledging it."""

from typing import Any

from ninja import Router, Schema
from pydantic import AwareDatetime, Field

from cluster.attention import acknowledging
from cluster.attention.findings import FindingRow, finding_rows
from cluster.attention.items import Survey
from jobs.api.paging import Page
from jobs.api.request import ApiRequest
from jobs.engine.sql import database_now
from jobs.specs.strict import Strict

router = Router(tags=["Cluster"])


class Keys(Strict):
    keys: list[str] = Field(min_length=1, max_length=1000, description="From `GET attention`.")


class Seen(Keys):
    seen_at: AwareDatetime | None = Field(
        None, description="What has happened after this is not acknowledged. Default: now."
    )


class Acknowledged(Schema):
    acknowledged: int = Field(description="How many items.")


@router.get("attention", response=Page[FindingRow])
def list_attention(request: ApiRequest) -> dict[str, Any]:
    """What the overview lists, worst first and on one page. It is empty when all is well."""
    return {"items": finding_rows(Survey(request.auth, database_now())), "next": None}


@router.post("attention/acknowledge", response=Acknowledged)
def acknowledge(request: ApiRequest, body: Seen) -> Acknowledged:
    """It holds until the trouble ends or happens anew. A 404 means that no key is listed."""
    count = acknowledging.acknowledge(request.auth, body.keys, body.seen_at)
    return Acknowledged(acknowledged=count)


@router.post("attention/unacknowledge", response={204: None})
def unacknowledge(request: ApiRequest, body: Keys) -> None:
    """They need attention again."""
    acknowledging.unacknowledge(request.auth, body.keys)
