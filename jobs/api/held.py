"""The runs that a restore holds."""

from typing import Any

from ninja import Query, Router, Schema
from pydantic import Field

from jobs.api.paging import Page, Paging, page_of
from jobs.api.request import ApiRequest
from jobs.models import Run
from jobs.operations import holds
from jobs.queries.held import HeldRow, dropped, held_rows, held_runs, released
from jobs.specs.held import HeldChoice, HeldFilter

router = Router(tags=["Runs"])


class Handled(Schema):
    runs: int = Field(description="How many. A repeat of the request finds none.")
    sentence: str


@router.get("held", response=Page[HeldRow])
def list_held(
    request: ApiRequest, wanted: Query[HeldFilter], paging: Query[Paging]
) -> dict[str, Any]:
    """What may have run after the backup that the database was restored from, oldest first."""

    def rows(runs: list[Run]) -> list[HeldRow]:
        return held_rows(Run.objects.filter(pk__in=[run.pk for run in runs]))

    return page_of(held_runs(request.auth, wanted).only("due_at"), paging, ["due_at", "id"], rows)


@router.post("held/release", response=Handled)
def release_held(request: ApiRequest, body: HeldChoice) -> Handled:
    """They start with the Idempotency-Keys that they had, once their jobs are not paused."""
    count = holds.release(request.auth, body)
    return Handled(runs=count, sentence=released(count))


@router.post("held/drop", response=Handled)
def drop_held(request: ApiRequest, body: HeldChoice) -> Handled:
    """They end as cancelled."""
    count = holds.drop(request.auth, body)
    return Handled(runs=count, sentence=dropped(count))
