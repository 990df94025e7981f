"""Rows of messages as the typed fields of events, each within its contract."""

from datetime import date

import numpy as np
import polars as pl
import pyarrow as pa

from shelfcast.models.offline.mapping.articles import with_labels
from shelfcast.models.offline.mapping.feeds import Feed, Record
from shelfcast.models.offline.mapping.fields import check_bounds, is_id, read_words
from shelfcast.models.offline.mapping.rows import Rows
from shelfcast.models.offline.mapping.rules import Rule
from shelfcast.models.offline.mapping.values import (
    as_text,
    clock_and_offset,
    evaluate,
    kept_by,
    placed,
)
from shelfcast.schemas.columnar import INSTANT, columns_of
from shelfcast.schemas.history import LOCAL_TIME, field_type

_ISO_FORMS = ("%F %T%.f", "%FT%T%.f", "%F", "%FT%R", "%F %R")
_ZONED = r"^(?<clock>.+:[0-9.]+) ?(?:Z|(?<hours>[+-][01][0-9]):?(?<minutes>[0-5][0-9])?)$"
_NESTED = r'\{"|^\[.*\]$'
_NO_END = date(9999, 1, 1)


def read_events(
    feed: Feed, rows: Rows, defaults: dict[str, pl.Series] | None = None
) -> pl.DataFrame:
    """The fields of `field_schema`, with each event's `message` and its `place` in it.

    `defaults` holds, for each message, the value of a field that has no rule.
    """
    rows = _selected(feed, feed.event, rows)
    given = {name: values.gather(rows.messages) for name, values in (defaults or {}).items()}
    columns = _read_fields(feed.event, rows, given)
    if feed.line:
        columns["lines"] = _read_lines(feed, feed.line, rows)
    events = pl.DataFrame(columns).with_columns(message=rows.messages, place=rows.places)
    if feed.options.each:  # Entries often have no id but their message's.
        return events.with_columns(pl.format("{}-{}", "event_id", "place").alias("event_id"))
    return events


def _selected(feed: Feed, record: Record, rows: Rows) -> Rows:
    selection = record.selection
    if selection.each:
        path, key = str(selection.each.name), f"{record.prefix}each"
        if not selection.each.optional:
            rows.require(key, path)
        rows = rows.entries(key, path)
    if selection.where:
        rows = rows.only(kept_by(selection.where, rows, f"{record.prefix}where"))
    is_line, key = record is feed.line, f"{record.prefix}item_id"
    if not is_line and not (feed.articles.never_ordered and "item_id" in record.names):
        return rows
    ids = as_text(_cells(record, rows, "item_id"))
    kept = feed.articles.are_ordered(ids)
    if is_line and ids.has_nulls():
        # As in events: a coupon has no item, but a receipt with none has misnamed the field.
        named = ids.is_not_null()
        lacking = pl.Series(~np.isin(rows.owners, rows.owners[named.to_numpy()]))
        rows.refuse(key, ids, lacking, "is empty in every line")
        kept &= named
    return rows.only(kept)


def _cells(record: Record, rows: Rows, name: str) -> pl.Series:
    key, rule = record.prefix + name, record.rule(name)
    for path, may_lack in rule.inputs():
        if not may_lack:
            rows.require(key, path)
    cells = evaluate(rule, rows, key, columns_of(record.contract)[name])
    if rule.sql and not rule.optional and cells.has_nulls():
        # An expression may test for an absent path, but a sum that came to nothing needed it.
        for path in sorted(rule.sql.numeric):
            rows.only(cells.is_null()).require(key, path)
    return cells


def _read_lines(feed: Feed, record: Record, receipts: Rows) -> pl.Series:
    rows = _selected(feed, record, receipts.each_its_own())
    columns = _read_fields(record, rows, {})
    if (labels := feed.articles.read_labels(columns["item_id"])) is not None:
        item_id, quantity, price = with_labels(labels, columns["quantity"])
        columns |= {"item_id": item_id, "quantity": quantity}
        columns["label_price"] = price.fill_null(columns["label_price"])
        for name in ("quantity", "label_price"):
            values = columns[name]
            check_bounds(rows, f"lines.{name}", values, values, field_type(record.contract, name))
    lines = (
        pl.DataFrame(columns).to_struct().rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
    )
    ends = np.cumsum(np.bincount(rows.owners, minlength=receipts.height))
    return pl.Series(pa.LargeListArray.from_arrays(np.append(0, ends), lines))


