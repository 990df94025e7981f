"""What each store-item sold. Quantities are integer thousandths, so sums are exact in any order."""

from dataclasses import dataclass, fields

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY, HISTORY_DAYS, HOUR, LATE_SALE_DAYS, NEVER
from shelfcast.models.core.kernels import (
    Ints,
    OutFlags,
    OutInt32s,
    OutInt32Table,
    OutInts,
    kernel,
)
from shelfcast.models.core.state.columns import Column, Columns, Per, shift_days
from shelfcast.models.core.state.names import Keyed, pair_keys
from shelfcast.models.core.state.part import ClosingRows, Part
from shelfcast.models.core.state.rows import Rows
from shelfcast.models.core.state.stores import Stores

# A listed item that has not sold in this long is not new, but unwanted.
NEW_ITEM_DAYS = 15
_MOST = 2**31 - 1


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
    usage: Array

    @staticmethod
    def none() -> "Lines":
        return Lines(*(np.empty(0, np.int64) for _ in fields(Lines)))

    def where(self, which: Array | slice) -> "Lines":
        return Lines(*[values[which] for values in vars(self).values()])


class _Sales(Columns):
    # Lag order, without what is set aside.
    demand = Column("demand", np.int32, HISTORY_DAYS)
    demand_by_hour = Column("demand_by_hour", np.int32, 24)
    lines_today = Column("lines_today", np.int32)
    last_sale = Column("last_sale", np.int64, fill=NEVER)
    # Days before this one are unknown, not zero.
    first_day = Column("first_day", np.int32)


class _Aside(Keyed):
    """By row and day, sales less demand: markdowns, mis-keyed lines and bulk, less usage."""

    thousandths = Column("thousandths", np.int64)


class _Ahead(Columns):
    """Lines dated after their store's today. They wait here until their day comes."""

    row = Column("row", np.int32)
    receipt = Column("receipt", np.int64)
    at = Column("at", np.int64)
    local = Column("local", np.int64)
    thousandths = Column("thousandths", np.int64)
    markdown = Column("markdown", bool)
    void = Column("void", bool)
    whole_day = Column("whole_day", bool)
    usage = Column("usage", bool)


