"""Checks of what the cluster depends on: the database, the broker and the alerts' channels."""

from collections.abc import Iterator

from django.db.models import F, Q
from django.urls import reverse_lazy
from django.utils.text import capfirst, format_lazy, slugify

from cluster.attention.items import Item, Survey
from cluster.database.health import replication
from cluster.models import DatabaseServer
from cluster.monitoring.broker import broker
from cluster.pages.database import health
from jobs.models import Channel, Role
from jobs.schedules.elapsed import duration
from jobs.schedules.words import counted

DATABASE_CARD = format_lazy("{}#database", reverse_lazy("cluster"))
BROKER_CARD = format_lazy("{}#broker", reverse_lazy("cluster"))
ALERTS = reverse_lazy("alerts")


def database(survey: Survey) -> Iterator[Item]:
    state = health()
    if state.fault:
        detail = f"{capfirst(state.fault)}."
        yield Item("bad", "The database is full", detail, DATABASE_CARD, _subject(state.fault))
    elif worry := state.worry:
        yield Item("warn", "The database is strained", worry, DATABASE_CARD, _subject(worry))


def backup_database(survey: Survey) -> Iterator[Item]:
    state = replication()
    unwell = [server for server in state.backups if not server.is_well]
    for server in unwell:
        title = f"The backup database {server.name} is {server.condition}"
        detail = state.worry or f"Its address is {server.address}."
        yield Item("bad", title, detail, DATABASE_CARD, server.name)
    if state.worry and not unwell:
        title = "The database is at risk"
        yield Item("warn", title, state.worry, DATABASE_CARD, _subject(state.worry))


def standbys(survey: Survey) -> Iterator[Item]:
    """One may have been retired, so this leaves the page when it is acknowledged."""
    for server in DatabaseServer.objects.filter(standbys__lt=F("most_standbys")):
        left, most, at = server.standbys, server.most_standbys, server.standby_lost_at
        title = f"The database has {left or 'none'} of its {most} standbys"
        title = "The database's standby has gone" if most == 1 else title
        detail = f"The connection ended {duration(survey.now - (at or survey.now))} ago."
        yield Item("warn" if left else "bad", title, detail, DATABASE_CARD, at=at, is_over=True)


def _subject(worry: str) -> str:
    """To acknowledge one worry must not hide the next."""
    return slugify(worry)


def messages(survey: Survey) -> Iterator[Item]:
    if not (state := broker(survey.actor, survey.now)):
        return
    if state.failing:
        title = f"{counted(len(state.failing), 'node')} can't use RabbitMQ"
        since = max(link.since for link in state.failing)
        yield Item("bad", title, capfirst(state.failing[0].error), BROKER_CARD, "down", at=since)
    elif unread := [inbox for inbox, is_read in state.queues if not is_read]:
        title = f"No node is reading the queue {unread[0]}"
        detail = "Its messages wait in RabbitMQ."
        yield Item("warn", title, detail, BROKER_CARD, "unread", at=unread[0].seen_at)
    if state.dead and (refusal := state.latest_refusal):
        title = f"{counted(state.dead, 'message')} in dead-letter queues"
        link = reverse_lazy("dead-letters")
        yield Item("warn", title, refusal.cause, link, "dead-letters", at=refusal.at)


def channels(survey: Survey) -> Iterator[Item]:
    broken = Channel.objects.filter(~Q(error="") | Q(secret=None))
    for channel in broken[: survey.most] if survey.actor.may(Role.VIEWER) else ():
        title = f"Alerts can't reach {channel}"
        yield Item("bad", title, channel.trouble, ALERTS, channel.name, at=channel.worked_at)
