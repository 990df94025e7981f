"""What happens at a store's midnight: the day is reported and aged, and the next is prepared."""

from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow as pa

from shelfcast.models.core.arrays import Array, sum_by
from shelfcast.models.core.clock import HISTORY_DAYS, LATE_SALE_DAYS
from shelfcast.models.core.demand.world import Today, World
from shelfcast.models.core.shard.outbox import Outbox, rounded
from shelfcast.models.core.shard.scoring import Scoring, in_chunks
from shelfcast.models.core.state.prices import ON_AD, PROMO_TYPES

# The expectation counts for this share of a day when estimating what an empty shelf lost.
_EXPECTATION_WEIGHT = 0.15


def close_day(world: World, stores: Array, waste: Array, scoring: Scoring, outbox: Outbox) -> None:
    """`stores` have their clocks at midnight. `waste` is per row of those stores."""
    all_rows, trade, sales = world.rows.of_stores(stores), world.traffic.trade, world.ledger.sales
    outbox.total_sales()
    # Whether the store reported is judged on every read, since late sales can change it.
    verdict = world.traffic.judge(stores)
    whole = replace(verdict, observed_hour=np.full(len(stores), 24, np.float32))
    purchases = np.zeros((len(stores), 24), np.float32)
    for rows, wasted in zip(in_chunks(all_rows), in_chunks(waste), strict=True):
        places = np.searchsorted(stores, world.rows.store[rows])
        day, reported = world.today(rows, whole, places), verdict.exposure[places, 0]
        if outbox.enabled:
            outbox.add("closed_days", _report(world, rows, day, reported, wasted, scoring, outbox))
        timed = ~trade.whole_day[world.rows.store[rows], 0]
        by_hour = sales.demand_by_hour[rows] / np.float32(1000)
        is_whole = timed & (reported == 1) & (day.exposure > 0.95)
        lines = sales.lines_today[rows] * (sales.demand[rows, 0] > 0)
        world.baseline.learn(rows, by_hour, lines, is_whole)
        purchases += sum_by(places, world.baseline.purchases(rows, by_hour), len(stores))
        marked = np.unique(world.prices.markdowns(rows)[0])
        today = world.stores.clocks.today[world.rows.store[rows[marked]]]
        world.ledger.cut_demand(rows[marked], today, np.rint(day.sold[marked] * 1000))
        world.shelves.close_day(rows, day.exposure)
        for part in (world.ledger, world.prices, world.displays):
            part.close_day(rows)
    typical = (verdict.exposure[:, 0] == 1) & ~trade.whole_day[stores, 0]
    days, holiday = world.stores.clocks.today[stores], world.calendar.ahead("holiday")[stores, 0]
    world.baseline.hours.learn(stores[typical], days[typical], holiday[typical], purchases[typical])
    world.traffic.close_day(stores, verdict.exposure)
    world.evidence.close_day(stores, all_rows)
    world.stores.clocks.today[stores] += 1
    world.calendar.changed()

    oldest = int(world.stores.clocks.today.min())
    world.seen.forget_before(oldest - LATE_SALE_DAYS)
    world.ledger.forget_before(oldest - LATE_SALE_DAYS)
    world.calendar.forget_before(oldest - HISTORY_DAYS)
    world.prices.forget_before(oldest)
    world.displays.forget_before(oldest)


def open_day(world: World, stores: Array) -> None:
    """Fix each row's baseline and hourly shape for the day."""
    baseline, holiday = world.baseline, world.calendar.ahead("holiday")[:, 0]
    any_day, today_tilt = baseline.hours.shapes(world.stores.clocks.today, holiday)
    tilts, verdict = baseline.item_tilts(), world.traffic.judge(stores)
    for rows in in_chunks(world.rows.of_stores(stores)):
        own = world.rows.store[rows]
        baseline.fix_shapes(rows, any_day[own] * tilts[world.rows.item[rows]], today_tilt[own])
        nothing_yet = Today(*np.zeros((3, len(rows)), np.float32))
        sold, exposure = world.history(rows, verdict, np.searchsorted(stores, own), nothing_yet)
        promoted = world.prices.history.offer[rows] % ON_AD > 0
        baseline.usual.level[rows], baseline.usual.days[rows] = baseline.level(
            rows, sold, exposure, promoted
        )
    baseline.fix_priors(len(world.stores))
    rows = world.rows.of_stores(stores)
    world.neighbours.fix(rows, baseline.usual.level[rows], world.rows, world.catalog, world.prices)


def _report(
    world: World,
    rows: Array,
    day: Today,
    reported: Array,
    waste: Array,
    scoring: Scoring,
    outbox: Outbox,
) -> pl.DataFrame:
    stores, frozen = world.rows.store[rows], scoring.expectations
    today, level = world.stores.clocks.today[stores], world.baseline.usual.level[rows]
    offers = world.prices.plan(rows, 1)
    promoted = world.prices.history.offer[rows] % ON_AD > 0
    promoted[:, 0] = offers.offer[:, 0] % ON_AD > 0
    expected = np.where(np.isnan(frozen.expected[rows]), level, frozen.expected[rows])
    rate = (day.sold + _EXPECTATION_WEIGHT * expected) / (day.exposure + _EXPECTATION_WEIGHT)
    shape = world.baseline.usual.shape[rows].astype(np.float32)
    empty = np.einsum("nh,nh->n", shape, 1 - world.shelves.visible(rows))
    regular = np.where(
        np.isnan(offers.regular[:, 0]), world.prices.reference(rows, offers), offers.regular[:, 0]
    )
    report = pl.DataFrame(
        outbox.ids(rows)
        | {
            "day": today,
            "units": world.ledger.net_on(rows, today, today) / 1000,
            "exposure": rounded(day.exposure * reported),
            "lost_units": rounded(rate * empty * (reported > 0)),
            "waste_units": rounded(waste),
            "baseline": rounded(level),
            **{name: rounded(frozen[name][rows]) for name in frozen.declared},
            "price": rounded(offers.price[:, 0], 4),
            "regular_price": rounded(regular, 4),
            "unit_cost": rounded(
                world.catalog.field("unit_cost", stores, world.rows.item[rows]), 4
            ),
            "promo_type": PROMO_TYPES.gather(offers.offer[:, 0] % ON_AD),
            "promo_day": np.where(promoted.all(axis=1), HISTORY_DAYS, promoted.argmin(axis=1)),
            "on_ad": offers.offer[:, 0] >= ON_AD,
            "display_capacity": world.displays.capacity(rows, 1)[:, 0],
            "holiday": world.calendar.ahead("holiday")[stores, 0],
            "hourly_demand": _hourly_demand(world, rows),
            "model": scoring.model_name,
        }
    )
    return report.filter(world.ledger.sales.first_day[rows] <= today)


def _hourly_demand(world: World, rows: Array) -> pl.Series:
    timed = ~world.traffic.trade.whole_day[world.rows.store[rows], :1]
    sold = world.ledger.sales.demand_by_hour[rows] * timed
    empty = (world.shelves.visible(rows) < 0.5) & (sold == 0)
    telling = (empty | (sold != 0)).any(axis=1)
    values = np.where(empty[telling], np.nan, sold[telling] / 1000).ravel()
    ends = np.concatenate([[0], np.cumsum(telling) * 24])
    return pl.Series(pa.LargeListArray.from_arrays(ends, pa.array(values, mask=np.isnan(values))))
