"""Sales history as receipts.

A receipt's id is made of its time and basket, never of its place in a file. So the same days,
exported again in a longer or overlapping folder, give the same ids and count once.
"""

from datetime import timedelta

import polars as pl

from shelfcast.models.offline.history.ids import with_event_ids
from shelfcast.schemas.fields import MAX_RECEIPT_LINES
from shelfcast.schemas.history import LOCAL_TIME, STORE_ITEM, History

DAY_END = pl.col("date").cast(LOCAL_TIME) + timedelta(hours=23, minutes=59)
_RECEIPT = ["store_id", "occurred_at", "source", "basket_id", "wall", "repeated_hour"]


def sale_lines(history: History) -> pl.DataFrame:
    """Every line to send, with its wall-clock `occurred_at` and, where known, `ts_utc`."""
    lines = history.lines.rename({"ts": "occurred_at"}).with_columns(source=pl.lit("line"))
    if lines["day_total"].any():
        whole_day = pl.col("day_total").fill_null(False)
        lines = lines.with_columns(date=pl.col("occurred_at").dt.date()).with_columns(
            pl.when(~whole_day).then(pl.col("^(basket_id|ts_utc)$")),
            occurred_at=pl.when(whole_day).then(DAY_END).otherwise("occurred_at"),
            source=pl.when(whole_day).then(pl.lit("day")).otherwise("source"),
        )
    totals = history.sales_without_lines().filter(pl.col("units") != 0)
    totals = totals.select(*STORE_ITEM, occurred_at=DAY_END, quantity="units", source=pl.lit("day"))
    columns = ["occurred_at", *STORE_ITEM, "quantity", "source", "basket_id", "amount", "ts_utc"]
    sold = pl.concat(
        [lines.select(pl.selectors.by_name(columns, require_all=False)), totals], how="diagonal"
    )
    return pl.concat([sold, _zero_lines(history, sold)], how="diagonal")


def _zero_lines(history: History, sold: pl.DataFrame) -> pl.DataFrame:
    """Lines of nothing, which say that an item is listed or that a store reported.

    They have receipts of their own: which ones a day needs depends on where the folder starts.
    """
    sales, sold = history.sales, sold.select(*STORE_ITEM, date=pl.col("occurred_at").dt.date())
    first_sold = sold.group_by(STORE_ITEM).agg(first_sold=pl.col("date").min())
    listed = (
        sales.group_by(STORE_ITEM)
        .agg(pl.col("date").min())
        .join(first_sold, on=STORE_ITEM, how="left")
        .filter(pl.col("first_sold").is_null() | (pl.col("date") < pl.col("first_sold")))
    )
    quiet = history.store_days.filter(pl.col("lines") + pl.col("rows_sold") == 0).join(
        sales, on=[*STORE_ITEM, "date"], how="semi"
    )
    both = pl.concat([each.select(*STORE_ITEM, "date") for each in (listed, quiet)]).unique()
    return both.select(*STORE_ITEM, occurred_at=DAY_END, quantity=0.0, source=pl.lit("zero"))


def receipts(lines: pl.DataFrame) -> pl.DataFrame:
    """Sale events from the lines of whole instants.

    Beside `occurred_at`, a line has its `wall` clock, and `repeated_hour` if that is the second
    time the clock showed it.
    """
    # Sorted, so that a long receipt is cut at the same lines whatever the order of the file.
    lines = lines.sort(
        "occurred_at", "store_id", "source", "basket_id", "item_id", "quantity", "amount"
    )

    def by_receipt(part: pl.Expr) -> pl.DataFrame:
        return (
            lines.with_columns(part=part)
            .group_by(*_RECEIPT, "part", maintain_order=True)
            .agg(lines=pl.struct("item_id", "quantity", "amount"))
        )

    grouped = by_receipt(pl.lit(0))
    if (grouped["lines"].list.len() > MAX_RECEIPT_LINES).any():
        grouped = by_receipt(pl.int_range(pl.len()).over(_RECEIPT) // MAX_RECEIPT_LINES)
    # On the wall clock, so that ids do not change when a later export adds the stores' zones.
    clock = pl.col("wall").dt.to_string("%Y%m%dT%H%M%S%.f")
    second_time = pl.when(pl.col("repeated_hour")).then(pl.lit("b")).otherwise(pl.lit(""))
    named = with_event_ids(grouped, "source", clock + second_time, "part", "basket_id")
    day_total = pl.when(pl.col("source") != "line").then(True)
    return named.select("event_id", "occurred_at", "store_id", "lines", day_total=day_total)
