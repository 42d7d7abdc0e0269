"""Channels and how they fare, the rules, and what was sent."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse

from jobs.models import Channel, Message, Role
from jobs.operations import alerting
from jobs.pages.spec_forms import ChannelForm, RuleForm, SpecForm
from jobs.pages.visits import Visit, action, form_page, page

MOST_MESSAGES = 30


@page
def alert_list(visit: Visit) -> HttpResponse:
    rules = alerting.visible_rules(visit.actor)
    # A message may tell of any group.
    sent = Message.objects.select_related("channel") if visit.actor.may(Role.VIEWER) else None
    return visit.show(
        "alerts/list.html",
        channels=Channel.objects.all(),
        rules=[(rule, visit.actor.may(Role.EDITOR, rule.scope)) for rule in rules],
        sent=None if sent is None else sent[:MOST_MESSAGES],
        is_admin=visit.actor.may(Role.ADMIN),
    )


@form_page
def edit_channel(visit: Visit, pk: int | None = None) -> HttpResponse:
    visit.actor.require(Role.ADMIN)
    channel = get_object_or_404(Channel, pk=pk) if pk else None
    return _edit(visit, ChannelForm(visit.actor, visit.posted, channel), "channel")


@form_page
def edit_rule(visit: Visit, pk: int | None = None) -> HttpResponse:
    rule = get_object_or_404(alerting.visible_rules(visit.actor), pk=pk) if pk else None
    return _edit(visit, RuleForm(visit.actor, visit.posted, rule), "alert")


def _edit(visit: Visit, form: SpecForm, noun: str) -> HttpResponse:
    if saved := form.save():
        return visit.done(f"Saved the {noun} {saved}.", reverse("alerts"))
    return visit.show("alerts/edit.html", form=form, noun=noun)


@action
def try_channel(visit: Visit) -> HttpResponse:
    channel = get_object_or_404(Channel, pk__in=visit.ids("channel")[:1])
    alerting.send_test(visit.actor, channel)
    return visit.done(f"The leader will send a test to {channel}. Its outcome appears below.")


@action
def delete_channel(visit: Visit) -> HttpResponse:
    alerting.delete_channels(visit.actor, list(Channel.objects.filter(pk__in=visit.ids("channel"))))
    return visit.done("Deleted the channel.")


@action
def delete_rule(visit: Visit) -> HttpResponse:
    rules = alerting.visible_rules(visit.actor).filter(pk__in=visit.ids("rule"))
    alerting.delete_rules(visit.actor, list(rules))
    return visit.done("Deleted the alert.")
