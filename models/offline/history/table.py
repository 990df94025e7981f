"""One file as a typed table. The first fault stops the reading and names its row and column."""

from pathlib import Path
from types import GenericAlias
from typing import Any

import polars as pl
from pydantic import TypeAdapter, ValidationError

from shelfcast.models.offline.history.dates import parse_times
from shelfcast.models.offline.history.layout import Layout
from shelfcast.models.offline.history.numbers import NO_VALUE, parse_numbers
from shelfcast.models.offline.history.sheet import Sheet, read_sheet
from shelfcast.models.offline.history.zones import utc_to_wall
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import LOCAL_TIME, Table

_IDS = ("store_id", "item_id", "basket_id", "like_item_id", "sells_as", "supplier_id")
_FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "1,0", "x"), True),
    **dict.fromkeys(("wahr", "ja", "vrai", "oui", "verdadero", "waar"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "0,0"), False),
    **dict.fromkeys(("falsch", "nein", "faux", "non", "falso", "onwaar"), False),
}
_LARGEST_EXACT_FLOAT: dict[pl.DataType, int] = {pl.Float32(): 2**24, pl.Float64(): 2**53}


def read_table(
    path: Path, name: str, table: Table, layout: Layout, stores: pl.DataFrame
) -> tuple[pl.DataFrame, Sheet]:
    """The table, and the sheet by which a caller can refuse its rows. `stores` gives the zones."""
    sheet = read_sheet(path, table, layout.columns(name), layout.format)
    types = {name: table.schema[name] for name in sheet.cells.columns if name in table.schema}
    for column, dtype in types.items():
        if not _can_hold(found := sheet.cells[column].dtype, column, dtype):
            raise ShelfcastError(
                f"{path}: column {sheet.headings[column]!r} is of type {found}. "
                f"Export it as text or as {dtype}."
            )
    numeric = [name for name, dtype in types.items() if dtype.is_numeric()]
    temporal = [name for name, dtype in types.items() if dtype.is_temporal()]
    columns = {
        name: _read_words(sheet, name, dtype)
        for name, dtype in types.items()
        if name not in (*numeric, *temporal)
    }
    columns |= parse_numbers(sheet, numeric, layout.format.decimal)
    for column, times in parse_times(sheet, temporal, layout.format.date_order).items():
        columns |= _place_times(sheet, column, types[column], times, columns, stores)
    for column, dtype in types.items():
        if column in table.required:
            sheet.refuse(column, columns[column].is_null(), "cannot stand here: a value is needed")
        if column not in temporal and dtype != pl.Boolean:
            _check_contract(sheet, column, columns[column], table)
    frame = table.conform(sheet.cells.with_columns(**columns))
    _check_rows(sheet, frame, table)
    return frame, sheet


def _can_hold(found: pl.DataType, column: str, wanted: pl.DataType) -> bool:
    if isinstance(found, pl.Date | pl.Datetime):
        return wanted.is_temporal()
    if found == pl.Time:
        return column == "order_cutoff"
    return found in (pl.String, wanted) or found.is_numeric()


def _read_words(sheet: Sheet, name: str, dtype: pl.DataType) -> pl.Series:
    cells = sheet.cells[name]
    if name in _IDS:
        return _read_ids(sheet, name)
    if cells.dtype == dtype == pl.Boolean:
        return cells
    if cells.dtype == pl.List(pl.String):
        cells = cells.list.join(",").replace("", None)
    text = cells.cast(pl.String)
    if name in ("name", "department", "category", "time_zone", "order_cutoff"):
        return text
    if name == "country":
        return text.str.to_uppercase()
    words = text.str.to_lowercase()
    words = words.set(words.is_in(NO_VALUE).fill_null(False), None)
    if name == "order_days":
        days = words.str.extract_all(r"[^\s,;|/\[\]\"']+")
        return days.list.eval(pl.element().str.replace(r"^([a-z]{3})[a-z]*day$", "$1"))
    if dtype == pl.Boolean:
        # A holiday may be given by its name.
        flags = words.replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)
        unread = words.is_not_null() & flags.is_null()
        if name == "holiday":
            return flags.set(unread, True)
        sheet.refuse(name, unread, "is not true or false, yes or no, 1 or 0")
        return flags
    return words.str.replace_all(r"[ -]+", "_").replace("multi_buy", "multibuy")


