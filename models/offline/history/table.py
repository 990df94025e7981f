"""One file as a typed table. The first fault stops the reading and names its row and column."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import polars as pl

from shelfcast.models.offline.history.columns import read_columns
from shelfcast.models.offline.history.layout import Layout, TableLayout
from shelfcast.models.offline.history.sheet import AmbiguousError, Habits, Sheet
from shelfcast.models.offline.history.source_file import SourceFile
from shelfcast.models.offline.mapping.articles import Articles, with_labels
from shelfcast.schemas.fields import MAX_MONEY, MAX_QUANTITY
from shelfcast.schemas.history import Table

# Beside the table's own columns, a piece has each row's number, and which rows were labels.
ROW, _LABEL = "(row)", "(label)"


def read_table(
    path: Path, name: str, table: Table, layout: Layout, stores: pl.DataFrame
) -> tuple[pl.DataFrame, Sheet]:
    """The table, and the sheet by which a caller can refuse its rows. `stores` gives the zones."""
    frames, sheets = zip(*read_pieces(path, table, layout.of(name), stores), strict=True)
    cells = pl.concat([sheet.cells for sheet in sheets], how="vertical_relaxed")
    sheet = Sheet(path, cells, pl.concat([each.rows for each in sheets]), sheets[0].headings)
    return joined(list(frames), table, sheet), sheet


def read_pieces(
    path: Path, table: Table, layout: TableLayout, stores: pl.DataFrame
) -> Iterator[tuple[pl.DataFrame, Sheet]]:
    """At least one piece. Those that hold all rows of their store-items then go to `joined`."""
    file, options = SourceFile(path, table, layout), layout.options
    habits = Habits(options.decimal, options.date_order, file.point_is_decimal, layout.composed_ids)

    def read(raw: Sheet) -> tuple[pl.DataFrame, Sheet]:
        frame, sheet = read_columns(raw, file, table, layout, habits, stores)
        if "item_id" in frame.columns:
            frame = _read_labels(frame, sheet, table, layout.articles)
        if "revenue" in frame.columns:
            frame = _priced(frame)
        frame = table.conform(frame.drop(table.price_sources, strict=False))
        _check_rows(sheet, frame, table)
        return frame.with_columns(sheet.rows.alias(ROW)), sheet

    def read_with_help(raw: Sheet) -> tuple[pl.DataFrame, Sheet]:
        """The 13th, which tells how to read 01/02/2024, may come a million rows later."""
        with suppress(AmbiguousError):
            return read(raw)
        for other in file.sheets():
            known = habits.decimal, habits.date_order
            with suppress(AmbiguousError):
                read(other)
            with suppress(AmbiguousError):
                if known != (habits.decimal, habits.date_order):
                    return read(raw)
        return read(raw)

    return map(read_with_help, file.sheets())


def joined(pieces: list[pl.DataFrame], table: Table, sheet: Sheet) -> pl.DataFrame:
    """The pieces as one table, with no two rows for a key. `sheet` names the file and columns."""
    frame = pl.concat(pieces, how="diagonal")
    if not table.key:
        return frame.drop(ROW, _LABEL, strict=False)
    own = frame.filter(pl.col(_LABEL).is_null()) if _LABEL in frame.columns else frame
    keys = own.select(pl.struct(table.key)).to_series()
    repeats = ~keys.is_first_distinct()
    if repeats.any():
        first = own[ROW][(keys == keys.slice(repeats.arg_true()[0], 1)).arg_true()[0]]
        key = ", ".join(name for name in table.key if name in sheet.headings)
        why = f"repeats the {key} of row {first}. Keep one row, or merge the two"
        replace(sheet, cells=own, rows=own[ROW]).refuse(table.key[0], repeats, why)
    if own.height < frame.height:  # An item's labels of one day add up.
        others = pl.exclude(*table.key, "units").drop_nulls().first()
        summed = frame.group_by(table.key, maintain_order=True).agg(pl.sum("units"), others)
        frame = summed.select(frame.columns)
    return frame.drop(ROW, _LABEL, strict=False)


def _read_labels(
    frame: pl.DataFrame, sheet: Sheet, table: Table, articles: Articles
) -> pl.DataFrame:
    """In the tables of sales, an in-store barcode becomes its item and its weight."""
    labels = articles.read_labels(frame["item_id"]) if table.price_sources else None
    if labels is None:
        return frame
    name = "units" if "units" in table.schema else "quantity"
    read = with_labels(labels, frame[name])
    unit_price = frame.get_column("unit_price", default=read["price"].clear(frame.height))
    sheet.refuse(
        "item_id",
        read["price"].is_not_null() & ~(unit_price > 0).fill_null(False),
        "holds a price, so its weight needs the column unit_price. "
        "To count such labels as packs, write X for P in their pattern",
    )
    weight = (read["quantity"] * read["price"] / unit_price).round(3).fill_null(read["quantity"])
    sheet.refuse(name, weight.abs() > MAX_QUANTITY, "is too much, with the label's weight")
    is_label = pl.when(read["item_id"] != frame["item_id"]).then(True)
    frame = frame.with_columns(read["item_id"], weight.alias(name), is_label.alias(_LABEL))
    if "price" not in frame.columns:
        return frame
    # A label's own price is not that of a kilogram.
    return frame.with_columns(price=pl.when(pl.col(_LABEL)).then(unit_price).otherwise("price"))


def _priced(frame: pl.DataFrame) -> pl.DataFrame:
    """A day's revenue gives its price, where none is stated. Returns may hide it."""
    price = pl.col("revenue") / pl.col("units")
    price = pl.when(price >= 0.1).then(price.round(2)).otherwise(price.round(6))
    known = (pl.col("units") > 0) & (pl.col("revenue") > 0) & (price <= MAX_MONEY)
    stated = ["price"] if "price" in frame.columns else []
    return frame.with_columns(price=pl.coalesce(*stated, pl.when(known).then(price)))


def _check_rows(sheet: Sheet, frame: pl.DataFrame, table: Table) -> None:
    """What no single column can say."""
    for first, last in (("start", "end"), ("listed_from", "listed_to"), ("min_cases", "max_cases")):
        if first in sheet.headings and last in sheet.headings:
            sheet.refuse(last, frame[last] < frame[first], f"lies before the row's {first}")
    if "schedule" in sheet.headings:
        days = frame["schedule"].list.eval(pl.element().struct.field("order_day").is_duplicated())
        sheet.refuse("schedule", days.list.any(), "names an order day twice")
    if "kind" in table.schema:
        kind, undated = frame["kind"], frame["delivery_date"].is_null()
        sheet.refuse("kind", (kind == "order") & undated, "needs a delivery_date")
        negative = kind.is_in(["count", "order"]) & (frame["quantity"] < 0)
        sheet.refuse("quantity", negative, "cannot be negative in a count or an order")
