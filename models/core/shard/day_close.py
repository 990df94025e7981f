"""What happens at a store's midnight: the day is reported and aged, and the next is prepared."""

from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow as pa

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HISTORY_DAYS
from shelfcast.models.core.demand.world import Today, World
from shelfcast.models.core.shard.outbox import Outbox, rounded
from shelfcast.models.core.shard.scoring import Scoring, in_chunks
from shelfcast.models.core.shard.state import State
from shelfcast.models.core.state.part import ClosingRows, ClosingStores
from shelfcast.models.core.state.prices import ON_AD, PROMO_TYPES

# The expectation counts for this share of a day when estimating what an empty shelf lost.
_EXPECTATION_WEIGHT = 0.15


def close_day(state: State, stores: Array, waste: Array, outbox: Outbox) -> None:
    """`stores` have their clocks at midnight. `waste` is per row of those stores."""
    world, scoring = state.world, state.scoring
    outbox.total_sales()
    # Whether the store reported is judged on every read, since late sales can change it.
    verdict = world.traffic.judge(stores)
    whole = replace(verdict, observed_hour=np.full(len(stores), 24, np.float32))
    by_hour = (verdict.exposure[:, 0] == 1) & ~world.traffic.sent_totals(stores)
    for rows, wasted in zip(in_chunks(world.rows.of_stores(stores)), in_chunks(waste), strict=True):
        places = np.searchsorted(stores, world.rows.store[rows])
        uplift = world.uplifts.today(rows)
        uplifted = (uplift != 1).any()
        day, reported = world.today(rows, whole, places), verdict.exposure[places, 0]
        if outbox.enabled:
            as_sold = world.today(rows, whole, places, without_uplift=False) if uplifted else day
            outbox.add("closed_days", _report(world, rows, as_sold, reported, wasted, scoring))
        marked_down = np.isin(np.arange(len(rows)), world.prices.markdowns(rows)[0], kind="table")
        closing = ClosingRows(
            rows, world.today_of(rows), day.sold, day.exposure, by_hour[places], marked_down, uplift
        )
        for part in state.parts:
            part.learn_day(closing)
        for part in state.parts:
            part.age_rows(closing)
    for part in state.parts:
        part.age_stores(ClosingStores(stores, verdict.exposure, by_hour))
    world.stores.today[stores] += 1
    world.calendar.changed()


def open_day(world: World, stores: Array) -> None:
    """Fix each row's baseline and hourly shape for the day."""
    all_rows, verdict = world.rows.of_stores(stores), world.traffic.judge(stores)
    world.hours.fix_shapes(in_chunks(all_rows))
    for rows in in_chunks(all_rows):
        places = np.searchsorted(stores, world.rows.store[rows])
        nothing_yet = Today(*np.zeros((3, len(rows)), np.float32))
        sold, exposure = world.history(rows, verdict, places, nothing_yet)
        world.baseline.fix_levels(rows, sold, exposure, world.prices.were_promoted(rows))
    levels = world.baseline.usual_level(all_rows)
    world.neighbours.fix(all_rows, levels, world.rows, world.catalog, world.prices)


def end_shard_day(state: State) -> None:
    """What reads the whole shard, once its stores have turned."""
    world = state.world
    for part in state.parts:
        part.forget_old(int(world.stores.today.min()))
    world.baseline.fix_priors(len(world.stores))


def _report(
    world: World, rows: Array, day: Today, reported: Array, waste: Array, scoring: Scoring
) -> pl.DataFrame:
    stores, frozen = world.rows.store[rows], scoring.expectations.of_row
    today, level = world.stores.today[stores], world.baseline.usual_level(rows)
    offers = world.prices.plan(rows, 1)
    promoted = world.prices.were_promoted(rows)
    promoted[:, 0] = offers.offer[:, 0] & ON_AD - 1 > 0
    uplift = world.uplifts.today(rows)
    expected = np.where(np.isnan(frozen.expected[rows]), level, frozen.expected[rows]) * uplift
    rate = (day.sold + _EXPECTATION_WEIGHT * expected) / (day.exposure + _EXPECTATION_WEIGHT)
    shape = world.hours.shape(rows)
    empty = np.einsum("nh,nh->n", shape, 1 - world.shelves.visible(rows))
    regular = np.where(
        np.isnan(offers.regular[:, 0]), world.prices.reference(rows, offers), offers.regular[:, 0]
    )
    report = pl.DataFrame(
        world.ids(rows)
        | {
            "day": today,
            "units": world.ledger.net_on(rows, today, today) / 1000,
            "exposure": rounded(day.exposure * reported),
            "lost_units": rounded(rate * empty * (reported > 0)),
            "waste_units": rounded(waste),
            "baseline": rounded(level),
            **{name: rounded(frozen[name][rows] * uplift) for name in frozen.declared},
            "uplift": rounded(uplift),
            "price": rounded(offers.price[:, 0], 4),
            "regular_price": rounded(regular, 4),
            "unit_cost": rounded(world.catalog_field("unit_cost", rows), 4),
            "promo_type": PROMO_TYPES.gather(offers.offer[:, 0] % ON_AD),
            "promo_day": np.where(promoted.all(axis=1), HISTORY_DAYS, promoted.argmin(axis=1)),
            "on_ad": offers.offer[:, 0] >= ON_AD,
            "display_capacity": world.displays.capacity(rows, 1)[:, 0],
            "holiday": world.calendar.ahead("holiday")[stores, 0],
            "hourly_demand": _hourly_demand(world, rows),
            "model": scoring.model_name,
        }
    )
    return report.filter(world.ledger.first_day(rows) <= today)


def _hourly_demand(world: World, rows: Array) -> pl.Series:
    timed = ~world.traffic.sent_totals(world.rows.store[rows])[:, None]
    sold = world.ledger.by_hour(rows) * timed
    empty = (world.shelves.visible(rows) < 0.5) & (sold == 0)
    telling = (empty | (sold != 0)).any(axis=1)
    values = np.where(empty[telling], np.nan, sold[telling] / 1000).ravel()
    ends = np.concatenate([[0], np.cumsum(telling) * 24])
    return pl.Series(pa.LargeListArray.from_arrays(ends, pa.array(values, mask=np.isnan(values))))