def _read_ids(sheet: Sheet, name: str) -> pl.Series:
    cells = sheet.cells[name]
    if cells.dtype.is_float():
        inexact = (cells != cells.round()) | (
            cells.abs() > _LARGEST_EXACT_FLOAT.get(cells.dtype, 0)
        )
        sheet.refuse(name, inexact, "is a floating-point number. Export ids as text")
        cells = cells.cast(pl.Int64)
    ids = cells.cast(pl.String)
    sheet.refuse(
        name,
        ids.str.contains(r"^[0-9][.,][0-9]+[eE]\+?[0-9]+$|^[0-9][eE]\+[0-9]+$"),
        "is an id that a spreadsheet has rounded. Export it again with ids as text",
    )
    sheet.refuse(name, ids.str.contains(r"\p{Cc}"), "holds a line break or a control character")
    # A tool that took a column of whole numbers for floats writes 42 as 42.0.
    if ids.str.contains(r"^[0-9]+\.0$").all():
        return ids.str.strip_suffix(".0")
    # Exports for Excel protect leading zeros as ="0042".
    return ids.str.replace(r'^="(.+)"$', "$1")


def _place_times(
    sheet: Sheet,
    name: str,
    dtype: pl.DataType,
    times: pl.DataFrame,
    columns: dict[str, pl.Series],
    stores: pl.DataFrame,
) -> dict[str, pl.Series]:
    clock = times["clock"]
    if dtype != LOCAL_TIME:
        why = "has a time of day. Give the store's date alone"
        sheet.refuse(name, clock != clock.dt.truncate("1d"), why)
        return {name: clock.dt.date()}
    if times["offset"].null_count() == times.height:
        return {name: clock}
    utc = (clock - times["offset"]).dt.replace_time_zone("UTC")
    local = utc_to_wall(utc, columns["store_id"], stores).fill_null(clock)
    return {name: local, "ts_utc": utc} if name == "ts" else {name: local}


def _check_contract(sheet: Sheet, name: str, values: pl.Series, table: Table) -> None:
    """By the event field's own validator, so that history cannot hold what a feed could not."""
    if table.schema[name] == pl.Float64:
        samples = [] if values.min() is None else [values.min(), values.max()]
    else:
        samples = values.drop_nulls().unique(maintain_order=True).to_list()
    values_type: Any = GenericAlias(list, table.field_type(name))
    try:
        TypeAdapter(values_type).validate_python(samples)
    except ValidationError as error:
        fault = error.errors(include_url=False)[0]
        bad = pl.Series([samples[int(fault["loc"][0])]], dtype=values.dtype)
        why = fault["msg"].removeprefix("Value error, ")
        sheet.refuse(name, values == bad, f"is refused: {why[0].lower()}{why[1:]}")


def _check_rows(sheet: Sheet, frame: pl.DataFrame, table: Table) -> None:
    if "end" in sheet.headings:
        sheet.refuse("end", frame["end"] < frame["start"], "lies before the row's start")
    if "kind" in table.schema:
        kind, undated = frame["kind"], frame["delivery_date"].is_null()
        sheet.refuse("kind", (kind == "order") & undated, "needs a delivery_date")
        negative = kind.is_in(["count", "order"]) & (frame["quantity"] < 0)
        sheet.refuse("quantity", negative, "cannot be negative in a count or an order")
    if not table.key:
        return
    keys = frame.select(pl.struct(table.key)).to_series()
    repeats = ~keys.is_first_distinct()
    if repeats.any():
        place = repeats.arg_true()[0]
        first = sheet.rows[(keys == keys.slice(place, 1)).arg_true()[0]]
        key = ", ".join(name for name in table.key if name in sheet.headings)
        why = f"repeats the {key} of row {first}. Keep one row, or merge the two"
        sheet.refuse(table.key[0], repeats, why)
