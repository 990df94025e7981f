"""Shadow mode: at each cutoff, the order that Shelfcast would have placed instead of another's."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow as pa

from shelfcast.models.core.arrays import Array, expand_ranges
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.forecasting.forecast import Forecast
from shelfcast.models.core.ordering.outlook import outlook
from shelfcast.models.core.ordering.replenishment import Replenishment
from shelfcast.models.core.ordering.rule import order_quantity
from shelfcast.models.core.ordering.scenarios import Demand
from shelfcast.models.core.ordering.terms import terms_of
from shelfcast.models.core.shard.outbox import rounded
from shelfcast.schemas.shadow import OTHER_STOCKS


@contextmanager
def _hiding_placed(world: World, orders: Replenishment, rows: Array) -> Iterator[None]:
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


def rehearse(
    world: World, orders: Replenishment, rows: Array, forecast: Forecast, wall: int | None
) -> pl.DataFrame:
    """Lets the cutoff of freezing rows pass with nothing placed. Returns their would-be finals,
    with the further columns of `shadow_orders`."""
    with _hiding_placed(world, orders, rows):
        finals = orders.finalize(rows, forecast, wall)
        step = finals.select(pl.max_horizontal("units", "cover_demand", "case_size")).to_series()
        needs = _needs(world, orders, rows, forecast, step.to_numpy())
    orders.close(rows, finals)

    today = world.today_of(rows)
    lengths = finals["next_delivery_date"].to_physical().to_numpy() - today
    days, owners = expand_ranges(np.zeros(len(rows), np.int64), lengths)
    # Past the forecast's last day, its last week repeats.
    days = np.where(days < HORIZON_DAYS, days, HORIZON_DAYS - 7 + (days - HORIZON_DAYS) % 7)
    return finals.with_columns(
        *pl.DataFrame(world.ids(rows)),
        ordered_on=today,
        sold_today=world.ledger.net_on(rows, today, today) / 1000,
        expected=_lists(forecast.daily[owners, days], lengths),
        stock_step=step,
        needs=_lists(needs.T.ravel(), np.full(len(rows), len(needs))),
        freshest_share=rounded(orders.inventory.rates.of(rows).freshest),
        shelf_life_days=rounded(world.catalog_field("shelf_life_days", rows)),
    )


def _needs(
    world: World, orders: Replenishment, rows: Array, forecast: Forecast, step: Array
) -> Array:
    """[other stock, row]: the units that the rule would want with each of OTHER_STOCKS. An order's
    consequences depend on how later orders answer to the stock that it leaves."""
    fields = world.catalog.fields(world.rows.store[rows], world.rows.item[rows])
    due = orders.timetable.upcoming(rows, including_now=True)[0]
    terms, days = terms_of(world, rows, fields, due), max(int(due.second.max()), HORIZON_DAYS)
    supply = outlook(world, orders.inventory, rows, forecast, terms, days).supply
    demand, needs = Demand(forecast.quantiles, forecast.daily, days), []
    lasting = np.arange(len(supply.in_date))[:, None] < terms.shelf_life - 1
    for kept, added in OTHER_STOCKS:
        fresh = (added * step).astype(np.float32)
        other = replace(
            supply,
            on_hand=supply.on_hand * kept + fresh,
            doubt=supply.doubt * kept,
            arriving=supply.arriving * kept,
            in_date=supply.in_date * kept + fresh * lasting,
        )
        wanted = order_quantity(demand, other, terms)
        needs.append(wanted.cover_demand + wanted.safety_stock + wanted.presentation)
        needs[-1] -= wanted.usable_stock
    return np.array(needs)


def _lists(values: Array, lengths: Array) -> pl.Series:
    ends = np.append(0, lengths.cumsum())
    return pl.Series(pa.LargeListArray.from_arrays(ends, rounded(values).to_arrow()))
