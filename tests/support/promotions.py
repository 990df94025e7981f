"""A small weekly or daily chain whose promotions have a known effect."""

from datetime import date, timedelta

import numpy as np
import polars as pl

from shelfcast.schemas.history import History

FIRST = date(2022, 1, 3)
AD_LIFT = 2.0


def mean_units(base, depth, on_ad):
    return base * np.exp(3 * depth) * np.where(on_ad, AD_LIFT, 1)


def promoted_chain(stores=4, items=8, weeks=70, weekly=True):
    """Item `i` sells 14 x (i + 1) a week at 2.00; a quarter of its weeks are promoted."""
    rng = np.random.default_rng(0)
    store, item, week = np.indices((stores, items, weeks)).reshape(3, -1)
    promo = rng.random(len(week)) < 0.25
    depth = promo * rng.choice([0.1, 0.2, 0.4], len(week))
    on_ad = promo & (rng.random(len(week)) < 0.5)
    sales = pl.DataFrame(
        {
            "date": np.datetime64(FIRST) + 7 * week,
            "store_id": store.astype(str),
            "item_id": np.char.zfill(item.astype(str), 2),
            "units": mean_units(14 * (item + 1), depth, on_ad),
            "price": 2 * (1 - depth),
            "regular_price": 2.0,
            "promo": promo,
            "on_ad": on_ad,
        }
    )
    if not weekly:
        days = pl.date_ranges("date", pl.col("date") + timedelta(6))
        sales = sales.with_columns(days, pl.col("units") / 7).explode("date")
    sales = sales.with_columns(units=rng.poisson(sales["units"].to_numpy()))
    catalog = sales.select("item_id").unique().with_columns(category=pl.lit("dairy"), case_size=6)
    return History(sales=sales, items=catalog, weekly=weekly)
