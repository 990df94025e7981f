"""Dates and times as people spell them. A file that could be read two ways is refused."""

from datetime import datetime

import polars as pl

from shelfcast.models.offline.history.layout import LAYOUT_FILE
from shelfcast.models.offline.history.sheet import AmbiguousError, Habits, Sheet
from shelfcast.models.offline.mapping.fields import NO_VALUE
from shelfcast.models.offline.mapping.values import as_text, clock_and_offset
from shelfcast.schemas.fields import FIRST_DAY, LAST_DAY
from shelfcast.schemas.history import LOCAL_TIME

_PARTS = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?<day>.+?)"
    r"(?:(?:T|,? +)(?<hour>[0-9]{1,2}):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-5][0-9](?:[.,][0-9]{1,9})?))?\s*(?<half>[ap]m)?"
    r"\s*(?<zone>Z|UTC|GMT|(?<sign>[+-])(?<hours>[01][0-9]):?(?<minutes>[0-5][0-9])?)?)?$"
)
# A date and a time from columns of their own, respelled as one.
_JOINED = {
    # Databases give a date a midnight, and a time their own first day.
    r"(?i)[T ](?:00?:00(?::00(?:\.0+)?)?|12:00:00 AM)( [0-9])": "$1",
    r" (?:1899-12-3[01]|1900-01-01|1970-01-01|30[./]12[./]1899|12/30/1899)[T ]": " ",
    r"^([0-9]{5}) 0([.,][0-9]+)$": "$1$2",
    r"^([0-9./-]{8,10})[T ]([0-9]{2})([0-9]{2})([0-9]{2})$": "$1 $2:$3:$4",
    r"^([0-9./-]{8,10})[T ]([0-9]{2})([0-9]{2})$": "$1 $2:$3",
}
_CERTAIN = ("%Y-%m-%d", "%d-%B-%Y", "%B-%d-%Y", "%Y-%B-%d", "%d-%B-%y")
_BY_ORDER = {
    "dmy": ("%d-%m-%Y", "%d-%m-%y"),
    "mdy": ("%m-%d-%Y", "%m-%d-%y"),
    "ymd": ("%y-%m-%d",),
}
_NOT_A_DATE = f"is not a date from {FIRST_DAY.year} to {LAST_DAY.year - 1}, such as 2024-03-28"
_SERIAL = r"^[0-9]{5}([.,][0-9]+)?$"
_SERIAL_EPOCH = datetime(1899, 12, 30)
# How databases write "no date" and "no end".
_NO_DATE = r"^[0./-]{8,10}$|^9999-?12-?31|^(31[./-]12|12/31)[./-]9999"


def parse_times(sheet: Sheet, columns: list[str], habits: Habits) -> dict[str, pl.DataFrame]:
    """Per column, the `clock` as written and its `offset` from UTC, null where it has none."""
    typed = {name: _typed(sheet.cells[name]) for name in columns}
    parts = {name: _split(sheet.cells[name]) for name in columns if typed[name] is None}
    days = _read_days(sheet, parts, habits) if parts else pl.DataFrame()
    parsed = {}
    for name, cells in typed.items():
        if cells is None:
            times = parts[name].join(days, on="day", how="left").select("text", *_clock())
            text = as_text(sheet.cells[name]).to_frame("text")
            found = text.join(times, on="text", how="left", maintain_order="left")
            given = found["text"].is_in(times["text"].implode()).fill_null(False)
        else:
            found = clock_and_offset(cells)
            given = found["clock"].dt.year().ne_missing(9999) & cells.is_not_null()
        in_range = found.select(pl.col("clock").is_between(FIRST_DAY, LAST_DAY, "left"))["clock"]
        sheet.refuse(name, given & ~in_range.fill_null(False), _NOT_A_DATE)
        parsed[name] = found.select(pl.when(given).then("clock").alias("clock"), "offset")
    return parsed


def _typed(cells: pl.Series) -> pl.Series | None:
    """A column that is typed already, or all in one plain ISO form, which is quick to read."""
    if isinstance(cells.dtype, pl.Date | pl.Datetime):
        return cells
    for form in ("%F", "%F %T%.f", "%FT%T%.f", "%F %R") if cells.dtype == pl.String else ():
        if cells.head(1).str.to_datetime(form, strict=False).count():
            times = cells.str.to_datetime(form, time_unit="ms", strict=False)
            if (times.dt.year() >= FIRST_DAY.year).sum() == cells.count():
                return times
    return None


def _split(cells: pl.Series) -> pl.DataFrame:
    texts = as_text(cells).drop_nulls().unique(maintain_order=True)
    absent = texts.str.to_lowercase().is_in([*NO_VALUE, "nat"]) | texts.str.contains(_NO_DATE)
    text = texts.filter(~absent).to_frame("text")
    usual = pl.col("text")
    for pattern, replacement in _JOINED.items():
        usual = usual.str.replace(pattern, replacement)
    return text.with_columns(parts=usual.str.extract_groups(_PARTS)).unnest("parts")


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
        (pl.col("date") + since_midnight).alias("clock"),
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
    forms = (*_CERTAIN, *_BY_ORDER[order])
    tries = [text.str.to_date(form, strict=False).cast(LOCAL_TIME) for form in forms]
    # A spreadsheet's own number for a date, with the time of day as its fraction.
    serial = pl.when(pl.col("day").str.contains(_SERIAL)).then(pl.col("day").str.replace(",", "."))
    seconds = (serial.cast(pl.Float64, strict=False) * 86_400).round().cast(pl.Int64)
    tries.append(pl.lit(_SERIAL_EPOCH, LOCAL_TIME) + (seconds * 1000).cast(pl.Duration("ms")))
    return pl.coalesce(pl.when(each.is_between(FIRST_DAY, LAST_DAY)).then(each) for each in tries)


def _read_days(sheet: Sheet, parts: dict[str, pl.DataFrame], habits: Habits) -> pl.DataFrame:
    """Each distinct `day` with its `date`, in the one order that reads most of the file."""
    days = pl.concat(each.select("day") for each in parts.values()).drop_nulls().unique()
    dotted = days["day"].str.contains(r"^[0-9]{1,2}\.[0-9]{1,2}\.").all() and days.height
    orders = [habits.date_order] if habits.date_order else ["dmy"] if dotted else list(_BY_ORDER)
    readings = {order: days.with_columns(date=_reading(order)) for order in orders}
    fewest = min(each["date"].null_count() for each in readings.values())
    order, *rivals = [
        name for name, each in readings.items() if each["date"].null_count() == fewest
    ]
    best = readings[order]
    if not rivals:
        habits.date_order = order
    for rival in rivals:
        doubtful = best.filter(best["date"] != readings[rival]["date"])
        for name, each in parts.items():
            texts = each.join(doubtful, on="day", how="semi")["text"]
            sheet.refuse(
                name,
                as_text(sheet.cells[name]).is_in(texts.implode()),
                "can be read in more than one order of day, month and year. Name the order in "
                f'{LAYOUT_FILE}: [format] date_order = "dmy" (or "mdy", "ymd")',
                AmbiguousError,
            )
    return best
