"""Alerts as data, for a program that gets them through a webhook."""

from collections.abc import Sequence
from datetime import UTC
from typing import Any
from urllib.parse import quote

from django.conf import settings

from jobs.models import Alert, Message, Run
from jobs.models.alert import Kind

MOST_LISTED, LONGEST_TEXT = 100, 300
OF_THE_WORST = ("kind", "job", "run", "state", "link")


def as_data(worst_first: Sequence[Alert]) -> list[dict[str, Any]]:
    listed = worst_first[:MOST_LISTED]
    runs = Run.objects.filter(pk__in=[alert.run_id for alert in listed if alert.run_id])
    states: dict[int | None, str] = dict(runs.values_list("pk", "state"))
    return [
        {
            "kind": alert.kind,
            "job": _job_of(alert),
            "run": alert.run_id,
            "state": states.get(alert.run_id),
            "link": link_to(alert),
            "text": str(alert)[:LONGEST_TEXT],
            "times": alert.times,
            "at": alert.at.astimezone(UTC).isoformat(),
        }
        for alert in listed
    ]


def fields_of(message: Message) -> dict[str, Any]:
    """Those of its worst alert. A test has the same fields, each of them None."""
    worst = message.alerts[0] if message.alerts else {}
    return {name: worst.get(name) for name in OF_THE_WORST}


def _job_of(alert: Alert) -> str | None:
    """The subject of any other alert is a node or the database."""
    return alert.subject if alert.run_id or alert.kind == Kind.NO_SUCCESS_FOR else None


def link_to(alert: Alert) -> str | None:
    if not settings.PUBLIC_URL:
        return None
    if alert.run_id:
        return f"{settings.PUBLIC_URL}/runs/{alert.run_id}/"
    if job := _job_of(alert):
        return f"{settings.PUBLIC_URL}/jobs/{quote(job)}/"
    return f"{settings.PUBLIC_URL}/cluster/"
