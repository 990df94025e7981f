"""What each store-item sold. Quantities are integer thousandths, so sums are exact in any order."""

from dataclasses import dataclass, fields

import numpy as np

from shelfcast.models.arrays import Array
from shelfcast.models.clock import DAY, HISTORY_DAYS, HOUR, LATE_SALE_DAYS, NEVER
from shelfcast.models.state.columns import Column, Columns, Part, shift_days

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
    # Lag order. `net` is everything rung up; `demand` leaves out markdowns and mis-keyed lines.
    net = Column(np.int64, LATE_SALE_DAYS + 1)
    demand = Column(np.int32, HISTORY_DAYS)
    demand_by_hour = Column(np.int32, 24)
    lines_today = Column(np.int32)
    last_sale = Column(np.int64, fill=NEVER)
    # Days before this one are unknown, not zero.
    first_day = Column(np.int32)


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
        self.ahead = _Ahead()

    def add_rows(self, today: Array) -> None:
        self.sales.append(first_day=today + NEW_ITEM_DAYS)

    def record(self, lines: Lines, lags: Array, is_demand: Array) -> None:
        sales, rows = self.sales, lines.row.astype(np.intp)
        _add(sales.net, rows, lags, lines.thousandths)
        demand = (lines.thousandths * is_demand).astype(np.int32)
        _add(sales.demand, rows, lags, demand)
        today = lags == 0
        _add(sales.demand_by_hour, rows, lines.local % DAY // HOUR, demand * today)
        np.add.at(sales.lines_today, rows, (today & (demand > 0)).astype(np.int32))
        np.maximum.at(sales.last_sale, rows, np.where(lines.thousandths > 0, lines.at, NEVER))
        self.on_sale_from(rows, lines.local // DAY)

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
        totals: Array = self.sales.net[rows, np.maximum(today - days, 0)]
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
        shift_days(self.sales.net, rows)
        shift_days(self.sales.demand, rows)
        self.sales.demand_by_hour[rows] = 0
        self.sales.lines_today[rows] = 0


def _add(table: Array, rows: Array, columns: Array, values: Array) -> None:
    # numpy has a fast path for `add.at` in one dimension only.
    np.add.at(table.reshape(-1), rows * table.shape[1] + columns, values)
