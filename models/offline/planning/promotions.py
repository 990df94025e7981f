"""The buyer's list of promotions, and the quantities that go back to the buyer and the supplier."""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import polars as pl

from shelfcast.models.offline.history.layout import LAYOUT_FILE, read_layout
from shelfcast.models.offline.history.sheet import Sheet
from shelfcast.models.offline.history.table import read_table
from shelfcast.models.offline.planning.context import item_field, overlapping
from shelfcast.models.offline.planning.planner import Plan
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import PROMOTIONS, STORE_ITEM, History

MAX_PROMOTIONS = 1_000_000
MAX_DAYS = 366
_EVERY_STORE = ["*", "all", "all stores", "alle", "tous", "todas", "tutti"]
# A store with no sales in this time before the history's end has closed.
_TRADING = timedelta(weeks=8)


def read_promotions(path: Path, folder: Path, history: History) -> tuple[pl.DataFrame, list[str]]:
    """The list, read by the history `folder`'s layout, and the columns that the file had."""
    rows, sheet = read_table(path, "promotions", PROMOTIONS, read_layout(folder), history.stores)
    others = [name for name in rows.columns if name not in PROMOTIONS.schema]
    if "store_id" not in sheet.headings and others:
        raise ShelfcastError(
            f"{path} has no column 'store_id'. If it is one of {', '.join(others)}, name it under "
            f"[promotions] in {LAYOUT_FILE}. If all rows are for every store, write store_id = "
            '{ value = "" } there.'
        )
    rows, sheet = _for_each_store(rows, sheet, history)
    days = (rows["end"] - rows["start"]).dt.total_days()
    sheet.refuse("end", days == 0, "is the row's start. The end is the day after the last day")
    sheet.refuse("end", days > MAX_DAYS, f"is more than {MAX_DAYS} days after the row's start")
    sheet.refuse(
        "start",
        rows["start"] > history.last_day + timedelta(2 * MAX_DAYS),
        f"is more than two years after the history ends on {history.last_day}",
    )
    earlier_end = pl.col("end").cum_max().shift().over(STORE_ITEM, order_by="start")
    sheet.refuse(
        "start",
        rows.select(pl.col("start") < earlier_end).to_series(),
        "lies within another promotion of this store and item, so its sales would be ordered "
        "twice. Merge or shorten the rows",
    )
    return rows, list(dict.fromkeys([*sheet.headings, "store_id"]))


def _for_each_store(
    rows: pl.DataFrame, sheet: Sheet, history: History
) -> tuple[pl.DataFrame, Sheet]:
    """A row for every store becomes one for each, on the days for which it has none of its own."""
    recent = history.store_days.filter(pl.col("date") > history.last_day - _TRADING)
    new = history.stores.join(history.store_days, on="store_id", how="anti")
    stores = pl.concat([recent["store_id"], new["store_id"]]).unique().sort().to_frame()
    store = pl.col("store_id")
    is_word = store.str.to_lowercase().is_in(_EVERY_STORE) & ~store.is_in(
        stores["store_id"].implode()
    )
    columns, rows = rows.columns, rows.with_row_index("(place)")
    own, shared = rows.filter(store.is_not_null(), ~is_word), rows.filter(store.is_null() | is_word)
    if not 0 < (count := own.height + shared.height * stores.height) <= MAX_PROMOTIONS:
        raise ShelfcastError(
            f"{sheet.path} has {count:,} rows, counting each store. "
            f"A plan takes 1 to {MAX_PROMOTIONS:,}."
        )
    shared = shared.drop("store_id").join(stores, how="cross").select(rows.columns)
    rows = pl.concat([own, _around(shared, own)]).sort("(place)", "store_id", "start")
    places = rows["(place)"]
    return rows.select(columns), replace(sheet, cells=sheet.cells[places], rows=sheet.rows[places])


def _around(rows: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """The rows, cut to the days on which their store-item has none of the `others`."""
    key = ["(place)", "store_id"]
    met = overlapping(rows, others).sort("start_right")
    gaps = met.group_by(key).agg(
        start=pl.col("start").head(1).append(pl.col("end_right").cum_max()),
        end=pl.col("start_right").append(pl.col("end").head(1)),
    )
    gaps = gaps.explode("start", "end")
    pieces = rows.drop("start", "end").join(gaps.filter(pl.col("start") < pl.col("end")), on=key)
    return pl.concat([rows.join(met, on=key, how="anti"), pieces.select(rows.columns)])


def planned_rows(promotions: pl.DataFrame, plan: Plan) -> pl.DataFrame:
    return promotions.with_columns(plan.quantities.select("p50", "p80", "cases", "basis"))


def supplier_totals(promotions: pl.DataFrame, plan: Plan, history: History) -> pl.DataFrame:
    """A row per item. `units` is what its cases hold."""
    rows = promotions.select(*STORE_ITEM, "start", "end").hstack(plan.quantities)
    return (
        rows.with_columns(item_field(rows, history.items, "name"))
        .group_by("item_id")
        .agg(
            pl.col("name").first(),
            pl.col("start").min(),
            pl.col("end").max(),
            pl.col("store_id").n_unique().alias("stores"),
            pl.col("p50", "p80").sum().round(2),
            pl.col("cases").sum(),
            units=(pl.col("cases") * pl.col("case_size")).sum().round(3),
        )
        .sort("item_id")
    )
