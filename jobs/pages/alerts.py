"""The alerts page: channels and their state, alert rules, and recent messages."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse

from jobs.models import Channel, Message, Role
from jobs.operations import alerting
from jobs.pages.context import Context, action, edit_page, page
from jobs.pages.names import warn_of_unknown
from jobs.pages.spec_forms import ChannelForm, RuleForm, SpecForm
from jobs.specs.alerts import RuleSpec

MOST_MESSAGES = 30


@page
def alert_list(context: Context) -> HttpResponse:
    rules = alerting.visible_rules(context.actor)
    # A message may be about any group, so only a viewer of every group sees them.
    sent = Message.objects.select_related("channel") if context.actor.may(Role.VIEWER) else None
    return context.show(
        "alerts/list.html",
        channels=Channel.objects.all(),
        rules=[
            (rule, RuleSpec.fault_of(rule), context.actor.may(Role.EDITOR, rule.scope))
            for rule in rules
        ],
        sent=None if sent is None else sent[:MOST_MESSAGES],
        is_admin=context.actor.may(Role.ADMIN),
    )


@edit_page
def edit_channel(context: Context, pk: int | None = None) -> HttpResponse:
    context.actor.require(Role.ADMIN)
    channel = context.edited(Channel.objects.all(), pk)
    return _edit(context, ChannelForm(context.actor, context.posted, channel))


@edit_page
def edit_rule(context: Context, pk: int | None = None) -> HttpResponse:
    context.actor.require_somewhere(Role.EDITOR)
    rule = context.edited(alerting.visible_rules(context.actor), pk)
    context.actor.require(Role.EDITOR, [rule.scope] if rule else [])
    return _edit(context, RuleForm(context.actor, context.posted, rule))


def _edit(context: Context, form: SpecForm) -> HttpResponse:
    if saved := form.save():
        warn_of_unknown(context, form.cleaned_data)
        return context.done(f"Saved the {form.noun} {saved}.", reverse("alerts"))
    return context.show("alerts/edit.html", form=form, noun=form.noun)


@action
def try_channel(context: Context) -> HttpResponse:
    channel = get_object_or_404(Channel, pk__in=context.ids("channel")[:1])
    alerting.send_test(context.actor, channel)
    return context.done(f"The leader will send a test to {channel}. Its outcome appears below.")


@action
def delete_channel(context: Context) -> HttpResponse:
    alerting.delete_channels(
        context.actor, list(Channel.objects.filter(pk__in=context.ids("channel")))
    )
    return context.done("Deleted the channel.")


@action
def delete_rule(context: Context) -> HttpResponse:
    rules = alerting.visible_rules(context.actor).filter(pk__in=context.ids("alert"))
    alerting.delete_rules(context.actor, list(rules))
    return context.done("Deleted the alert.")
