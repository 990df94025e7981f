"""Past counts, movements, orders and empty shelves as events."""

from datetime import datetime, timedelta

import polars as pl

from shelfcast.models.offline.history.ids import with_event_ids
from shelfcast.schemas.history import STORE_ITEM, History


def inventory_events(history: History, opening: datetime) -> pl.DataFrame:
    return pl.concat([_stockouts(history, opening), _records(history, opening)], how="diagonal")


def _stockouts(history: History, opening: datetime) -> pl.DataFrame:
    stockouts = (
        history.stockouts.filter(
            pl.col("start").dt.date() <= history.last_day,
            (pl.col("end") > opening).fill_null(True),
        )
        .group_by(*STORE_ITEM, "start", maintain_order=True)
        .agg(until=pl.when(~pl.col("end").has_nulls()).then(pl.col("end").max()))
        .with_columns(
            occurred_at=pl.col("start").clip(lower_bound=opening),
            kind=pl.lit("stockout"),
            quantity=0.0,
        )
    )
    return with_event_ids(stockouts, "kind", "start", "item_id")


def _records(history: History, opening: datetime) -> pl.DataFrame:
    """From the eve of the first sales: the stock of an earlier day has since sold unseen."""
    eve = opening - timedelta(days=1)
    still_open = (pl.col("delivery_date") >= opening.date()) & (pl.col("kind") == "order")
    still_empty = (pl.col("until") > opening) & (pl.col("kind") == "stockout")
    rows = history.inventory.filter((pl.col("ts") >= eve) | still_open | still_empty)
    # Rows of one instant are numbered by content, so that the order of the file does not matter.
    alike = [*STORE_ITEM, "kind", "ts"]
    rows = rows.sort(*alike, "delivery_date", "expires_on", "quantity").with_columns(
        occurred_at=pl.col("ts").clip(lower_bound=eve), number=pl.int_range(pl.len()).over(alike)
    )
    if "ts_utc" in rows.columns:
        rows = rows.with_columns(ts_utc=pl.when(pl.col("ts") >= eve).then("ts_utc"))
    return with_event_ids(rows, "ts", "kind", "number", "item_id")