class Ledger(Part):
    def __init__(self, stores: Stores, rows: Rows) -> None:
        self._stores, self._rows = stores, rows
        self.sales = _Sales("sales", Per.STORE_ITEM)
        self.aside = _Aside("sales_aside")
        self.ahead = _Ahead("sales_ahead")

    def rows_added(self, rows: Array) -> None:
        self.list_afresh(rows)

    def list_afresh(self, rows: Array) -> None:
        """Those of `rows` that have never sold count as new from their store's today."""
        unsold = rows[self.sales.last_sale[rows] == NEVER]
        self.sales.first_day[unsold] = self._stores.today[self._rows.store[unsold]] + NEW_ITEM_DAYS

    def demand(self, rows: Array) -> Array:
        """[rows, HISTORY_DAYS] in lag order, in thousandths."""
        return self.sales.demand.take(rows, axis=0)

    def demand_today(self, rows: Array) -> Array:
        thousandths: Array = self.sales.demand[rows, 0]
        return thousandths

    def by_hour(self, rows: Array) -> Array:
        """[rows, 24]: today's demand, in thousandths."""
        return self.sales.demand_by_hour.take(rows, axis=0)

    def lines_today(self, rows: Array) -> Array:
        """Lines of demand; none where returns have outweighed them."""
        lines: Array = self.sales.lines_today[rows] * (self.demand_today(rows) > 0)
        return lines

    def last_sale(self, rows: Array) -> Array:
        return self.sales.last_sale.take(rows)

    def first_day(self, rows: Array) -> Array:
        return self.sales.first_day.take(rows)

    def record(self, lines: Lines, lags: Array, is_demand: Array) -> Array:
        """Returns which lines went into demand."""
        sales, is_demand = self.sales, is_demand.copy()
        totals = (sales.demand, sales.demand_by_hour, sales.lines_today, sales.last_sale)
        sold = (lines.row, lags, lines.at, lines.local, lines.thousandths)
        _book(*sold, is_demand, *totals, sales.first_day)
        for aside, sign in ((~is_demand, 1), (lines.usage, -1)):
            if aside.any():
                days = lines.local[aside] // DAY
                self._set_aside(lines.row[aside], days, sign * lines.thousandths[aside])
        return is_demand

    def set_demand_aside(self, rows: Array, local: Array, thousandths: Array) -> None:
        """Take some of what was booked at those times out of demand, or put it back."""
        rows, days, less = rows.astype(np.intp), local // DAY, -thousandths.astype(np.int32)
        lags = self._stores.today[self._rows.store[rows]] - days
        held = lags < HISTORY_DAYS
        _add(self.sales.demand, rows[held], lags[held], less[held])
        _add(self.sales.demand_by_hour, rows, local % DAY // HOUR, less * (lags == 0))
        self._set_aside(rows, days, thousandths)

    def _set_aside(self, rows: Array, days: Array, thousandths: Array) -> None:
        if len(rows):
            entries = self.aside.add(pair_keys(rows, days))
            np.add.at(self.aside.thousandths, entries, thousandths)

    def _cut_demand(self, rows: Array, today: Array, thousandths: Array) -> None:
        """Leave `thousandths` as today's demand of distinct rows, and set the rest aside."""
        rest = self.sales.demand[rows, 0] - thousandths.astype(np.int64)
        self._set_aside(rows[rest != 0], today[rest != 0], rest[rest != 0])
        self.sales.demand[rows, 0] = thousandths

    def on_sale_from(self, rows: Array, days: Array) -> None:
        np.minimum.at(self.sales.first_day, rows, days.astype(np.int32))

    def postpone(self, lines: Lines) -> None:
        self.ahead.append(**vars(lines))

    def take_due(self) -> Lines:
        """The waiting lines whose day has come."""
        due = self.ahead.local // DAY <= self._stores.today[self._rows.store[self.ahead.row]]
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
            np.add.at(sums, which, self.ahead.thousandths * ~self.ahead.usage)
            totals[later] = sums[
                np.searchsorted(keys, rows[later].astype(np.int64) << 32 | days[later])
            ]
        return totals

    def age_rows(self, day: ClosingRows) -> None:
        rows, marked = day.rows, day.marked_down
        full_price = np.rint((day.sold * day.uplift)[marked] * 1000)
        self._cut_demand(rows[marked], day.today[marked], full_price)
        shift_days(self.sales.demand, rows)
        self.sales.demand_by_hour[rows] = 0
        self.sales.lines_today[rows] = 0

    def forget_old(self, today: int) -> None:
        self.aside.keep(self.aside.key & 0xFFFFFFFF >= today - LATE_SALE_DAYS)


@kernel
def _book(
    rows: Ints,
    lags: Ints,
    at: Ints,
    local: Ints,
    thousandths: Ints,
    is_demand: OutFlags,
    demand: OutInt32Table,
    by_hour: OutInt32Table,
    lines_today: OutInt32s,
    last_sale: OutInts,
    first_day: OutInt32s,
) -> None:
    """A line is no demand if its day would pass the two million units that `demand` holds."""
    for line in range(len(rows)):
        row, lag, amount = rows[line], lags[line], thousandths[line]
        if not 0 <= lag < HISTORY_DAYS or abs(demand[row, lag] + amount) > _MOST:
            is_demand[line] = False
        if is_demand[line]:
            demand[row, lag] += amount
            if lag == 0:
                by_hour[row, local[line] % DAY // HOUR] += amount
                lines_today[row] += amount > 0
        if amount > 0:
            last_sale[row] = max(last_sale[row], at[line])
        first_day[row] = min(first_day[row], local[line] // DAY)


def _add(table: Array, rows: Array, columns: Array, values: Array) -> None:
    # numpy has a fast path for `add.at` in one dimension only.
    np.add.at(table.reshape(-1), rows * table.shape[1] + columns, values)
