"""Previewing a trigger before it is saved."""

from datetime import datetime

from ninja import Router, Schema
from pydantic import Field

from jobs.api.request import ApiRequest
from jobs.engine.sql import database_now
from jobs.exceptions import Invalid, Problem
from jobs.models import Calendar
from jobs.queries.previews import outlook
from jobs.schedules import AnyTrigger
from jobs.specs.strict import Strict

router = Router(tags=["Calendars and pools"])


class Draft(Strict):
    trigger: AnyTrigger
    count: int = Field(5, ge=1, le=100)


class Outlook(Schema):
    sentence: str
    times: list[datetime] = Field(description="Its next slots, if the clock decides them.")
    remark: str = Field(description="Why it has none, or how the real ones will differ.")


@router.post("triggers/preview", response=Outlook)
def preview_trigger(request: ApiRequest, body: Draft) -> Outlook:
    """What a trigger means, and when it would fire. Nothing is saved."""
    now, calendars = database_now(), Calendar.load_all()
    if (name := body.trigger.written().get("calendar")) and name not in calendars:
        raise Invalid([Problem(("trigger", "calendar"), f"there is no calendar {name!r}")])
    times, remark = outlook(body.trigger, None, calendars, now, body.count)
    return Outlook(sentence=body.trigger.sentence(), times=[at for at, _ in times], remark=remark)
