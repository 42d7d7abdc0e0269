"""Time zones, and instants as people type them."""

from datetime import UTC, date, datetime, time
from functools import cache
from importlib.resources import files
from typing import Annotated
from zoneinfo import ZoneInfo  # noqa: TID251

from pydantic import AfterValidator

from jobs.exceptions import suggestion
from jobs.schedules.words import MONTHS, clock

FIRST_YEAR, LAST_YEAR = 1970, 9000


@cache
def zone_names() -> frozenset[str]:
    return frozenset(files("tzdata").joinpath("zones").read_text().split())


def usual_zones() -> list[str]:
    """Without the old abbreviations, and the fixed offsets whose signs are the wrong way round."""
    return ["UTC", *(zone for zone in zone_names() if "/" in zone and "Etc" not in zone)]


@cache
def zone_named(name: str) -> ZoneInfo:
    """With the rules of the tzdata package, so that all machines agree.

    `ZoneInfo(name)` prefers the machine's own files, which may be older. Emptying its search path
    would change that for people's Python jobs too.
    """
    if name not in zone_names():
        raise ValueError(f"{name[:64]!r} is not a time zone{_hint(name[:64])}")
    with files("tzdata").joinpath(f"zoneinfo/{name}").open("rb") as rules:
        return ZoneInfo.from_file(rules, key=name)


def _hint(name: str) -> str:
    known = sorted(zone_names())
    ending = "/" + name.lower().replace(" ", "_")
    same_place = [zone for zone in known if f"/{zone.lower()}".endswith(ending)]
    if same_place:
        return f"; did you mean {same_place[0]!r}?"
    # "GMT+08:00" is nearest to "Etc/GMT+8", which is eight hours the other way.
    places = [zone for zone in known if "GMT" not in zone]
    return suggestion(name, places) or "; use an IANA name such as Europe/Berlin"


Zone = Annotated[str, AfterValidator(lambda name: zone_named(name).key)]


def parse_instant(value: object, zone_name: str) -> datetime:
    """In UTC. With no offset the value is a wall time in the zone, and a date is its midnight."""
    moment = _as_datetime(value)
    if not FIRST_YEAR <= moment.year <= LAST_YEAR:
        raise ValueError(f"the year must be from {FIRST_YEAR} to {LAST_YEAR}")
    if moment.tzinfo:
        return moment.astimezone(UTC)
    first, second = (moment.replace(tzinfo=zone_named(zone_name), fold=fold) for fold in (0, 1))
    if first.timestamp() > second.timestamp():
        raise ValueError(f"{moment} does not exist in {zone_name}: the clocks go forward over it")
    if first.timestamp() < second.timestamp():
        raise ValueError(
            f"{moment} happens twice in {zone_name}, as the clocks go back; "
            f"write {first.isoformat()} or {second.isoformat()}"
        )
    return first.astimezone(UTC)


def _as_datetime(value: object) -> datetime:
    if isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime.combine(value, time())
    text, cause = str(value).strip()[:64], "is not a date and time"
    if "/" in text and not text[:4].isdecimal():
        cause = "could have the day or the month first"
    elif isinstance(value, str):
        try:
            return datetime.fromisoformat(text.upper().replace(" UTC", "Z").replace("/", "-"))
        except ValueError as error:
            if "isoformat" not in str(error):
                raise ValueError(f"{text!r} {cause}: {error}") from None
    raise ValueError(f"{text!r} {cause}; write it like 2027-03-01 09:00 or 2027-03-01T09:00:00Z")


def second_of_day(wall: datetime) -> int:
    return wall.hour * 3600 + wall.minute * 60 + wall.second


def instant_in_words(instant: datetime, zone_name: str) -> str:
    wall = instant.astimezone(zone_named(zone_name))
    return f"{wall.day} {MONTHS[wall.month - 1]} {wall.year} at {clock(second_of_day(wall))}"
