"""When an item of the catalog went off sale.

`items` says until when an item is unavailable or unlisted, but not since when. Stated from the
history's first day, that would keep all of the item's sales out of its forecast.
"""

from datetime import date

import polars as pl

from shelfcast.schemas.history import History

PAUSE_ENDS = ("unavailable_until", "listed_from")
_KEYS = ["item_id", "store_id", "field"]


def last_sales(history: History) -> pl.DataFrame:
    """For each row of `items` and each of its `PAUSE_ENDS`, the last day with a sale before it."""
    ends = history.items.select("item_id", "store_id", pl.col(PAUSE_ENDS).cast(pl.Date))
    ends = ends.unpivot(index=_KEYS[:2], variable_name="field", value_name="end").drop_nulls("end")
    days = history.sales.lazy().select("item_id", "date", "units", seller="store_id")
    lines = history.lines.lazy().select(
        "item_id", date=pl.col("ts").dt.date(), units="quantity", seller="store_id"
    )
    sold = pl.concat([days, lines]).join(ends.lazy(), "item_id")
    is_own = (pl.col("seller") == pl.col("store_id")).fill_null(True)
    sold = sold.filter(is_own, pl.col("units") > 0, pl.col("date") < pl.col("end"))
    return sold.group_by(_KEYS).agg(pl.col("date").max()).collect()


def split_pauses(
    items: pl.DataFrame, found: list[pl.DataFrame], latest: date
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The catalog without the pauses that follow sales, and those with the `date` of their start:
    the day after the last sale, but by `latest`. `found` is `last_sales` of each part."""
    start = (pl.col("date").max() + pl.duration(days=1)).clip(upper_bound=latest)
    starts, pauses = pl.concat(found).group_by(_KEYS).agg(start), []
    for name in PAUSE_ENDS:
        own = starts.filter(field=name)
        items = items.join(own, _KEYS[:2], "left", nulls_equal=True, maintain_order="left")
        pauses.append(items.drop_nulls("date").select(*_KEYS, "date", name))
        items = items.with_columns(pl.when(pl.col("date").is_null()).then(name).alias(name))
        items = items.drop("field", "date")
    return items, pl.concat(pauses, how="diagonal")
