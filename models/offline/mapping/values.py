"""Applies a rule to whole columns, whether they come from a file or from messages."""

from base64 import b64decode
from datetime import datetime, timedelta
from typing import Protocol

import polars as pl

from shelfcast.models.offline.mapping.rules import Rule, parse_formatted
from shelfcast.models.offline.mapping.sql import Sql
from shelfcast.schemas.fields import MAX_TEXT_LENGTH
from shelfcast.schemas.history import LOCAL_TIME

_MILLISECONDS = {
    "days": 86_400_000,
    "seconds": 1_000,
    "milliseconds": 1,
    "microseconds": 1e-3,
    "nanoseconds": 1e-6,
}
_EARLIEST, _LATEST = datetime(1, 1, 1), datetime(9999, 12, 31, 23, 59, 59)
_EPOCH = datetime(1970, 1, 1)
_OFFSET = pl.Duration("ms")


class Source(Protocol):
    """Rows to read. `key` is the field that is being made."""

    @property
    def height(self) -> int: ...

    def column(self, name: str) -> pl.Series:
        """With no padding, and null for what is empty."""

    def numbers(self, key: str, cells: pl.Series) -> pl.Series: ...

    def refuse(self, key: str, cells: pl.Series, bad: pl.Series, why: str) -> None:
        """A file stops at its first fault. Of messages, only the bad ones are lost."""


def evaluate(rule: Rule, source: Source, key: str, dtype: pl.DataType) -> pl.Series:
    """Numbers and times are typed where the rule had to read them, and are otherwise as given."""
    values = _taken(rule, source, key, dtype)
    if rule.decimals is not None:
        values = _from_base64(rule.decimals, source, key, as_text(values))
    if rule.pad:
        values = as_text(values).str.pad_start(rule.pad, "0")
    if rule.marks:
        values = _marked(rule.marks, source, key, as_text(values))
    if rule.map or rule.default is not None:
        values = _mapped(rule, source, key, values, dtype)
    if rule.scale is not None:
        return (source.numbers(key, values) * rule.scale).round(9)
    if rule.format or rule.unit:
        times = _times(rule, source, key, values)
        return times.dt.to_string("%H:%M") if dtype == pl.String else times
    return values


def kept_by(where: Sql, source: Source, key: str) -> pl.Series:
    """A row that the filter cannot decide is refused: a mistyped name must not drop them all."""
    kept = _computed(where, source, key)
    if kept.has_nulls():
        empty = [name for name in where.inputs if source.column(name).has_nulls()]
        names = " or ".join(empty or where.inputs)
        why = f"leaves the filter undecided. If {names} may be empty, test it with IS NULL"
        source.refuse(key, kept, kept.is_null(), why)
    return kept.fill_null(False)


def placed(rule: Rule | None, times: pl.DataFrame) -> pl.DataFrame:
    """The steps `zone` and `inclusive`, on a `clock` and its `offset`, null where it is local."""
    clock, offset = pl.col("clock"), pl.col("offset")
    if rule and rule.zone and rule.zone != "local":
        utc = clock - offset
        wall = (
            utc.dt.replace_time_zone("UTC")
            .dt.convert_time_zone(rule.zone)
            .dt.replace_time_zone(None)
        )
        times = times.select(clock=pl.coalesce(wall, clock), offset=wall - utc)
    if rule and rule.inclusive:
        next_day = pl.when(clock == clock.dt.truncate("1d")).then(clock + timedelta(days=1))
        last = next_day.otherwise(clock.dt.truncate("1m") + timedelta(minutes=1))
        times = times.with_columns(last.clip(upper_bound=datetime(9999, 12, 31)).alias("clock"))
    if rule and rule.zone == "local":
        return times.with_columns(offset=pl.lit(None, _OFFSET))
    if rule and rule.zone:
        zoned = clock.dt.replace_time_zone(rule.zone, ambiguous="earliest", non_existent="null")
        # An hour that the clocks skipped takes the offset from before the change.
        before = (clock - timedelta(hours=3)).dt.replace_time_zone(
            rule.zone, ambiguous="earliest", non_existent="null"
        )
        own = (each.dt.base_utc_offset() + each.dt.dst_offset() for each in (zoned, before))
        return times.with_columns(pl.coalesce(offset, *own))
    return times


def clock_and_offset(times: pl.Series) -> pl.DataFrame:
    """Of a column of dates or times."""
    column = pl.first()
    offset = pl.lit(None, _OFFSET)
    if isinstance(times.dtype, pl.Datetime) and times.dtype.time_zone:
        offset = column.dt.base_utc_offset() + column.dt.dst_offset()
        column = column.dt.replace_time_zone(None)
    return times.to_frame().select(clock=column.cast(LOCAL_TIME), offset=offset)


