"""At which hours each store-item sells: its store's hours, tilted by its item's and its own.

The constants are judgements, not fitted values.
"""

from collections.abc import Iterable

import numpy as np

from shelfcast.models.core.arrays import Array, sum_by
from shelfcast.models.core.clock import weekday
from shelfcast.models.core.demand.baseline import HABIT_DECAY, Baseline
from shelfcast.models.core.demand.day_shares import share_between
from shelfcast.models.core.demand.hours import TYPICAL_SHAPE, WEEKDAY_DECAY, shrunk_shape
from shelfcast.models.core.demand.ledger import Ledger
from shelfcast.models.core.demand.traffic import Traffic
from shelfcast.models.core.kernels import HALVES
from shelfcast.models.core.state.calendar import StoreCalendar
from shelfcast.models.core.state.columns import Column, Columns, Per
from shelfcast.models.core.state.loops import narrowed, sum_halves_by, widened
from shelfcast.models.core.state.part import ClosingRows, ClosingStores, Part
from shelfcast.models.core.state.rows import Rows
from shelfcast.models.core.state.stores import Stores

# What the wider pattern is worth, in purchases, against a row's or an item's own hours, and
# against a store's on one weekday. A few dozen purchases spread over a day are mostly noise.
_ITEM_PRIOR_PURCHASES = 40
_WEEKDAY_PRIOR_PURCHASES = 200
# Only an item that was on sale nearly all day shows its true shape.
_WHOLE_DAY = 0.95
# So that the decayed total, 20 such days, stays within half precision.
_LARGEST_COUNT = 2_000
_SATURDAY, _SUNDAY = 5, 6


class _RowHours(Columns):
    shape = Column("shape", np.float16, 24)  # fixed each midnight
    purchases = Column("purchases", np.float16, 24)  # decayed totals of past days


class _StoreHours(Columns):
    purchases = Column("purchases", np.float32, 7 * 24)

    @property
    def by_weekday(self) -> Array:
        return self.purchases.reshape(-1, 7, 24)


class _ItemHours(Columns):
    """By item. It reads the whole shard, so one midnight's slices share it. Empty otherwise."""

    tilt = Column("tilt", np.float32, 24)


class HourlyShapes(Part):
    def __init__(
        self,
        stores: Stores,
        rows: Rows,
        calendar: StoreCalendar,
        ledger: Ledger,
        traffic: Traffic,
        baseline: Baseline,
    ) -> None:
        self._stores, self._rows, self._calendar = stores, rows, calendar
        self._ledger, self._traffic, self._baseline = ledger, traffic, baseline
        self.of_row = _RowHours("hours", Per.STORE_ITEM)
        self.of_store = _StoreHours("store_hours", Per.STORE)
        self.of_item = _ItemHours("item_hours")
        self._closing: list[tuple[Array, Array]] = []

    def shape(self, rows: Array) -> Array:
        """[rows, 24]: the share of today's demand that falls in each hour."""
        return widened(self.of_row.shape, rows)

    def share_between(self, rows: Array, start: Array, end: Array) -> Array:
        """The share of today's demand that falls between two hours of the day."""
        share = np.empty(len(rows), np.float32)
        share_between(rows, self.of_row.shape.view(np.uint16), HALVES, start, end, share)
        return share

    def rows_added(self, rows: Array) -> None:
        self.of_row.shape[rows] = self._traffic.shape_today[self._rows.store[rows]]

    def learn_day(self, day: ClosingRows) -> None:
        rows = day.rows
        by_hour = self._ledger.by_hour(rows).astype(np.float32) / np.float32(1000)
        whole = day.reported_by_hour & (day.exposure > _WHOLE_DAY) & (_totals(by_hour) > 0)
        sold = np.maximum(by_hour, 0)
        lines = np.minimum(self._ledger.lines_today(rows[whole]), _LARGEST_COUNT)
        purchases = sold[whole] * (lines.astype(np.float32) / _totals(sold[whole]))[:, None]
        before = widened(self.of_row.purchases, rows[whole])
        self.of_row.purchases[rows[whole]] = narrowed(HABIT_DECAY * before + purchases)

        # As usual sale lines, counted and weighed items can be added up.
        size = np.maximum(np.nan_to_num(self._baseline.line_size(rows), nan=1), 1e-3)
        stores, places = np.unique(self._rows.store[rows], return_inverse=True)
        self._closing.append((stores, sum_by(places, sold / size[:, None], len(stores))))

    def age_stores(self, day: ClosingStores) -> None:
        purchases = np.zeros((len(self._stores), 24), np.float32)
        for stores, part in self._closing:
            purchases[stores] += part
        self._closing, whole = [], day.stores[day.reported_by_hour]
        week, ended = self.of_store.by_weekday, (whole, self._kinds_of_day()[whole])
        week[ended] = WEEKDAY_DECAY * week[ended] + purchases[whole]

    def fix_shapes(self, chunks: Iterable[Array]) -> None:
        """The store and the item suggest a shape, and the row's own hours refine it."""
        if len(self.of_item) <= self._rows.item.max(initial=-1):
            self.of_item.load({"tilt": self._item_tilts()})
        (any_day, today_tilt), item_tilts = self._store_shapes(), self.of_item.tilt
        for rows in chunks:
            stores = self._rows.store[rows]
            prior = _shares(any_day[stores] * item_tilts[self._rows.item[rows]])
            own = widened(self.of_row.purchases, rows) + np.float32(_ITEM_PRIOR_PURCHASES) * prior
            self.of_row.shape[rows] = narrowed(_shares(own * today_tilt[stores]))

    def forget_old(self, today: int) -> None:
        self.of_item.load({})

    def _kinds_of_day(self) -> Array:
        """Each store's weekday. People keep Sunday's hours on a holiday."""
        weekdays, holiday = weekday(self._stores.today), self._calendar.ahead("holiday")[:, 0]
        return np.where(holiday & (weekdays < _SATURDAY), _SUNDAY, weekdays)

    def _store_shapes(self) -> tuple[Array, Array]:
        """For every store: the shape of any day, and how today's differs from that."""
        week, kinds = self.of_store.by_weekday, self._kinds_of_day()
        together = week.sum(axis=0)
        overall = shrunk_shape(together.sum(axis=0), TYPICAL_SHAPE, 1)
        any_day = shrunk_shape(week.sum(axis=1), overall, 1)
        tilt = shrunk_shape(together, overall, _WEEKDAY_PRIOR_PURCHASES) / overall
        own, prior = week[np.arange(len(kinds)), kinds], any_day * tilt[kinds]
        return any_day, shrunk_shape(own, prior, _WEEKDAY_PRIOR_PURCHASES) / any_day

    def _item_tilts(self) -> Array:
        """[items, 24]: how each item's hours differ from those of all items."""
        items = self._rows.item
        by_item = sum_halves_by(items, self.of_row.purchases, items.max(initial=-1) + 1)
        overall = shrunk_shape(by_item.sum(axis=0), np.full(24, 1 / 24, np.float32), 1)
        tilts: Array = shrunk_shape(by_item, overall, _ITEM_PRIOR_PURCHASES) / overall
        return tilts


def _totals(by_hour: Array) -> Array:
    totals: Array = np.einsum("nh->n", by_hour)  # `sum` is slow along so short an axis
    return totals


def _shares(by_hour: Array) -> Array:
    shares: Array = by_hour / _totals(by_hour)[:, None]
    return shares
