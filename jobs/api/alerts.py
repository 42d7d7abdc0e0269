"""Channels, alert rules and their messages. A body is an entry as a job file has it."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, TypeVar
from uuid import UUID

from django.db.models import Model, QuerySet
from django.http import HttpResponse
from ninja import Body, Query, Router, Schema, Status

from jobs.api.documents import AlertBody, ChannelBody, named_by_address
from jobs.api.names import warn_of_unknown
from jobs.api.paging import Page, Paging, page_of
from jobs.api.request import ApiRequest
from jobs.exceptions import Invalid, NotFound, Problem
from jobs.models import Channel, Message, Role
from jobs.operations import alerting
from jobs.operations.access import Actor
from jobs.specs.alerts import ChannelSpec, RuleSpec

Row = TypeVar("Row", bound=Model)
Spec = TypeVar("Spec", ChannelSpec, RuleSpec)

router = Router(tags=["Alerts"])


class ChannelRow(Schema):
    name: str
    definition: dict[str, Any]
    worked_at: datetime | None
    error: str


class MessageRow(Schema):
    id: int
    key: UUID
    channel: str
    title: str
    body: str
    state: str
    tries: int
    in_doubt: bool
    error: str
    created_at: datetime
    sent_at: datetime | None

    @staticmethod
    def resolve_channel(message: Message) -> str:
        return message.channel.name


def _channel_row(channel: Channel) -> dict[str, Any]:
    definition = ChannelSpec.of(channel).written()
    return vars(channel) | {"definition": definition, "error": channel.trouble}


def _named(rows: QuerySet[Row], name: str, noun: str) -> Row:
    if row := rows.filter(name=name).first():
        return row
    raise NotFound(f"there is no {noun} {name!r}")


def _put(
    save: Callable[[Actor, Sequence[Spec]], list[alerting.Saved]],
    request: ApiRequest,
    spec: Spec,
) -> int:
    try:
        [(_, before, _)] = save(request.auth, [spec])
    except Invalid as invalid:
        raise Invalid(Problem(place[1:], text) for place, text in invalid.problems) from None
    return 200 if before else 201


@router.get("channels", response=Page[ChannelRow])
def list_channels(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    """With why each is failing, if it is. An address is never given out."""
    channels = Channel.objects.select_related("secret")
    return page_of(channels, paging, ["name"], lambda rows: [*map(_channel_row, rows)])


@router.put("channels/{name}", response={200: ChannelRow, 201: ChannelRow})
def put_channel(request: ApiRequest, name: str, body: Body[ChannelBody]) -> Status[dict[str, Any]]:
    """Create or replace it. Needs the admin role."""
    request.auth.require(Role.ADMIN)
    channel = ChannelSpec.parse(named_by_address(body, name=name))
    status = _put(alerting.save_channels, request, channel)
    return Status(status, _channel_row(Channel.objects.get(name=name)))


@router.delete("channels/{name}", response={204: None})
def delete_channel(request: ApiRequest, name: str) -> Status[None]:
    """Refused while an alert names it."""
    alerting.delete_channels(request.auth, [_named(Channel.objects.all(), name, "channel")])
    return Status(204, None)


@router.post("channels/{name}/test", response={202: MessageRow})
def try_channel(request: ApiRequest, name: str) -> Status[Message]:
    """The leader sends it within seconds, and `alert-messages` has the outcome."""
    channel = _named(Channel.objects.all(), name, "channel")
    return Status(202, alerting.send_test(request.auth, channel))


@router.get("alerts", response=Page[RuleSpec])
def list_alerts(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    """The rules that say what is told to which channel."""
    rules = alerting.visible_rules(request.auth)
    return page_of(rules, paging, ["name"], lambda rows: [*map(RuleSpec.of, rows)])


@router.put("alerts/{name}", response={200: RuleSpec, 201: RuleSpec})
def put_alert(
    request: ApiRequest, name: str, body: Body[AlertBody], response: HttpResponse
) -> Status[dict[str, Any]]:
    """Create or replace it. Needs the editor role for what it covers."""
    request.auth.require_somewhere(Role.EDITOR)
    alert = RuleSpec.parse(named_by_address(body, name=name))
    status = _put(alerting.save_rules, request, alert)
    warn_of_unknown(request, response, alert.definition)
    return Status(status, alert.definition)


@router.delete("alerts/{name}", response={204: None})
def delete_alert(request: ApiRequest, name: str) -> Status[None]:
    """What it has already raised is still sent."""
    rule = _named(alerting.visible_rules(request.auth), name, "alert")
    alerting.delete_rules(request.auth, [rule])
    return Status(204, None)


@router.get("alert-messages", response=Page[MessageRow])
def list_alert_messages(request: ApiRequest, paging: Query[Paging]) -> dict[str, Any]:
    """What was sent or is on its way, newest first. Needs a role for every group."""
    request.auth.require(Role.VIEWER)
    return page_of(Message.objects.select_related("channel"), paging, ["-id"], list)