def as_text(values: pl.Series) -> pl.Series:
    if values.dtype == pl.String:
        return values
    text = values.cast(pl.String)
    if isinstance(values.dtype, pl.Datetime):
        return text.str.replace(r" 00:00:00(\.0+)?$", "")
    return text.str.strip_suffix(".0") if values.dtype.is_float() else text


def _taken(rule: Rule, source: Source, key: str, dtype: pl.DataType) -> pl.Series:
    if rule.name:
        return source.column(rule.name)
    if rule.sql:
        return _computed(rule.sql, source, key)
    if rule.value is not None:
        return _stated(pl.repeat(rule.value, source.height, eager=True), source, key, dtype)
    # A part that is too long for any field stays so, but joining cannot multiply its size.
    parts = [
        as_text(evaluate(part, source, key, pl.String())).str.head(MAX_TEXT_LENGTH + 1)
        for part in rule.parts
    ]
    usual = " " if dtype.is_temporal() else "-"
    separator = usual if rule.separator is None else rule.separator
    return pl.select(pl.concat_str(parts, separator=separator)).to_series()


def _computed(sql: Sql, source: Source, key: str) -> pl.Series:
    def read(name: str) -> pl.Series:
        cells = source.column(name)
        return source.numbers(key, cells) if name in sql.numeric else as_text(cells)

    values = sql.evaluate(source.height, read)
    if values.dtype.is_float():  # A division by zero has no value.
        return values.set(~values.is_finite().fill_null(True), None)
    return values.replace("", None) if values.dtype == pl.String else values


def _stated(words: pl.Series, source: Source, key: str, dtype: pl.DataType) -> pl.Series:
    """Values from the rule itself, whose numbers are not spelled the retailer's way."""
    words = words.replace("", None)
    if not dtype.is_numeric():
        return words
    numbers = words.cast(pl.Float64, strict=False)
    source.refuse(key, words, numbers.is_null() & words.is_not_null(), "is not a number")
    return numbers


def _mapped(
    rule: Rule, source: Source, key: str, values: pl.Series, dtype: pl.DataType
) -> pl.Series:
    text = as_text(values)
    listed = rule.map or {"": str(rule.default)}
    words = text.fill_null("").replace_strict(
        listed, default=rule.default if rule.map else None, return_dtype=pl.String
    )
    replaced = words.is_not_null()
    if dtype.is_numeric():
        text = source.numbers(key, values.set(replaced, None))
    return _stated(words, source, key, dtype).zip_with(replaced, text)


def _marked(names: list[str], source: Source, key: str, marks: pl.Series) -> pl.Series:
    """`1010100` as the first, third and fifth of the names."""
    fits = marks.str.contains(f"^[01xXyYnN._-]{{{len(names)}}}$")
    source.refuse(key, marks, ~fits, f"is not {len(names)} marks, such as 1 and 0")
    chosen = [
        pl.when(marks.str.slice(place, 1).is_in(list("1xXyY"))).then(pl.lit(name))
        for place, name in enumerate(names)
    ]
    joined = pl.concat_str(chosen, separator=",", ignore_nulls=True)
    return pl.select(joined).to_series().replace("", None)


def _from_base64(decimals: int | str, source: Source, key: str, text: pl.Series) -> pl.Series:
    """Kafka Connect's decimal: the bytes of a whole number, big end first."""

    def whole(encoded: str) -> float | None:
        try:
            data = b64decode(encoded, altchars=b"-_", validate=True)
        except ValueError:
            return None
        return float(int.from_bytes(data, signed=True)) if 0 < len(data) <= 16 else None

    distinct = text.drop_nulls().unique()
    wholes = pl.Series([whole(each) for each in distinct], dtype=pl.Float64)
    values = text.replace_strict(distinct, wholes, default=None, return_dtype=pl.Float64)
    places = source.numbers(key, source.column(decimals)) if isinstance(decimals, str) else decimals
    values = values / 10.0**places
    source.refuse(key, text, values.is_null() & text.is_not_null(), "is not a decimal in base64")
    return values.round(9)


def _times(rule: Rule, source: Source, key: str, values: pl.Series) -> pl.Series:
    if values.dtype.is_temporal() and values.dtype != pl.Time:
        return values
    if rule.format:
        times = parse_formatted(as_text(values), rule.format)
        # `%Y` would take the year 25 as written.
        bad = times.dt.year().is_between(2, 999).fill_null(True)
        why = f"does not fit the format {rule.format}"
    else:
        milliseconds = (source.numbers(key, values) * _MILLISECONDS[str(rule.unit)]).round(1)
        low, high = ((each - _EPOCH).total_seconds() * 1000 for each in (_EARLIEST, _LATEST))
        bad = ~milliseconds.is_between(low, high).fill_null(False)
        times = milliseconds.set(bad, None).cast(pl.Int64).cast(LOCAL_TIME)
        if rule.unit != "days":
            times = times.dt.replace_time_zone("UTC")
        why = f"is not a time in {rule.unit} since 1970"
    source.refuse(key, values, bad & values.is_not_null(), why)
    return times
