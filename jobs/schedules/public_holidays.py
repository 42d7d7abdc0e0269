"""The holidays of a place, which is a country, a region or a market, from `holidays`."""

import logging
import re
import threading
import warnings
from collections.abc import Iterable, Sequence
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from jobs.exceptions import suggestion

log = logging.getLogger(__name__)

_catching_warnings = threading.Lock()  # Python's filters are shared by all threads.


class _Year(NamedTuple):
    names: dict[date, str]
    is_complete: bool


@lru_cache(maxsize=512)
def _look_up(place: str, year: int) -> _Year:
    """Outside a place's years the package gives no holidays, or only some and a warning."""
    import holidays  # slow to load, and most clusters never need it

    code, _, region = place.partition("-")
    find = holidays.financial_holidays if code in _markets() else holidays.country_holidays
    with _catching_warnings, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = find(code, region or None, years=year, language="en_US")
    has_warned = any(warning.category is UserWarning for warning in caught)
    return _Year(dict(found), found.start_year <= year <= found.end_year and not has_warned)


def _markets() -> list[str]:
    from holidays.registry import EntityLoader

    return list(EntityLoader.get_financial_codes())


@lru_cache(maxsize=512)
def public_holidays(place: str, year: int) -> dict[date, str]:
    for warning in missing_holidays([place], [year]):
        log.warning("%s", warning)
    return _look_up(place, year).names


def missing_holidays(places: Iterable[str], years: Sequence[int]) -> list[str]:
    """A warning for each place that lacks one of these years, about the first such year."""
    return [
        f"the holidays package lacks the holidays of {place} for {year}, so jobs may run on them; "
        "upgrade it, or list them under dates"
        for place in dict.fromkeys(places)
        if (year := next((year for year in years if not _is_known(place, year)), None))
    ]


def _is_known(place: str, year: int) -> bool:
    try:
        return _look_up(place, year).is_complete
    except NotImplementedError:  # It was saved on a machine with a newer package.
        return False


def parse_place(value: object) -> str:
    # YAML reads a bare NO, which is Norway, as false.
    code, _, region = ("NO" if value is False else str(value)).strip().partition("-")
    code, region = code.upper(), region.upper() if len(region) <= 3 else region
    if not (re.fullmatch("[A-Z]{2}", code) or code in _markets()) or len(region) > 40:
        raise ValueError(
            "write a country's two-letter code, with a region if needed, or a market's: "
            f"US, DE-BY, NYSE{suggestion(code, _markets()) if len(code) == 4 else ''}"
        )
    place = f"{code}-{region}" if region else code
    try:
        _look_up(place, 2000)
    except NotImplementedError:
        raise ValueError(f"no public holidays are known for {place!r}") from None
    return place
