"""Shadow mode: at each cutoff, the order that Shelfcast would have placed instead of another's."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl
import pyarrow as pa

from shelfcast.models.core.arrays import Array, expand_ranges
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.forecasting.forecast import Forecast
from shelfcast.models.core.ordering.replenishment import Replenishment
from shelfcast.models.core.shard.outbox import rounded


@contextmanager
def hiding_placed(world: World, orders: Replenishment, rows: Array) -> Iterator[None]:
    """Hides what is placed for the delivery that freezes now, and for later ones. Otherwise ours
    would only top up the old system's order. Orders that arrive earlier still count."""
    book = orders.inventory.orders
    entries, owners = book.of_rows(rows)
    if len(entries):
        due = orders.timetable.upcoming(rows, including_now=True)[0]
        delivery = world.today_of(rows) + due.first
        entries = entries[book.day_of(entries) >= delivery[owners]]
    placed, book.stated[entries] = book.stated[entries], 0
    try:
        yield
    finally:
        book.stated[entries] = placed


def shadow_orders(
    world: World, rows: Array, forecast: Forecast, finals: pl.DataFrame
) -> pl.DataFrame:
    today = world.today_of(rows)
    lengths = finals["next_delivery_date"].to_physical().to_numpy() - today
    days, owners = expand_ranges(np.zeros(len(rows), np.int64), lengths)
    # Past the forecast's last day, its last week repeats.
    days = np.where(days < HORIZON_DAYS, days, HORIZON_DAYS - 7 + (days - HORIZON_DAYS) % 7)
    expected = rounded(forecast.daily[owners, days]).to_arrow()
    return finals.with_columns(
        *pl.DataFrame(world.ids(rows)),
        ordered_on=today,
        need=(
            pl.sum_horizontal("cover_demand", "safety_stock", "presentation")
            - pl.col("usable_stock")
        ).round(3),
        stock="on_hand",
        stock_doubt=None,
        sold_today=world.ledger.net_on(rows, today, today) / 1000,
        expected=pl.Series(pa.LargeListArray.from_arrays(np.append(0, lengths.cumsum()), expected)),
        shelf_life_days=rounded(world.catalog_field("shelf_life_days", rows)),
    )
