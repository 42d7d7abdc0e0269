"""Calendars and pools, and a look at a trigger before it is saved."""

from datetime import datetime
from typing import Any

from django.shortcuts import get_object_or_404
from ninja import Body, Query, Router, Schema, Status
from pydantic import Field, ValidationError

from jobs.api import documents
from jobs.api.documents import CalendarBody, Written, replies_with
from jobs.api.finding import named_by_address
from jobs.api.paging import Page, Paging, page_of
from jobs.api.request import ApiRequest
from jobs.engine.sql import database_now
from jobs.exceptions import Invalid, Problem
from jobs.models import Calendar, Pool, Role, Trigger
from jobs.operations.calendars import delete_calendars, save_calendars
from jobs.operations.pools import delete_pools, save_pools
from jobs.schedules import AnyTrigger, CalendarSpec
from jobs.specs.job import PoolSize
from jobs.specs.names import Name
from jobs.specs.strict import Strict

router = Router(tags=["Calendars and pools"])


class Size(Strict):
    size: PoolSize = Field(description="At most this many runs at once in the cluster.")


class PoolRow(Schema):
    name: str
    size: int


class Draft(Strict):
    trigger: AnyTrigger
    count: int = Field(5, ge=1, le=100)


class Outlook(Schema):
    sentence: str
    times: list[datetime] = Field(description="Its next slots, if the clock decides them.")


@router.get("calendars", response=Page[Written])
def list_calendars(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    """Each as in a job file."""
    calendars = Calendar.objects.all()
    return page_of(calendars, paging, ["name"], lambda rows: [row.definition for row in rows])


@router.get("calendars/{name}", **replies_with(documents.Calendar, 200))
def get_calendar(request: ApiRequest, name: str) -> Written:
    return dict(get_object_or_404(Calendar, name=name).definition)


@router.put("calendars/{name}", **replies_with(documents.Calendar, 200, 201))
def save_calendar(request: ApiRequest, name: str, body: Body[CalendarBody]) -> Status[Written]:
    """Creates or replaces it. The triggers that use it follow at once."""
    request.auth.require(Role.EDITOR)
    existed = Calendar.objects.filter(name=name).exists()
    try:
        spec = CalendarSpec.model_validate(named_by_address(body, name=name))
    except ValidationError as error:
        raise Invalid.of(error) from None
    try:
        save_calendars(request.auth, [spec])
    except Invalid as error:
        raise Invalid(Problem(place[1:], message) for place, message in error.problems) from None
    return Status(200 if existed else 201, spec.written())


@router.delete("calendars/{name}", response={204: None})
def delete_calendar(request: ApiRequest, name: str) -> None:
    """A 409 while a trigger or another calendar uses it."""
    delete_calendars(request.auth, [get_object_or_404(Calendar, name=name)])


@router.post("triggers/preview", response=Outlook)
def preview_trigger(request: ApiRequest, body: Draft) -> Outlook:
    """What a trigger means, and when it would fire. Nothing is saved."""
    now, calendars = database_now(), Calendar.load_all()
    trigger = Trigger(pk=0, definition=body.trigger.written(), anchor=now.replace(microsecond=0))
    if (name := trigger.definition.get("calendar")) and name not in calendars:
        raise Invalid([Problem(("trigger", "calendar"), f"there is no calendar {name!r}")])
    timetable = trigger.timetable(calendars)
    count = min(body.count, body.trigger.max_runs or body.count)
    times = [slot.at for slot in timetable.upcoming(now, count)] if timetable else []
    return Outlook(sentence=str(trigger), times=times)


@router.get("pools", response=Page[PoolRow])
def list_pools(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    return page_of(Pool.objects.all(), paging, ["name"], list)


@router.put("pools/{name}", response=PoolRow)
def save_pool(request: ApiRequest, name: Name, body: Size) -> PoolRow:
    """Creates or resizes it."""
    request.auth.require(Role.EDITOR)
    save_pools(request.auth, {name: body.size})
    return PoolRow(name=name, size=body.size)


@router.delete("pools/{name}", response={204: None})
def delete_pool(request: ApiRequest, name: str) -> None:
    """A 409 while a job uses it."""
    delete_pools(request.auth, [get_object_or_404(Pool, name=name)])
