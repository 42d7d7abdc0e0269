"""Reading, saving and deleting calendars."""

from typing import Any

from django.shortcuts import get_object_or_404
from ninja import Body, Query, Router, Status
from pydantic import ValidationError

from jobs.api import documents
from jobs.api.documents import CalendarBody, Written, named_by_address, replies_with
from jobs.api.paging import Page, Paging, page_of
from jobs.api.request import ApiRequest
from jobs.exceptions import Invalid, Problem
from jobs.models import Calendar, Role
from jobs.operations.calendars import delete_calendars, save_calendars
from jobs.schedules import CalendarSpec

router = Router(tags=["Calendars and pools"])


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
