"""Dates and times as people spell them. A file that could be read two ways is refused."""

import polars as pl

from shelfcast.models.offline.history.layout import LAYOUT_FILE
from shelfcast.models.offline.history.numbers import NO_VALUE
from shelfcast.models.offline.history.sheet import Sheet
from shelfcast.schemas.fields import FIRST_DAY, LAST_DAY
from shelfcast.schemas.history import LOCAL_TIME

_PARTS = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?<day>.+?)"
    r"(?:(?:T|,? +)(?<hour>[0-9]{1,2}):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-5][0-9](?:[.,][0-9]{1,9})?))?\s*(?<half>[ap]m)?"
    r"\s*(?<zone>Z|UTC|GMT|(?<sign>[+-])(?<hours>[01][0-9]):?(?<minutes>[0-5][0-9])?)?)?$"
)
_CERTAIN = ("%Y-%m-%d", "%d-%B-%Y", "%B-%d-%Y", "%Y-%B-%d", "%d-%B-%y")
_BY_ORDER = {
    "dmy": ("%d-%m-%Y", "%d-%m-%y"),
    "mdy": ("%m-%d-%Y", "%m-%d-%y"),
    "ymd": ("%y-%m-%d",),
}
_NOT_A_DATE = f"is not a date from {FIRST_DAY.year} to {LAST_DAY.year - 1}, such as 2024-03-28"


def parse_times(sheet: Sheet, columns: list[str], order: str | None) -> dict[str, pl.DataFrame]:
    """Per column, the `clock` as written and its `offset` from UTC, null where it has none."""
    parts = {
        name: _split(sheet.cells[name])
        for name in columns
        if not isinstance(sheet.cells[name].dtype, pl.Date | pl.Datetime)
    }
    days = _read_days(sheet, parts, order) if parts else None
    parsed = {}
    for name in columns:
        cells = sheet.cells[name]
        if name in parts and days is not None:
            times = parts[name].join(days, on="day", how="left").select("text", *_clock())
            text = _as_text(cells).to_frame("text")
            found = text.join(times, on="text", how="left", maintain_order="left")
            given = found["text"].is_not_null()
        else:
            found, given = _typed_times(cells), cells.is_not_null()
        in_range = found.select(pl.col("clock").is_between(FIRST_DAY, LAST_DAY, "left"))["clock"]
        sheet.refuse(name, given & ~in_range.fill_null(False), _NOT_A_DATE)
        parsed[name] = found.select("clock", "offset")
    return parsed


def _typed_times(cells: pl.Series) -> pl.DataFrame:
    column = pl.first()
    offset = pl.lit(None, pl.Duration("ms"))
    if isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone:
        offset = column.dt.base_utc_offset() + column.dt.dst_offset()
        column = column.dt.replace_time_zone(None)
    return cells.to_frame().select(clock=column.cast(LOCAL_TIME), offset=offset)


def _as_text(cells: pl.Series) -> pl.Series:
    text = cells.cast(pl.String)
    return text.set(
        text.is_in([*NO_VALUE, *map(str.upper, NO_VALUE), "NaT"]).fill_null(False), None
    )


def _split(cells: pl.Series) -> pl.DataFrame:
    text = _as_text(cells).drop_nulls().unique(maintain_order=True).to_frame("text")
    return text.with_columns(parts=pl.col("text").str.extract_groups(_PARTS)).unnest("parts")


def _clock() -> list[pl.Expr]:
    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64).fill_null(0)

    half, hour = pl.col("half").str.to_lowercase(), number("hour")
    hour = (
        pl.when(half.is_null() & (hour < 24))
        .then(hour)
        .when(half.is_not_null() & (hour <= 12))
        .then(hour % 12 + 12 * (half == "pm"))
    )
    seconds = hour * 3600 + number("minute") * 60 + number("second")
    # Cut, not rounded, so that the last instant of a day stays in it.
    since_midnight = (seconds * 1000 + 1e-4).cast(pl.Int64).cast(pl.Duration("ms"))
    east = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    offset = (east * (number("hours") * 60 + number("minutes")) * 60_000).cast(pl.Int64)
    return [
        (pl.col("date").cast(LOCAL_TIME) + since_midnight).alias("clock"),
        pl.when(pl.col("zone").is_not_null()).then(offset.cast(pl.Duration("ms"))).alias("offset"),
    ]


def _reading(order: str) -> pl.Expr:
    text = (
        pl.col("day")
        .str.replace(r"^([0-9]{4})([0-9]{2})([0-9]{2})$", "$1-$2-$3")
        .str.replace(r"([0-9])(st|nd|rd|th)\b", "$1")
        .str.replace(r"(?i)\bsept\b", "sep")
        .str.replace_all(r"[-./, ]+", "-")
    )
    tries = [text.str.to_date(form, strict=False) for form in (*_CERTAIN, *_BY_ORDER[order])]
    return pl.coalesce(pl.when(each.is_between(FIRST_DAY, LAST_DAY)).then(each) for each in tries)


def _read_days(sheet: Sheet, parts: dict[str, pl.DataFrame], order: str | None) -> pl.DataFrame:
    """Each distinct `day` with its `date`, in the one order that reads most of the file."""
    days = pl.concat(each.select("day") for each in parts.values()).drop_nulls().unique()
    dotted = days["day"].str.contains(r"^[0-9]{1,2}\.[0-9]{1,2}\.").all()
    orders = [order] if order else ["dmy"] if dotted else list(_BY_ORDER)
    readings = [days.with_columns(date=_reading(each)) for each in orders]
    fewest = min(each["date"].null_count() for each in readings)
    best, *rivals = [each for each in readings if each["date"].null_count() == fewest]
    for rival in rivals:
        doubtful = best.filter(best["date"] != rival["date"])
        for name, each in parts.items():
            texts = each.join(doubtful, on="day", how="semi")["text"]
            sheet.refuse(
                name,
                _as_text(sheet.cells[name]).is_in(texts.implode()),
                "can be read in more than one order of day, month and year. Name the order in "
                f'{LAYOUT_FILE}: [format] date_order = "dmy" (or "mdy", "ymd")',
            )
    return best
