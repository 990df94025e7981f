"""Stock by age. Some shoppers take the freshest and the others the oldest, so what is on hand is
the newest of what was delivered and not picked out."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.kernels import (
    HALVES,
    Floats,
    HalfTable,
    Ints,
    IntTable,
    Of,
    OutFloats,
    OutTable,
    kernel,
    step,
)
from shelfcast.models.core.state.columns import Column, Columns

SLOTS = 11  # a prime, so that weekly deliveries do not share a slot
UNDATED = np.iinfo(np.uint16).max
_MOST_EXPOSED, _ZERO = 100, np.float32(0)
_Days = Annotated[Array, Of(np.uint16, 2)]


class Lots(Columns):
    """Recent deliveries. A day's are one lot, which expires with the earliest of them."""

    day = Column("day", np.uint16, SLOTS)
    expires = Column("expires", np.uint16, SLOTS, UNDATED)
    thousandths = Column("thousandths", np.int64, SLOTS)
    # What sold on the closed days on which the lot was the freshest, as a share of the lot.
    exposed = Column("exposed", np.float16, SLOTS)

    def receive(self, rows: Array, days: Array, thousandths: Array, expires: Array) -> None:
        days = np.clip(days, 0, UNDATED - 1).astype(np.uint16)
        cells = (rows, days % SLOTS)
        newer = days > self.day[cells]
        replaced = (rows[newer], cells[1][newer])
        self.thousandths[replaced], self.expires[replaced], self.exposed[replaced] = 0, UNDATED, 0
        np.maximum.at(self.day, cells, days)
        current = days == self.day[cells]
        np.add.at(self.thousandths, cells, thousandths * current)
        np.minimum.at(self.expires, cells, np.where(current, expires, UNDATED).astype(np.uint16))

    def came_on(self, rows: Array, days: Array) -> Array:
        came: Array = self.day.take(rows * SLOTS + days % SLOTS) == days
        return came

    def units_on(self, rows: Array, days: Array) -> Array:
        units = self.thousandths.take(rows * SLOTS + days % SLOTS) / 1000
        return np.asarray(units * self.came_on(rows, days))

    def first_after(self, rows: Array, days: Array) -> Array:
        """The day of the first delivery that is remembered after each of `days`, or UNDATED."""
        delivered = self.day[rows]
        first: Array = np.where(delivered > days[:, None], delivered, UNDATED).min(axis=1)
        return first.astype(np.int64)

    def oldest_of(self, rows: Array, units: Array) -> Array:
        """The day of the oldest delivery among the newest `units`, or 0 if they go further back."""
        days, lots = self.day[rows], self.thousandths[rows]
        since = (lots[:, None] * (days[:, None] >= days[..., None])).sum(axis=2) / 1000
        oldest: Array = (days * (since >= units[:, None])).max(axis=1)
        return oldest.astype(np.int64)

    def largest_but(self, rows: Array, days: Array) -> Array:
        """The units of the largest delivery that is remembered of any other day."""
        others = self.thousandths[rows] * (self.day[rows] != days[:, None])
        return np.asarray(others.max(axis=1) / 1000)

    def _columns(self) -> tuple[Array, Array, Array, Array, Array]:
        return self.day, self.expires, self.thousandths, self.exposed.view(np.uint16), HALVES

    def expose(self, rows: Array, sold: Array) -> None:
        """At midnight: the newest lot was the freshest while `sold` units sold."""
        cells = rows, self.day.take(rows, axis=0).argmax(axis=1)
        share = sold / np.maximum(self.thousandths[cells] / 1000, 1e-3)
        self.exposed[cells] = np.minimum(self.exposed[cells] + share.clip(0), _MOST_EXPOSED)

    def in_date(self, rows: Array, today: Array, shelf: "Shelf", days: int) -> tuple[Array, Array]:
        """How much of the shelf's stock can be sold today, and [row, day] after each coming day.

        A count vouches for its stock on its day. Counted stock that no delivery explains is taken
        to be of every age, so it expires evenly over a shelf life.
        """
        usable, after = np.empty(len(rows), np.float32), np.empty((len(rows), days), np.float32)
        expiring = np.empty(days + 2, np.float32)
        inputs = (*self._columns(), rows, today, *vars(shelf).values())
        results = [expiring, usable, after]
        _in_date(*inputs, *results)
        return usable, after

    def left_to_expire(
        self, rows: Array, day: Array, life: Array, stock: Array, shares: Array
    ) -> tuple[Array, Array]:
        """The units delivered whose last day was `day`, where there were newer ones too. And
        [row, share]: what `stock` held of them, had each of `shares` taken the freshest."""
        lot, left = np.zeros(len(rows), np.float32), np.empty((len(rows), len(shares)), np.float32)
        sums = np.empty((2, len(shares)), np.float32)
        _left_to_expire(*self._columns(), rows, day, life, stock, shares, sums, lot, left)
        return lot, left


