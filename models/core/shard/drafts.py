"""Which drafts to score next, and which of them are worth publishing.

This follows the scoring schedule, so unlike the rest of a shard it is no function of the log.
Nothing that `apply` does reads it.
"""

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.hours import share_before
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.state.codes import DraftNeed
from shelfcast.models.core.state.columns import Column, Columns

FRESH, STALE, TOUCHED = DraftNeed.FRESH.value, DraftNeed.STALE.value, DraftNeed.TOUCHED.value
# A forecast that moves by less than this share, with the same order, waits for the daily refresh.
MATERIAL_CHANGE = 0.05
# Time and the chain's sales make a row stale once they would move its next two days' demand by
# about this many purchases. Most of an assortment sells too slowly for that to happen hourly.
MATERIAL_PURCHASES = 0.25


def _rough_demand(world: World, rows: Array) -> Array:
    """Purchases until tomorrow ends, at a hundredth of a forecast's cost. NaN for a new item."""
    everyone, clocks = np.arange(len(world.stores)), world.stores.clocks
    elapsed = share_before(world.traffic.shape_today, world.stores.hour_of(everyone, clocks.as_of))
    daily = world.baseline.usual_level(rows) / world.baseline.line_size(rows)
    demand: Array = daily * world.evidence.pace_today(rows) * (2 - elapsed)[world.rows.store[rows]]
    return demand


class Drafts(Columns):
    need = Column("need", np.uint8, fill=TOUCHED)
    rough_demand = Column("rough_demand", np.float32)  # when last scored
    # What was last published.
    day = Column("day", np.int32, fill=-1)
    delivery_day = Column("delivery_day", np.int32, fill=-1)
    cases = Column("cases", np.int32, fill=-1)
    demand_p80 = Column("demand_p80", np.float32)
    hold = Column("hold", bool)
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
        moved = np.abs(_rough_demand(world, rows) - self.rough_demand[rows])
        self.mark_stale(rows[~(moved < MATERIAL_PURCHASES)])

    def scored(self, world: World, rows: Array) -> None:
        self.need[rows] = FRESH
        self.rough_demand[rows] = _rough_demand(world, rows)

    def next_rows(self, most_touched: int | None, most_stale: int | None) -> Array:
        """In turn around the table, so that under load no row waits for ever."""
        taken = []
        for need, most in ((TOUCHED, most_touched), (STALE, most_stale)):
            rows = np.flatnonzero(self.need == need) if most != 0 else np.empty(0, np.intp)
            if most is not None and len(rows) > most:
                rows = np.roll(rows, -np.searchsorted(rows, self._resume_at))[:most]
                self._resume_at = int(rows[-1]) + 1
            taken.append(rows)
        return np.sort(np.concatenate(taken))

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
        wanted: Array = self.need[rows] == TOUCHED
        wanted |= np.abs(demand - before) > MATERIAL_CHANGE * before + 0.01
        for name, values in new.items():
            wanted |= self[name][rows] != values
        for name, values in (new | {"demand_p80": demand}).items():
            self[name][rows[wanted]] = values[wanted]
        return wanted
