"""Countries as people name them, as the codes by which their public holidays are known."""

from functools import cache

import polars as pl

from shelfcast.models.offline.history.layout import plain_name
from shelfcast.models.offline.history.sheet import Sheet


def read_countries(sheet: Sheet, names: pl.Series) -> pl.Series:
    codes = {name: _code(name) for name in names.drop_nulls().unique()}
    found = names.replace_strict(codes, default=None, return_dtype=pl.String)
    sheet.refuse(
        "country",
        found.is_null() & names.is_not_null(),
        "is no country or region whose holidays are known. Write a code such as FR or DE-BY, or "
        "leave it empty and list the holidays in the calendar table",
    )
    return found


def _code(name: str) -> str | None:
    import holidays  # A third of a second, which only chains that name a country need pay.

    if code := _codes_by_name().get(plain_name(name)):
        return code
    country, _, region = name.upper().partition("-")
    code = _codes_by_name().get(plain_name(country))
    known = code and region in holidays.country_holidays(code).subdivisions
    return f"{code}-{region}" if known else None


@cache
def _codes_by_name() -> dict[str, str]:
    from holidays.registry import COUNTRIES

    # Each has its English name, its two-letter code, and then other codes.
    return {plain_name(name): names[1] for names in COUNTRIES.values() for name in names}