@dataclass(frozen=True)
class Shelf:
    """What is known of some rows' stock, in units."""

    units: Array
    arrived: Array  # what is taken to have come today, and is in no lot yet
    life: Array
    freshest: Array  # the share of shoppers who take the freshest
    sold: Array  # today
    counted: Array
    counted_on: Array
    count_expires: Array  # the last day of sale, or 0

    def of(self, places: Array) -> "Shelf":
        return Shelf(*(values[places] for values in vars(self).values()))


@step
def _last_day(delivered: int, dated: int, life: int) -> int:
    return delivered + life - 1 if dated == UNDATED else dated


@kernel
def _in_date(
    came: _Days, expires: _Days, thousandths: IntTable, exposed: HalfTable, halves: Floats,
    rows: Ints, today: Ints, on_hand: Floats, arrived: Floats, life: Ints, freshest: Floats,
    sold: Floats, counted: Floats, counted_on: Ints, count_expires: Ints,
    expiring: OutFloats, usable: OutFloats, after: OutTable,
) -> None:  # fmt: skip
    days = after.shape[1]
    for at in range(len(rows)):
        row, share, lasts, count_day = rows[at], freshest[at], life[at], counted_on[at]
        fresh = min(max(arrived[at] - share * sold[at], _ZERO), on_hand[at]) * (arrived[at] > 0)
        held, newest = max(on_hand[at] - fresh, _ZERO), 0
        for slot in range(SLOTS if share > 0 else 0):
            newest = slot if came[row, slot] > came[row, newest] else newest
        # By the last day of sale: until yesterday, today, tomorrow and so on.
        for day in range(days + 2):
            expiring[day] = 0
        explained = before_count = _ZERO
        for slot in range(SLOTS):
            if thousandths[row, slot] == 0:
                continue
            units, day = np.float32(thousandths[row, slot] / 1000), came[row, slot]
            last = _last_day(day, expires[row, slot], lasts)
            if day <= count_day:
                before_count += units
                is_recounted = day < count_day and count_expires[at] > 0
                last = count_expires[at] if is_recounted else max(last, count_day)
            if share > 0:
                picked = halves[exposed[row, slot]]
                if slot == newest and arrived[at] <= 0 < sold[at]:
                    picked += sold[at] / max(units, np.float32(1e-3))
                units *= np.float32(max(1 - share * min(picked, _MOST_EXPOSED), 0))
            explained += units
            expiring[min(max(last - today[at] + 1, 0), days + 1)] += units

        unexplained = max(held - explained, counted[at] - before_count, _ZERO)
        is_dated = count_expires[at] > 0
        left = np.float32((count_expires[at] if is_dated else count_day + lasts - 1) - today[at])
        spread, lasting = np.float32(1 if is_dated else lasts), _ZERO
        for day in range(days - 1, -2, -1):
            lasting += expiring[day + 2]
            part = min(max((left - np.float32(day)) / spread, _ZERO), np.float32(1))
            units = min(lasting + unexplained * part, held) + (fresh if day < lasts - 1 else _ZERO)
            if day < 0:
                usable[at] = units
            else:
                after[at, day] = units


@kernel
def _left_to_expire(
    came: _Days, expires: _Days, thousandths: IntTable, exposed: HalfTable, halves: Floats,
    rows: Ints, days: Ints, life: Ints, stock: Floats, shares: Floats,
    sums: OutTable, lot: OutFloats, left: OutTable,
) -> None:  # fmt: skip
    for at in range(len(rows)):
        row, expired, newer = rows[at], _ZERO, False
        for each in range(len(shares)):
            sums[0, each] = sums[1, each] = 0
        for slot in range(SLOTS):
            day, units = came[row, slot], np.float32(thousandths[row, slot] / 1000)
            days_left = _last_day(day, expires[row, slot], life[at]) - days[at]
            if units == 0 or day > days[at] or days_left < 0:
                continue
            is_newer, picked = days_left > 0, halves[exposed[row, slot]]
            expired, newer = expired + (_ZERO if is_newer else units), newer or is_newer
            for each in range(len(shares)):
                sums[np.int64(is_newer), each] += units * max(1 - shares[each] * picked, 0)
        lot[at] = expired if newer and stock[at] > 0 else 0
        for each in range(len(shares)):
            left[at, each] = min(max(stock[at] - sums[1, each], _ZERO), sums[0, each])
