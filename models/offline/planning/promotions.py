"""The buyer's list of promotions, and the quantities that go back to the buyer and the supplier."""

from datetime import timedelta
from pathlib import Path

import polars as pl

from shelfcast.models.offline.history.layout import read_layout
from shelfcast.models.offline.history.table import read_table
from shelfcast.models.offline.planning.context import item_field
from shelfcast.models.offline.planning.planner import Plan
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import PROMOTIONS, STORE_ITEM, History

MAX_PROMOTIONS = 1_000_000
MAX_DAYS = 366


def read_promotions(path: Path, folder: Path, history: History) -> tuple[pl.DataFrame, list[str]]:
    """The list, read by the history `folder`'s layout, and the columns that the file had."""
    rows, sheet = read_table(path, "promotions", PROMOTIONS, read_layout(folder), history.stores)
    if not 0 < rows.height <= MAX_PROMOTIONS:
        raise ShelfcastError(
            f"{path} has {rows.height:,} rows. A plan takes 1 to {MAX_PROMOTIONS:,}."
        )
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
    return rows, list(sheet.headings)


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
