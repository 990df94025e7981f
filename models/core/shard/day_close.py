"""What happens at a store's midnight: the day is reported and aged, and the next is prepared."""

from dataclasses import replace

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.world import Today, World
from shelfcast.models.core.shard.closed_days import report_day
from shelfcast.models.core.shard.outbox import Outbox
from shelfcast.models.core.shard.scoring import in_chunks
from shelfcast.models.core.shard.state import State
from shelfcast.models.core.state.part import ClosingRows, ClosingStores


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
            report_day(world, scoring, outbox, rows, as_sold, reported, wasted)
        marked_down = np.bincount(world.prices.markdowns(rows)[0], minlength=len(rows)) > 0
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
