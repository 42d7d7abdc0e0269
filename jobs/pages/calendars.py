"""Calendars: their list, and an editor that shows a year of what they exclude."""

from calendar import monthrange
from datetime import date, datetime, time
from typing import Any, NamedTuple

from django.db.models import Count
from django.http import HttpResponse
from django.urls import reverse
from django.utils.timezone import get_current_timezone, localtime

from jobs import schedules
from jobs.models import Calendar, Role, Trigger
from jobs.operations.calendars import delete_calendars
from jobs.pages.context import Context, action, edit_page, page
from jobs.pages.editor.calendar_form import CalendarForm
from jobs.pages.editor.inputs import Inputs
from jobs.queries.calendars import holiday_warnings
from jobs.schedules.calendar_spec import Exclusions
from jobs.schedules.instants import FIRST_YEAR, LAST_YEAR, zone_named
from jobs.schedules.words import MONTHS


class Day(NamedTuple):
    number: int
    css: str
    why: str


@page
def calendar_list(context: Context) -> HttpResponse:
    triggers = context.actor.visible(Trigger.objects.exclude(calendar=None), "job__group")
    job_counts = dict(
        triggers.order_by().values_list("calendar").annotate(Count("job", distinct=True))
    )
    calendars = [
        (each, _rules(each), job_counts.get(each.pk, 0)) for each in Calendar.objects.all()
    ]
    lacking = holiday_warnings(context.now).items()
    warnings = [f"calendar {name}: {warning}" for name, found in lacking for warning in found]
    return context.show("calendars/list.html", calendars=calendars, warnings=warnings)


def _rules(calendar: Calendar) -> list[str]:
    inputs = Inputs([Exclusions], "", calendar.definition.get("exclude", {}), None)
    base = [f"All of {name}"] if (name := calendar.definition.get("base")) else []
    return base + [f"{each.label}: {each.text}" for each in inputs.values() if each.text]


@edit_page
def edit(context: Context, pk: int | None = None) -> HttpResponse:
    calendar = context.edited(Calendar.objects.all(), pk)
    if context.posted is not None or not calendar:
        context.actor.require(Role.EDITOR)
    form = CalendarForm(context.actor, context.posted, calendar)
    if context.posted is not None and (saved := form.save()):
        return context.done(f"Saved the calendar {saved}.", reverse("calendar", args=[saved.pk]))
    jobs = context.jobs.filter(triggers__calendar=calendar).distinct()[:20] if calendar else []
    return context.show("calendars/edit.html", form=form, jobs=jobs)


@action
def year(context: Context) -> HttpResponse:
    """A year's excluded days, by what is in the form now, saved or not."""
    form = CalendarForm(context.actor, context.posted, None)
    is_chosen = context.request.POST.get("year")
    asked = context.ids("year")[-1] if is_chosen else localtime(context.now).year
    shown = min(max(asked, FIRST_YEAR + 1), LAST_YEAR - 1)
    values: dict[str, Any] = {"year": shown, "form": form}
    if spec := form.spec(name="this"):
        base = Calendar.load_all().get(spec.base) if spec.base else None
        calendar = schedules.Calendar((spec, *(base.specs if base else ())))
        zone = spec.timezone or str(get_current_timezone())
        months = [_month(calendar, zone, shown, month) for month in range(1, 13)]
        closed = sum(day.css == "closed" for _, _, days in months for day in days)
        values |= {"months": months, "closed": closed, "warnings": calendar.warnings(shown)}
    return context.show("calendars/year.html", **values)


def _month(
    calendar: schedules.Calendar, zone: str, year: int, month: int
) -> tuple[str, range, list[Day]]:
    def marked(day: date) -> Day:
        if why := calendar.why_day_excluded(day):
            return Day(day.day, "closed", why.rpartition(" excludes ")[2])
        midnight = int(datetime.combine(day, time(), zone_named(zone)).timestamp())
        is_partial = calendar.mask(midnight, 86400, zone)
        return Day(day.day, "partly", "Part of the day") if is_partial else Day(day.day, "", "")

    blanks, days = monthrange(year, month)
    dates = (date(year, month, day) for day in range(1, days + 1))
    return MONTHS[month - 1], range(blanks), [*map(marked, dates)]


@action
def delete(context: Context) -> HttpResponse:
    calendars = list(Calendar.objects.filter(pk__in=context.ids("calendar")))
    delete_calendars(context.actor, calendars)
    return context.done("Deleted the calendar.", reverse("calendars"))
