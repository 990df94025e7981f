"""The ordering schedule on the stores' own clocks and calendars."""

import numpy as np

from shelfcast.models.arrays import Array
from shelfcast.models.clock import DAY, FOREVER
from shelfcast.models.demand.world import World
from shelfcast.models.ordering.schedule import SEARCH_DAYS, Deliveries, freeze_time, next_deliveries
from shelfcast.models.ordering.terms import cutoffs, whole
from shelfcast.models.state.calendar import AHEAD_DAYS
from shelfcast.models.state.columns import Column, Columns, Part

# A cutoff just after midnight freezes on the evening before, so the next may be two days ahead.
_DAYS_TO_NEXT_FREEZE = 3


class _Finals(Columns):
    """Each store-item's last final order."""

    frozen_on = Column(np.int32)
    delivery_day = Column(np.int32, fill=-1)


class Timetable(Part):
    def __init__(self, world: World) -> None:
        self._world = world
        self.finals = _Finals()
        self._revision = -1

    def _cutoffs(self) -> tuple[Array, Array]:
        """Each row's cutoff, and the distinct values of store * DAY + cutoff."""
        world = self._world
        if self._revision != world.catalog.revision:
            self._revision = world.catalog.revision
            self._by_row, self._distinct = np.empty(0, np.int32), np.empty(0, np.int64)
        if len(new := np.arange(len(self._by_row), len(world.rows))):
            added = cutoffs(world, new)
            self._by_row = np.append(self._by_row, added.astype(np.int32))
            pairs = world.rows.store[new].astype(np.int64) * DAY + added
            self._distinct = np.union1d(self._distinct, pairs)
        return self._by_row, self._distinct

    def _instants(self, stores: Array, days_ahead: Array, cutoff: Array) -> Array:
        day = self._world.stores.clocks.today[stores].astype(np.int64) + days_ahead
        return self._world.stores.to_utc(stores, day * DAY + cutoff)

    def next_freeze(self, stores: Array, after: Array) -> Array:
        """Per store, the first freeze of any of its items after `after`."""
        clock = self._world.stores
        owners, cutoff = np.divmod(self._cutoffs()[1], DAY)
        since = np.zeros(len(clock), np.int64)
        since[stores] = after
        asked = np.isin(owners, stores)
        owners, cutoff = owners[asked], cutoff[asked]
        first_day = clock.to_local(owners, since[owners]) // DAY - clock.clocks.today[owners]
        ahead = first_day + np.arange(_DAYS_TO_NEXT_FREEZE)[:, None]
        freezes = freeze_time(self._instants(owners, ahead, cutoff))
        first = np.full(len(clock), FOREVER)
        np.minimum.at(
            first, owners, np.where(freezes > since[owners], freezes, FOREVER).min(axis=0)
        )
        return first[stores]

    def freezing(self, stores: Array, at: int) -> tuple[Array, Array]:
        """The rows whose order freezes at `at`, which is now, and the days until its delivery."""
        by_row, distinct = self._cutoffs()
        owners, cutoff = np.divmod(distinct, DAY)
        freezes = freeze_time(self._instants(owners, np.arange(2)[:, None], cutoff))
        hit = distinct[(freezes == at).any(axis=0) & np.isin(owners, stores)]
        rows = self._world.rows.of_stores(hit // DAY)
        rows = rows[
            np.isin(self._world.rows.store[rows].astype(np.int64) * DAY + by_row[rows], hit)
        ]
        due, order_by = self.upcoming(rows, including_now=True)
        chosen = due.possible & (freeze_time(order_by) == at)
        return rows[chosen], due.first[chosen]

    def mark_final(self, rows: Array, delivery_days: Array) -> None:
        self.finals.frozen_on[rows] = self._world.stores.clocks.today[self._world.rows.store[rows]]
        self.finals.delivery_day[rows] = delivery_days

    def upcoming(self, rows: Array, including_now: bool = False) -> tuple[Deliveries, Array]:
        """The next order that is not yet frozen, and its cutoff."""
        world, stores = self._world, self._world.rows.store[rows]
        clocks, cutoff = world.stores.clocks, self._cutoffs()[0][rows]
        today, lead = clocks.today[stores].astype(np.int64), whole(world, "lead_time_days", rows)
        freezes = freeze_time(self._instants(stores, np.arange(2)[:, None], cutoff))
        frozen = (freezes <= clocks.as_of[stores] - including_now).sum(axis=0)
        # A delivery has one final order, even if its cutoff or lead time changes afterwards.
        # Only a store whose clock was set back, before its first sale, has one from the future.
        last = np.where(self.finals.frozen_on[rows] <= today, self.finals.delivery_day[rows], -1)
        earliest = np.maximum(frozen + lead, last + 1 - today)

        shut = ~world.traffic.open_days(np.arange(len(clocks)), AHEAD_DAYS)
        shut |= world.calendar.ahead("no_delivery")
        spans = np.lib.stride_tricks.sliding_window_view(shut, SEARCH_DAYS, axis=1)
        undeliverable = spans[stores, np.minimum(earliest, spans.shape[1] - 1)]
        due = next_deliveries(
            today, earliest, lead, whole(world, "order_days", rows), undeliverable
        )
        return due, self._instants(stores, due.order_day, cutoff)
