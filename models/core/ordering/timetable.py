"""The ordering schedule on the stores' own clocks and calendars."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY, FOREVER, HORIZON_DAYS, MINUTE
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.ordering.plans import Plans
from shelfcast.models.core.ordering.schedule import (
    DAY_MINUTES,
    NO_DELIVERY,
    SEARCH_DAYS,
    USUAL_GAP_DAYS,
    Deliveries,
    first_from,
    freeze_time,
)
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
    # The delivery that the open draft is for. It is ordered even if its cutoff moves into the past.
    owed = Column("owed", np.int32, fill=_NO_DAY)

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
        self.owed[rows] = _NO_DAY


class _Watched(Columns):
    # The catalog's count of schedule statements when `owed` was last set.
    schedules = Column("schedules", np.int64)


class _Freezes(Columns):
    """Per store: no order freezes between `after` and `first`, in this time zone."""

    after = Column("after", np.int64)
    first = Column("first", np.int64)
    zone = Column("zone", np.int32, fill=-1)


class Timetable(Part):
    def __init__(self, world: World) -> None:
        self._world = world
        self.finals = _Finals("finals", Per.STORE_ITEM)
        self.watched = _Watched("watched_schedules", size=1)
        self.restored()

    def restored(self) -> None:
        self._plans = Plans(self._world)
        self._freezes, self._times = _Freezes("freezes"), np.empty(0, np.int64)

    def _instants(self, stores: Array, minutes: Array) -> Array:
        midnight = self._world.stores.today[stores].astype(np.int64) * DAY
        return self._world.stores.to_utc(stores, midnight + minutes.astype(np.int64) * MINUTE)

    def next_freeze(self, stores: Array, after: Array) -> Array:
        """Per store, the first time after `after` at which any of its orders may freeze."""
        clock, known = self._world.stores, self._freezes
        known.grow(len(clock))
        if (times := self._plans.times_of_day()) is not self._times:
            self._times, known.zone[:] = times, -1
        zones, first = clock.clocks.zone[stores], known.first[stores]
        holds = (known.after[stores] <= after) & (after < first) & (known.zone[stores] == zones)
        if not holds.all():
            first[~holds] = self._find_freezes(stores[~holds], after[~holds])
            known.after[stores], known.first[stores], known.zone[stores] = after, first, zones
        return first

    def _find_freezes(self, stores: Array, after: Array) -> Array:
        clock, (owners, cutoff) = self._world.stores, np.divmod(self._times, DAY_MINUTES)
        since = np.zeros(len(clock), np.int64)
        since[stores] = after
        asked = np.isin(owners, stores)
        owners, cutoff = owners[asked], cutoff[asked]
        first_day = clock.to_local(owners, since[owners]) // DAY - clock.today[owners]
        ahead = first_day + np.arange(_DAYS_TO_NEXT_FREEZE)[:, None]
        freezes = freeze_time(self._instants(owners, ahead * DAY_MINUTES + cutoff))
        first = np.full(len(clock), FOREVER)
        np.minimum.at(
            first, owners, np.where(freezes > since[owners], freezes, FOREVER).min(axis=0)
        )
        return first[stores]

    def freezing(self, rows: Array) -> Array:
        """Those of the rows whose order freezes now, or is owed."""
        due, order_by = self.upcoming(rows, including_now=True)
        today = self._world.today_of(rows)
        _, ahead_first, ahead_last = self.finals.seen_from(rows, today)
        new = (today + due.first < ahead_first) | (today + due.first > ahead_last)
        frozen: Array = rows[
            new & due.possible & (freeze_time(order_by) <= self._world.as_of(rows))
        ]
        return frozen

    @property
    def has_changed(self) -> bool:
        """Whether a schedule was stated since `watch`, so that an order may be overdue."""
        return bool(self.watched.schedules[0] != self._world.catalog.statements.schedules[0])

    def follow_changes(self) -> None:
        """Where a delivery that was owed is gone, one in the days before it has taken its place."""
        rows = np.flatnonzero(self.finals.owed != _NO_DAY)
        lanes, today = self._plans.lanes(rows), self._world.today_of(rows)
        days = np.where(lanes.cutoffs != NO_DELIVERY, np.arange(AHEAD_DAYS), -AHEAD_DAYS)
        owed = np.clip(self.finals.owed[rows] - today, 0, AHEAD_DAYS - 1)
        latest = np.maximum.accumulate(days, axis=1)[lanes.of_row, owed]
        earlier = (latest < owed) & (latest > owed - USUAL_GAP_DAYS)
        self.finals.owed[rows[earlier]] = (today + latest)[earlier]

    def watch(self) -> None:
        """Note each row's next delivery as owed. Call it when all that is due has been issued."""
        if self.has_changed:
            self.unwatch()
            self.watched.schedules[0] = self._world.catalog.statements.schedules[0]
        if len(rows := np.flatnonzero(self.finals.owed == _NO_DAY)):
            self.finals.owed[rows] = self._world.today_of(rows) + self.upcoming(rows)[0].first

    def unwatch(self, rows: Array | slice = slice(None)) -> None:
        """Cutoffs are about to pass with no final order, and none will be owed for them."""
        self.finals.owed[rows] = _NO_DAY

    def has_draft(self, rows: Array, days: Array) -> Array:
        """Whether an order for each delivery day is yet to be frozen."""
        lanes, ahead = self._plans.lanes(rows), days - self._world.today_of(rows)
        near = lanes.cutoffs[lanes.of_row, np.clip(ahead, 0, AHEAD_DAYS - 1)]
        cutoff = np.where(ahead < AHEAD_DAYS, near, lanes.weekly[lanes.of_row, ahead % 7])
        found: Array = (cutoff != NO_DELIVERY) & (ahead >= self.upcoming(rows)[0].first)
        return found

    def upcoming(self, rows: Array, including_now: bool = False) -> tuple[Deliveries, Array]:
        """The next order that is not yet frozen, and its cutoff."""
        lanes, today = self._plans.lanes(rows), self._world.today_of(rows).astype(np.int64)
        lane, coming = lanes.of_row, first_from(lanes.cutoffs != NO_DELIVERY)
        # A delivery has one final order, even if its cutoff or lead time changes afterwards.
        last, ahead_first, ahead_last = self.finals.seen_from(rows, today)
        unissued = np.maximum(last + 1 - today, 0)
        unfrozen = self._first_unfrozen(lanes.stores, lanes.cutoffs, including_now)[lane]
        earliest = np.maximum(np.minimum(unfrozen, self.finals.owed[rows] - today), unissued)
        issued = (ahead_first <= today + earliest) & (today + earliest <= ahead_last)
        unissued = np.where(issued, ahead_last + 1 - today, unissued)
        first = coming[lane, np.minimum(np.maximum(earliest, unissued), AHEAD_DAYS)]

        end = np.maximum(lanes.longest_lead[lane] + 1, unissued) + SEARCH_DAYS
        end = np.minimum(end, AHEAD_DAYS)
        possible = first < end
        minutes = lanes.cutoffs[lane, np.minimum(first, AHEAD_DAYS - 1)]
        if len(lost := np.flatnonzero(~possible)):
            start = self._first_unfrozen(lanes.stores, lanes.weekly, including_now)[lane[lost]]
            start = np.minimum(np.maximum(start, unissued[lost]), AHEAD_DAYS - 7)
            first[lost] = first_from(lanes.weekly != NO_DELIVERY)[lane[lost], start]
            minutes[lost] = lanes.weekly[lane[lost], first[lost]]
        second = coming[lane, first + 1]
        second = np.where(possible & (second < end), second, first + USUAL_GAP_DAYS)
        due = Deliveries(minutes // DAY_MINUTES, first, second, possible)
        return due, self._instants(lanes.stores[lane], minutes)

    def ahead(self, rows: Array, first: Array) -> tuple[Array, Array]:
        """[day, row] over the forecast's days: each delivery's lead time, and the days until the
        next. Those are 0 where there is no delivery, and before the day `first`."""
        lanes, days = self._plans.lanes(rows), np.arange(HORIZON_DAYS)
        delivers = lanes.cutoffs != NO_DELIVERY
        gap = first_from(delivers)[:, days + 1] - days
        gap = np.where(gap <= SEARCH_DAYS, gap, USUAL_GAP_DAYS) * delivers[:, days]
        lead = (days - lanes.cutoffs[:, days] // DAY_MINUTES) * delivers[:, days]
        return lead.T[:, lanes.of_row], gap.T[:, lanes.of_row] * (days[:, None] >= first)

    def _first_unfrozen(self, stores: Array, cutoffs: Array, including_now: bool) -> Array:
        """Per lane, the first delivery day whose order has not frozen by the clock."""
        unfrozen = (cutoffs >= 0) & (cutoffs != NO_DELIVERY)
        near = np.flatnonzero(unfrozen & (cutoffs < 2 * DAY_MINUTES))
        owners = stores[near // AHEAD_DAYS]
        now = self._world.stores.as_of[owners] - including_now
        unfrozen.put(near, freeze_time(self._instants(owners, cutoffs.take(near))) > now)
        return np.where(unfrozen.any(axis=1), unfrozen.argmax(axis=1), AHEAD_DAYS)
