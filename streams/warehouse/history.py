"""The days that the service has closed, read back as history to train on."""

import logging
import math
from datetime import date, timedelta

import polars as pl

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.fields import FIRST_DAY, LAST_DAY
from shelfcast.schemas.history import LOCAL_TIME, STORE_ITEM, History
from shelfcast.streams.warehouse.client import Warehouse

logger = logging.getLogger(__name__)

MAX_ROWS = 3_000_000
_STORE_DAY = ["store_id", "date"]
_CHOSEN = "day >= {start:Date} AND day < {until:Date} AND sipHash64(item_id) % {every:UInt32} = 0"
_DAYS = f"""
SELECT c.day AS date, store_id, item_id, c.units AS units_at_midnight,
       coalesce(s.amended, c.units) AS units, exposure, price, regular_price, promo_type, on_ad,
       display_capacity, holiday
FROM (SELECT * FROM closed_days WHERE {_CHOSEN}) AS c
LEFT JOIN (
    SELECT store_id, item_id, day, toNullable(units) AS amended FROM daily_sales WHERE {_CHOSEN}
) AS s USING (store_id, item_id, day)
"""
_HOURS = f"""
SELECT day AS date, store_id, item_id, toUInt8(place - 1) AS hour, quantity
FROM (SELECT * FROM closed_days WHERE {_CHOSEN})
ARRAY JOIN hourly_demand AS quantity, arrayEnumerate(hourly_demand) AS place
WHERE quantity IS NULL OR quantity != 0
"""


def read_history(
    warehouse: Warehouse,
    start: date | None = None,
    until: date | None = None,
    max_rows: int = MAX_ROWS,
) -> History:
    """Closed days from `start` and before `until`, with each hour's sales as one line.

    Days on which a store was closed or its feed was in doubt are left out. Past `max_rows`
    store-item-days it takes a share of the items, each in all its stores and on all its days.
    """
    chosen = {"start": start or FIRST_DAY, "until": until or LAST_DAY, "every": 1}
    count = int(warehouse.query(f"SELECT count() FROM closed_days WHERE {_CHOSEN}", "TSV", chosen))
    if count > max_rows:
        chosen["every"] = math.ceil(count / max_rows)
        logger.warning("Reading one item in %s of %s store-item-days", chosen["every"], count)
    days = warehouse.frame(_DAYS, chosen).filter(pl.col("exposure").max().over(_STORE_DAY) >= 0.95)
    if days.is_empty():
        raise ShelfcastError(
            f"ClickHouse at {warehouse.place} holds no closed day to learn from. "
            "Train on a history folder until the service has run for some weeks."
        )
    hours = warehouse.frame(_HOURS, chosen).with_columns(
        start=pl.col("date").cast(LOCAL_TIME) + pl.duration(hours="hour", time_unit="ms")
    )
    # The hours were reported at midnight. Where much arrived later, only the totals are right.
    late = (pl.col("units") - pl.col("units_at_midnight")).abs().sum()
    on_time = days.group_by(_STORE_DAY).agg(ok=late <= 0.02 * pl.col("units").sum()).filter("ok")
    hours = hours.join(on_time, on=_STORE_DAY, how="semi").sort(*STORE_ITEM, "start")
    return History(
        sales=days.drop("units_at_midnight", "exposure", "holiday")
        .with_columns(promo=pl.col("promo_type").is_not_null())
        .sort("date", *STORE_ITEM),
        lines=hours.drop_nulls("quantity").select(
            *STORE_ITEM, "quantity", ts=pl.col("start") + timedelta(minutes=30)
        ),
        stockouts=_runs(hours.filter(pl.col("quantity").is_null())),
        calendar=days.filter("holiday").select(*_STORE_DAY, "holiday").unique().sort(_STORE_DAY),
        stores=warehouse.frame("SELECT store_id, time_zone FROM store_health ORDER BY store_id"),
        items=warehouse.frame(
            "SELECT item_id, name, department, category FROM items ORDER BY item_id"
        ),
    )


def _runs(hours: pl.DataFrame) -> pl.DataFrame:
    """Sorted single hours, joined into periods."""
    hour = timedelta(hours=1)
    run = (pl.col("start").diff() != hour).fill_null(True).cum_sum().alias("run")
    return (
        hours.group_by(*STORE_ITEM, run, maintain_order=True)
        .agg(pl.col("start").min(), end=pl.col("start").max() + hour)
        .drop("run")
    )
