"""What each store-item sold. Quantities are integer thousandths, so sums are exact in any order."""

from dataclasses import dataclass, fields

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY, HISTORY_DAYS, HOUR, NEVER
from shelfcast.models.core.state.columns import Column, Columns, Part, shift_days
from shelfcast.models.core.state.names import Keyed, pair_keys

# A listed item that has not sold in this long is not new, but unwanted.
NEW_ITEM_DAYS = 15


@dataclass(frozen=True)
class Lines:
    """Sale lines. `local` is the time on the store's wall clock."""

    row: Array
    receipt: Array
    at: Array
    local: Array
    thousandths: Array
    markdown: Array
    void: Array
    whole_day: Array

    def where(self, which: Array) -> "Lines":
        return Lines(*(getattr(self, field.name)[which] for field in fields(self)))


class _Sales(Columns):
    # Lag order, without what is set aside.
    demand = Column(np.int32, HISTORY_DAYS)
    demand_by_hour = Column(np.int32, 24)
    lines_today = Column(np.int32)
    last_sale = Column(np.int64, fill=NEVER)
    # Days before this one are unknown, not zero.
    first_day = Column(np.int32)


class _Aside(Keyed):
    """By row and day, what was rung up but is not demand: markdowns and mis-keyed lines."""

    thousandths = Column(np.int64)


class _Ahead(Columns):
    """Lines dated after their store's today. They wait here until their day comes."""

    row = Column(np.int32)
    receipt = Column(np.int64)
    at = Column(np.int64)
    local = Column(np.int64)
    thousandths = Column(np.int64)
    markdown = Column(bool)
    void = Column(bool)
    whole_day = Column(bool)


class Ledger(Part):
    def __init__(self) -> None:
        self.sales = _Sales()
        self.aside = _Aside()
        self.ahead = _Ahead()

    def add_rows(self, today: Array) -> None:
        self.sales.append(first_day=today + NEW_ITEM_DAYS)

    def record(self, lines: Lines, lags: Array, is_demand: Array) -> None:
        sales, rows = self.sales, lines.row.astype(np.intp)
        days = lines.local // DAY
        is_demand = is_demand & self._fits(rows, lags, lines.thousandths * is_demand)
        demand = (lines.thousandths * is_demand).astype(np.int32)
        _add(sales.demand, rows, lags, demand)
        self._set_aside(rows[~is_demand], days[~is_demand], lines.thousandths[~is_demand])
        today = lags == 0
        _add(sales.demand_by_hour, rows, lines.local % DAY // HOUR, demand * today)
        np.add.at(sales.lines_today, rows, (today & (demand > 0)).astype(np.int32))
        np.maximum.at(sales.last_sale, rows, np.where(lines.thousandths > 0, lines.at, NEVER))
        self.on_sale_from(rows, days)

    def _fits(self, rows: Array, lags: Array, thousandths: Array) -> Array:
        """False for the lines of a day that could pass the two million units `demand` holds."""
        room = np.iinfo(np.int32).max - np.abs(self.sales.demand[rows, lags])
        sizes = np.abs(thousandths)
        if sizes.sum() <= room.min():
            return np.ones(len(rows), bool)
        cells = np.unique(rows * HISTORY_DAYS + lags, return_inverse=True)[1]
        fits: Array = np.bincount(cells, sizes)[cells] <= room
        return fits

    def _set_aside(self, rows: Array, days: Array, thousandths: Array) -> None:
        if len(rows):
            entries = self.aside.add(pair_keys(rows, days))
            np.add.at(self.aside.thousandths, entries, thousandths)

    def cut_demand(self, rows: Array, today: Array, thousandths: Array) -> None:
        """Leave `thousandths` as today's demand of distinct rows, and set the rest aside."""
        rest = self.sales.demand[rows, 0] - thousandths.astype(np.int64)
        self._set_aside(rows[rest != 0], today[rest != 0], rest[rest != 0])
        self.sales.demand[rows, 0] = thousandths

    def on_sale_from(self, rows: Array, days: Array) -> None:
        np.minimum.at(self.sales.first_day, rows, days.astype(np.int32))

    def postpone(self, lines: Lines) -> None:
        self.ahead.append(**vars(lines))

    def take_due(self, today: Array) -> Lines:
        """The waiting lines whose day has come; `today` is per waiting line."""
        due = self.ahead.local // DAY <= today
        lines = Lines(**self.ahead.take(due))
        self.ahead.keep(~due)
        return lines

    def net_on(self, rows: Array, days: Array, today: Array) -> Array:
        """Thousandths sold on distinct (row, day) pairs, within the ledger or ahead of it."""
        totals: Array = self.sales.demand[rows, np.maximum(today - days, 0)].astype(np.int64)
        entries = self.aside.find(pair_keys(rows, days))
        totals[entries >= 0] += self.aside.thousandths[entries[entries >= 0]]
        later = np.flatnonzero(days > today)
        if len(later):
            waiting = self.ahead.row.astype(np.int64) << 32 | self.ahead.local // DAY
            keys, which = np.unique(waiting, return_inverse=True)
            sums = np.zeros(len(keys), np.int64)
            np.add.at(sums, which, self.ahead.thousandths)
            totals[later] = sums[
                np.searchsorted(keys, rows[later].astype(np.int64) << 32 | days[later])
            ]
        return totals

    def close_day(self, rows: Array) -> None:
        shift_days(self.sales.demand, rows)
        self.sales.demand_by_hour[rows] = 0
        self.sales.lines_today[rows] = 0

    def forget_before(self, day: int) -> None:
        self.aside.keep(self.aside.key & 0xFFFFFFFF >= day)


def _add(table: Array, rows: Array, columns: Array, values: Array) -> None:
    # numpy has a fast path for `add.at` in one dimension only.
    np.add.at(table.reshape(-1), rows * table.shape[1] + columns, values)