def _read_fields(
    record: Record, rows: Rows, defaults: dict[str, pl.Series]
) -> dict[str, pl.Series]:
    columns, types = {}, columns_of(record.contract)
    for name in record.names:
        key, rule, dtype = record.prefix + name, record.rule(name), types[name]
        cells = _cells(record, rows, name)
        if name in defaults and name not in record.rules:
            cells = defaults[name]
        if name in record.required and cells.has_nulls():
            rows.refuse(key, cells, cells.is_null(), "is empty, and a value is needed")
        hint = field_type(record.contract, name)
        if dtype == INSTANT:
            times = _read_times(rows, key, cells, rule)
            shift = times["offset"].cast(pl.Int64).fill_null(0)
            columns[name] = times["clock"].cast(pl.Int64) - shift
            columns[f"{name}_local"] = times["offset"].is_null() & times["clock"].is_not_null()
        elif not cells.count():
            columns[name] = pl.Series(dtype=dtype).clear(rows.height)
        elif dtype == pl.Date:
            clock = _read_times(rows, key, cells, rule)["clock"]
            days = clock.dt.date()
            # Midnight in Berlin is the day before in UTC.
            why = "has a time of day. If it is midnight somewhere, name that zone"
            rows.refuse(key, cells, (clock != clock.dt.truncate("1d")) & (days < _NO_END), why)
            if name not in record.required:
                days = days.set((days >= _NO_END).fill_null(False), None)
            check_bounds(rows, key, cells, days, hint)
            columns[name] = days
        elif dtype.is_numeric():
            numbers = rows.numbers(key, cells)
            check_bounds(rows, key, cells, numbers, hint)
            columns[name] = numbers.cast(dtype, strict=False)
        else:
            if is_id(name) and cells.dtype == pl.String:
                why = "is an object or a list. Name the path of the id in it"
                rows.refuse(key, cells, cells.str.contains(_NESTED), why)
            columns[name] = read_words(rows, key, cells, dtype, hint)
    return columns


def _read_times(rows: Rows, key: str, cells: pl.Series, rule: Rule) -> pl.DataFrame:
    """ISO 8601 or epoch milliseconds, as in events, unless the rule has read them."""
    if not cells.count():
        cells = pl.Series(dtype=LOCAL_TIME).clear(len(cells))
    if cells.dtype.is_temporal():
        return placed(rule, clock_and_offset(cells))
    text = as_text(cells)
    times = clock_and_offset(_from_iso(text))
    if times["clock"].null_count() > text.null_count():
        clock, hours, minutes = text.str.extract_groups(_ZONED).struct.unnest()
        east = 1 - 2 * hours.str.starts_with("-").cast(pl.Int64)
        ahead = hours.cast(pl.Int64) * 60 + east * minutes.cast(pl.Int64).fill_null(0)
        # Fewer digits are seconds or days, which only a `unit` can tell apart.
        epoch = text.str.extract(r"^([0-9]{12,13})$").cast(pl.Int64).cast(LOCAL_TIME)
        zoned = _from_iso(clock).fill_null(epoch)
        times = times.select(
            pl.col("clock").fill_null(zoned),
            offset=pl.when(zoned.is_not_null()).then(
                (ahead.fill_null(0) * 60_000).cast(pl.Duration("ms"))
            ),
        )
    why = "is not a time such as 2025-03-28T14:00. Name its format or its unit"
    rows.refuse(key, cells, times["clock"].is_null() & text.is_not_null(), why)
    return placed(rule, times)


def _from_iso(text: pl.Series) -> pl.Series:
    # `%F` would also take 25-03-28, as the year 25.
    text = text.set(~text.str.contains("^[0-9]{4}-").fill_null(False), None)
    times = pl.Series(dtype=LOCAL_TIME).clear(len(text))
    for form in _ISO_FORMS:
        if times.null_count() > text.null_count():
            times = times.fill_null(text.str.to_datetime(form, time_unit="ms", strict=False))
    return times
