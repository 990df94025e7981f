"""Which drafts to score next, and which of them are worth publishing.

This follows the scoring schedule, so unlike the rest of a shard it is no function of the log.
Nothing that `apply` does reads it.
"""

import numpy as np
import polars as pl

from shelfcast.models.arrays import Array
from shelfcast.models.state.columns import Column, Columns

FRESH, STALE, TOUCHED = range(3)
# A forecast that moves by less than this share, with the same order, waits for the daily refresh.
MATERIAL_CHANGE = 0.05


class Drafts(Columns):
    need = Column(np.uint8, fill=TOUCHED)
    # What was last published.
    day = Column(np.int32, fill=-1)
    delivery_day = Column(np.int32, fill=-1)
    cases = Column(np.int32, fill=-1)
    demand_p80 = Column(np.float32)
    hold = Column(bool)
    reason_count = Column(np.uint8)

    def restored(self) -> None:
        self._resume_at = 0

    def touch(self, rows: Array | slice) -> None:
        """An event was about these rows: they go first, and are always published."""
        self.need[rows] = TOUCHED

    def mark_stale(self, rows: Array | slice) -> None:
        self.need[rows] = np.maximum(self.need[rows], STALE)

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
        self.need[rows] = FRESH
        return wanted
