"""Days on which a store was expected to trade and did not report. Their demand is unknown."""

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.schemas.history import History

# In a store that sells this many items on a usual day, a day of nothing but zeros is no chance.
_MANY_ITEMS = 5


def open_bits(is_open: Array) -> Array:
    """[rows, days] as one number a row, with a bit for each day."""
    bits: Array = is_open @ (1 << np.arange(is_open.shape[1]))
    return bits


def without_silent_days(windows: pl.DataFrame, history: History) -> pl.DataFrame:
    """Null `actual` where a window has such a day, and drop its column `open_bits`."""
    keys, day = ["store_id", "as_of", "open_bits"], pl.col("as_of").dt.date()
    lines = history.lines.select(
        "store_id", "item_id", date=pl.col("ts").dt.date(), units="quantity"
    )
    selling = pl.col("item_id").filter(pl.col("units") != 0).n_unique()
    reported = (
        pl.concat([history.sales.select(lines.columns), lines], how="vertical_relaxed")
        .group_by("store_id", "date")
        .agg(selling=selling)
        .filter(
            (pl.col("selling") > 0) | (pl.col("selling").median().over("store_id") < _MANY_ITEMS)
        )
    )
    silent = (
        windows.select(keys)
        .unique()
        .join(
            pl.DataFrame({"ahead": range(int(windows.select(pl.max("days")).item()))}), how="cross"
        )
        .filter(pl.col("open_bits") // pl.lit(2).pow("ahead").cast(pl.Int64) % 2 == 1)
        .with_columns(date=day + pl.duration(days="ahead"))
        .join(reported, on=["store_id", "date"], how="anti")
        .select(*keys, silent=True)
        .unique()
    )
    marked = windows.join(silent, on=keys, how="left", maintain_order="left")
    return marked.with_columns(actual=pl.when(pl.col("silent").is_null()).then("actual")).drop(
        "silent", "open_bits"
    )
