"""Public holidays by name, and which day of last year matches a day of this one."""

from collections import Counter
from datetime import date, timedelta
from functools import cache, lru_cache
from typing import TYPE_CHECKING

import numpy as np
from dateutil.easter import easter  # type: ignore[import-untyped]

from shelfcast.models.core.arrays import Array

if TYPE_CHECKING:
    from holidays import HolidayBase

_EPOCH = date(1970, 1, 1)
# A holiday shapes trade from this many days before it to this many after it.
_BEFORE, _AFTER = 6, 3
NO_HOLIDAY = _BEFORE + 1
# Easter can come 55 weeks after the last.
_SHORTEST_YEAR, _LONGEST_YEAR = 340, 385


def _calendar(place: str, year: int) -> "HolidayBase | None":
    import holidays  # A third of a second, which only chains that name a country need pay.

    country, _, region = place.upper().partition("-")
    try:
        return holidays.country_holidays(country, subdiv=region or None, years=year)
    except (NotImplementedError, TypeError):
        return None


@cache
def knows_country(place: str) -> bool:
    """Whether there are holidays for a code such as `de`, `DEU` or `DE-BY`."""
    return _calendar(place, 2025) is not None


@cache
def _public(place: str, year: int) -> dict[int, list[str]]:
    """`place` is a country, or a region such as DE-BY. An unknown region counts as its country,
    and an unknown country has no holidays."""
    if not place:
        return {}
    country, _, region = place.partition("-")
    if (found := _calendar(place, year)) is None:
        return _public(country, year) if region else {}
    return {(day - _EPOCH).days: found.get_list(day) for day in sorted(found)}


@cache
def public_holidays(place: str, year: int) -> Array:
    return np.array(list(_public(place, year)), np.int64)


@cache
def _feasts(place: str, year: int) -> dict[tuple[str, int], int]:
    """Each holiday's day, by its name and its place among the days of that name. Easter and
    Christmas move grocery sales even where they are no public holidays."""
    always = {"easter": easter(year), "christmas": date(year, 12, 25)}
    feasts = {(name, 0): (day - _EPOCH).days for name, day in always.items()}
    counts = Counter[str]()
    for day, names in _public(place, year).items():
        for name in names:
            feasts[name, counts[name]] = day
            counts[name] += 1
    return feasts


@cache
def _recurring(place: str, year: int) -> list[tuple[int, int]]:
    """The holidays around `year` that also fell in the year before: their days then and now."""
    return [
        (then, now)
        for each in range(year - 1, year + 2)
        for name, now in _feasts(place, each).items()
        if (then := _feasts(place, each - 1).get(name)) is not None
        and _SHORTEST_YEAR <= now - then <= _LONGEST_YEAR
    ]


@lru_cache(4_096)
def a_year_before(place: str, day: int) -> tuple[int, int]:
    """Near a holiday, the day as near to the same holiday last year. Otherwise the same weekday
    52 weeks ago, or the closest one that no holiday was near to.

    Also returns the days until that holiday: negative after it, and NO_HOLIDAY if none is near.
    """
    pairs = _recurring(place, (_EPOCH + timedelta(days=min(max(day, 0), 100_000))).year)
    near = [(abs(now - day), day - now, then) for then, now in pairs if _shapes(now, day)]
    if near:
        _, since, then = min(near)
        return then + since, -since
    weeks = [day - 7 * count for count in (52, 53, 51, 54, 50)]
    plain = (each for each in weeks if not any(_shapes(then, each) for then, _ in pairs))
    return next(plain, weeks[0]), NO_HOLIDAY


def _shapes(holiday: int, day: int) -> bool:
    return -_AFTER <= holiday - day <= _BEFORE
