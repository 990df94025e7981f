"""Which drafts to score next, and which of them are worth publishing.

This follows the scoring schedule, so unlike the rest of a shard it is no function of the log.
Nothing that `apply` does reads it.
"""

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.evidence import SLOTS
from shelfcast.models.core.demand.hours import share_before
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.kernels import FloatCube, Floats, Int32s, Ints, OutFloats, kernel
from shelfcast.models.core.ordering.drafted import Drafted, LastDrafts
from shelfcast.models.core.state.codes import DraftNeed
from shelfcast.models.core.state.columns import Column

FRESH, STALE, TOUCHED = DraftNeed.FRESH.value, DraftNeed.STALE.value, DraftNeed.TOUCHED.value
# A forecast that moves by less than this share, with the same order, waits for the daily refresh.
MATERIAL_CHANGE = 0.05
# Time and the chain's sales make a row stale once they would move its next two days' demand by
# about this many purchases. Most of an assortment sells too slowly for that to happen hourly.
MATERIAL_PURCHASES = 0.25


def _rough_demand(world: World, rows: Array) -> Array:
    """Purchases until tomorrow ends, at a tiny part of a forecast's cost. NaN for a new item."""
    clock, usual, evidence = world.stores, world.baseline.usual, world.evidence
    hour = clock.hour_of(np.arange(len(clock)), clock.as_of)
    days_left = 2 - share_before(world.traffic.shape_today, hour)
    slots = np.where(
        evidence.slots.day[clock.today % SLOTS] == clock.today, clock.today % SLOTS, -1
    )
    demand = np.empty(len(rows), np.float32)
    of_rows = (world.rows.store, world.rows.item, usual.level, usual.units, usual.lines)
    _purchases(
        rows, *of_rows, days_left, slots, evidence.of_item.own, evidence.of_item.others, demand
    )
    return demand


@kernel
def _purchases(
    rows: Ints,
    stores: Int32s,
    items: Int32s,
    level: Floats,
    units: Floats,
    lines: Floats,
    days_left: Floats,
    slots: Ints,
    own: FloatCube,
    others: FloatCube,
    demand: OutFloats,
) -> None:
    """The usual purchases, at the pace at which the item is selling today in all stores."""
    for place in range(len(rows)):
        row = rows[place]
        item, slot, pace = items[row], slots[stores[row]], 1.0
        if slot >= 0:
            sold = own[item, slot, 0] + others[item, slot, 0]
            pace = (sold + 1) / (own[item, slot, 1] + others[item, slot, 1] + 1)
        daily = level[row] * lines[row] / units[row] if lines[row] > 1e-6 else np.nan
        demand[place] = daily * pace * days_left[stores[row]]


class Drafts(LastDrafts):
    need = Column("need", np.uint8, fill=TOUCHED)
    rough_demand = Column("rough_demand", np.float32)  # when last scored
    # What was last published.
    day = Column("day", np.int32, fill=-1)
    demand_p80 = Column("demand_p80", np.float32)
    reason_count = Column("reason_count", np.uint8)

    def restored(self) -> None:
        self._resume_at = 0

    def touch(self, rows: Array | slice) -> None:
        """An event was about these rows: they go first, and are always published."""
        self.need[rows] = TOUCHED

    def mark_stale(self, rows: Array | slice) -> None:
        self.need[rows] = np.maximum(self.need[rows], STALE)

    def mark_moved(self, world: World, rows: Array) -> None:
        """Mark those of `rows` stale that time or the chain may have moved materially."""
        if len(rows := rows[self.need[rows] == FRESH]):
            moved = np.abs(_rough_demand(world, rows) - self.rough_demand[rows])
            self.mark_stale(rows[~(moved < MATERIAL_PURCHASES)])

    def scored(self, world: World, rows: Array) -> None:
        if len(rows):
            self.need[rows], self.rough_demand[rows] = FRESH, _rough_demand(world, rows)

    def next_rows(
        self, drafted: Drafted, most_touched: int | None, most_stale: int | None
    ) -> Array:
        """In turn around the table, so that under load no row waits for ever."""
        taken = [np.empty(0, np.intp)]
        for need, most in ((TOUCHED, most_touched), (STALE, most_stale)):
            if most != 0 and len(waiting := np.flatnonzero(self.need == need)):
                start = np.searchsorted(waiting, self._resume_at)
                waiting = np.append(waiting[start:], waiting[:start])
                rows, count = drafted.widen(waiting, most, need == STALE)
                taken.append(rows)
                if count < len(waiting):
                    self._resume_at = int(waiting[count])
        rows = np.sort(np.concatenate(taken))
        distinct: Array = rows[np.diff(rows, prepend=-1) > 0]
        return distinct

    def publish(self, rows: Array, today: Array, orders: pl.DataFrame) -> Array:
        """Which of these new drafts go out. It remembers those."""
        new = {
            "day": today,
            "delivery_day": orders["delivery_date"].to_physical().to_numpy(),
            "cases": orders["cases"].to_numpy(),
            "hold": orders["hold"].to_numpy(),
            "reason_count": orders["reasons"].list.len().to_numpy(),
        }
        demand, before = orders["demand_p80"].to_numpy(), self.demand_p80[rows]
        # A fresh row was scored only for the sake of its supplier's order.
        moved = np.abs(demand - before) > MATERIAL_CHANGE * before + 0.01
        wanted: Array = (self.need[rows] == TOUCHED) | moved & (self.need[rows] == STALE)
        for name, values in new.items():
            wanted |= self[name][rows] != values
        for name, values in (new | {"demand_p80": demand}).items():
            self[name][rows[wanted]] = values[wanted]
        return wanted
