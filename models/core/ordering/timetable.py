"""The ordering schedule on the stores' own clocks and calendars."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY, FOREVER, weekday
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.ordering.schedule import (
    SEARCH_DAYS,
    Deliveries,
    freeze_time,
    next_deliveries,
)
from shelfcast.models.core.ordering.terms import cutoffs, whole
from shelfcast.models.core.state.calendar import AHEAD_DAYS
from shelfcast.models.core.state.columns import Column, Columns, Per
from shelfcast.models.core.state.part import Part

# A cutoff just after midnight freezes on the evening before, so the next may be two days ahead.
_DAYS_TO_NEXT_FREEZE = 3
_NO_DAY = np.iinfo(np.int32).max


class _Finals(Columns):
    """The first and last delivery days with a final order, and the day that the last one froze.

    A store's clock can be set back before its first sale. The days issued until then are kept
    apart as `ahead`, so that the days before them are still ordered for.
    """

    frozen_on = Column("frozen_on", np.int32)
    first_day = Column("first_day", np.int32, fill=_NO_DAY)
    delivery_day = Column("delivery_day", np.int32, fill=-1)
    ahead_first = Column("ahead_first", np.int32, fill=_NO_DAY)
    ahead_last = Column("ahead_last", np.int32, fill=-1)

    def seen_from(self, rows: Array, today: Array) -> tuple[Array, Array, Array]:
        """The last delivery day issued so far, and the first and last of those `ahead`."""
        set_back, last = self.frozen_on[rows] > today, self.delivery_day[rows]
        return (
            np.where(set_back, -1, last),
            np.minimum(self.ahead_first[rows], np.where(set_back, self.first_day[rows], _NO_DAY)),
            np.maximum(self.ahead_last[rows], np.where(set_back, last, -1)),
        )

    def issue(self, rows: Array, today: Array, delivery_days: Array) -> None:
        last, self.ahead_first[rows], self.ahead_last[rows] = self.seen_from(rows, today)
        self.first_day[rows] = np.where(last < 0, delivery_days, self.first_day[rows])
        self.frozen_on[rows], self.delivery_day[rows] = today, delivery_days


class Timetable(Part):
    def __init__(self, world: World) -> None:
        self._world = world
        self.finals = _Finals("finals", Per.STORE_ITEM)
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
        day = self._world.stores.today[stores].astype(np.int64) + days_ahead
        return self._world.stores.to_utc(stores, day * DAY + cutoff)

    def next_freeze(self, stores: Array, after: Array) -> Array:
        """Per store, the first freeze of any of its items after `after`."""
        clock = self._world.stores
        owners, cutoff = np.divmod(self._cutoffs()[1], DAY)
        since = np.zeros(len(clock), np.int64)
        since[stores] = after
        asked = np.isin(owners, stores)
        owners, cutoff = owners[asked], cutoff[asked]
        first_day = clock.to_local(owners, since[owners]) // DAY - clock.today[owners]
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
        today = self._world.today_of(rows)
        _, ahead_first, ahead_last = self.finals.seen_from(rows, today)
        new = (today + due.first < ahead_first) | (today + due.first > ahead_last)
        chosen = new & due.possible & (freeze_time(order_by) == at)
        return rows[chosen], due.first[chosen]

    def _undeliverable(self) -> Array:
        """[store, day from today]"""
        world = self._world
        shut: Array = ~world.traffic.open_days(np.arange(len(world.stores)), AHEAD_DAYS)
        return shut | world.calendar.ahead("no_delivery")

    def has_draft(self, rows: Array, days: Array) -> Array:
        """Whether an order for each delivery day is yet to be frozen."""
        world, stores = self._world, self._world.rows.store[rows]
        ahead = days - world.stores.today[stores]
        order_day = weekday(days - whole(world, "lead_time_days", rows))
        planned = whole(world, "order_days", rows) >> order_day & 1 == 1
        shut = self._undeliverable()[stores, np.clip(ahead, 0, AHEAD_DAYS - 1)]
        found: Array = planned & ~(shut & (ahead < AHEAD_DAYS))
        found &= ahead >= self.upcoming(rows)[0].first
        return found

    def upcoming(self, rows: Array, including_now: bool = False) -> tuple[Deliveries, Array]:
        """The next order that is not yet frozen, and its cutoff."""
        world, stores = self._world, self._world.rows.store[rows]
        clocks, cutoff = world.stores.clocks, self._cutoffs()[0][rows]
        today, lead = clocks.today[stores].astype(np.int64), whole(world, "lead_time_days", rows)
        freezes = freeze_time(self._instants(stores, np.arange(2)[:, None], cutoff))
        frozen = (freezes <= clocks.as_of[stores] - including_now).sum(axis=0)
        # A delivery has one final order, even if its cutoff or lead time changes afterwards.
        last, ahead_first, ahead_last = self.finals.seen_from(rows, today)
        earliest = np.maximum(frozen + lead, last + 1 - today)
        issued = (ahead_first <= today + earliest) & (today + earliest <= ahead_last)
        earliest = np.where(issued, ahead_last + 1 - today, earliest)

        spans = sliding_window_view(self._undeliverable(), SEARCH_DAYS, axis=1)
        undeliverable = spans[stores, np.minimum(earliest, spans.shape[1] - 1)]
        due = next_deliveries(
            today, earliest, lead, whole(world, "order_days", rows), undeliverable
        )
        return due, self._instants(stores, due.order_day, cutoff)
