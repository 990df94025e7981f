"""When an item of the catalog went off sale.

`items` says until when an item is unavailable or unlisted, but not since when. Stated from the
history's first day, that would keep all of the item's sales out of its forecast.
"""

from datetime import date

import polars as pl

from shelfcast.schemas.history import History

PAUSE_ENDS = ("unavailable_until", "listed_from")
_KEYS = ["item_id", "store_id", "field"]
# Stores run out one by one. A pause has begun once those with this share of the sales have.
_FIRST_STORES = 0.1


def last_sales(history: History) -> pl.DataFrame:
    """For each row of `items` and each of its `PAUSE_ENDS`, each store's sales before it."""
    ends = history.items.select("item_id", "store_id", pl.col(PAUSE_ENDS).cast(pl.Date))
    ends = ends.unpivot(index=_KEYS[:2], variable_name="field", value_name="end").drop_nulls("end")
    days = history.sales.lazy().select("item_id", "date", "units", seller="store_id")
    lines = history.lines.lazy().select(
        "item_id", date=pl.col("ts").dt.date(), units="quantity", seller="store_id"
    )
    sold = pl.concat([days, lines]).join(ends.lazy(), "item_id")
    is_own = (pl.col("seller") == pl.col("store_id")).fill_null(True)
    sold = sold.filter(is_own, pl.col("units") > 0, pl.col("date") < pl.col("end"))
    spans = {"first": pl.col("date").min(), "last": pl.col("date").max()}
    return sold.group_by(*_KEYS, "seller").agg(pl.col("units").sum(), **spans).collect()


def split_pauses(
    items: pl.DataFrame, found: list[pl.DataFrame], latest: date
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The catalog without the pauses that follow sales, and those with the `date` of their start,
    which is `latest` at most. `found` is `last_sales` of each part."""
    first, last, units = pl.col("first").min(), pl.col("last"), pl.col("units")
    ran_out = last.filter(units.cum_sum() >= _FIRST_STORES * units.sum()).first()
    # A slow seller's last sales lie far apart by chance, so half of its days count in any case.
    half_way = first + pl.duration(days=(last.max() - first).dt.total_days() // 2)
    start = pl.max_horizontal(ran_out, half_way) + pl.duration(days=1)
    by_last_sale, pauses = pl.concat(found).sort("last", "seller"), []
    starts = by_last_sale.group_by(_KEYS).agg(date=start.clip(upper_bound=latest))
    for name in PAUSE_ENDS:
        own = starts.filter(field=name)
        items = items.join(own, _KEYS[:2], "left", nulls_equal=True, maintain_order="left")
        pauses.append(items.drop_nulls("date").select(*_KEYS, "date", name))
        items = items.with_columns(pl.when(pl.col("date").is_null()).then(name).alias(name))
        items = items.drop("field", "date")
    return items, pl.concat(pauses, how="diagonal")
