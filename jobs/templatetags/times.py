"""Instants in the viewer's zone, and lengths of time at a glance."""

from datetime import datetime, timedelta

from django import template
from django.utils.html import format_html
from django.utils.timezone import localtime

from jobs.schedules.elapsed import duration, in_units

register = template.Library()
register.filter(duration)


@register.filter
def until(start: datetime | None, end: datetime | None) -> timedelta | None:
    return end - start if start and end else None


@register.filter
def exact(instant: datetime) -> str:
    wall = localtime(instant)
    return f"{wall:%a} {wall.day} {wall:%b %Y, %H:%M:%S}.{wall.microsecond // 1000:03} {wall:%Z}"


def _time(instant: datetime | None, text: str) -> str:
    if not instant:
        return "\N{EN DASH}"
    markup = '<time datetime="{}" title="{}">{}</time>'
    return format_html(markup, instant.isoformat(timespec="milliseconds"), exact(instant), text)


@register.filter
def relative(instant: datetime | None, now: datetime) -> str:
    seconds = (instant - now).total_seconds() if instant else 0
    if abs(seconds) < 1:
        return _time(instant, "now" if seconds > 0 else "just now")
    distance = in_units(abs(seconds), 2 if seconds > 3600 else 1)
    return _time(instant, f"in {distance}" if seconds > 0 else f"{distance} ago")


@register.filter
def clock(instant: datetime | None, now: datetime) -> str:
    """The time of day, with as much of the date as differs from today's."""
    wall, today = localtime(instant or now), localtime(now)
    year = "" if wall.year == today.year else f" {wall.year}"
    day = "" if wall.date() == today.date() else f"{wall:%a} {wall.day} {wall:%b}{year}, "
    return _time(instant, f"{day}{wall:%H:%M:%S}")
