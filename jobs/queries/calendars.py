"""Calendars whose public holidays are not known for a year that matters."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta

from django.db.models.fields.json import KT

from jobs.models import Calendar, Trigger
from jobs.schedules.public_holidays import missing_holidays


def holiday_warnings(now: datetime, ahead: timedelta | None = None) -> dict[str, list[str]]:
    """By calendar, for the years from now to so far ahead: by default, this one and the next."""
    years = range(now.year, ((now + ahead).year if ahead else now.year + 1) + 1)
    found = {name: missing_holidays(places, years) for name, places in _places().items()}
    return {name: warnings for name, warnings in found.items() if warnings}


def holiday_warnings_of_jobs(ids: Collection[int]) -> dict[int, list[str]]:
    """By job, for the year in which each of its triggers is next due."""
    places, found = _places(), defaultdict[int, list[str]](list)
    users = Trigger.objects.filter(calendar__name__in=places).order_by()
    for job, name, at in users.values_list("job", "calendar__name", "next_at"):
        if job in ids and at:
            found[job] += missing_holidays(places[name], [at.year])
    return {job: [*dict.fromkeys(warnings)] for job, warnings in found.items()}


def _places() -> dict[str, list[str]]:
    """Whose holidays each calendar excludes. It parses none, since one may list 10,000 dates."""
    rows = Calendar.objects.values_list(
        "name", KT("definition__base"), KT("definition__exclude__holidays")
    )
    stored = {name: (base, place) for name, base, place in rows}

    def places(name: str) -> Iterator[str]:
        while name in stored:
            name, place = stored[name]
            if place:
                yield place

    return {name: found for name in stored if (found := list(places(name)))}
