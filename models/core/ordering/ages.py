"""Stock by age. Some shoppers take the freshest and the others the oldest, so what is on hand is
the newest of what was delivered and not picked out."""

from dataclasses import dataclass

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.state.columns import Column, Columns

SLOTS = 11  # a prime, so that weekly deliveries do not share a slot
UNDATED = np.iinfo(np.uint16).max
_MOST_EXPOSED = 100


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
        came: Array = self.day[rows, days % SLOTS] == days
        return came

    def units_on(self, rows: Array, days: Array) -> Array:
        units: Array = self.thousandths[rows, days % SLOTS] * self.came_on(rows, days) / 1000
        return units

    def first_after(self, rows: Array, days: Array) -> Array:
        """The day of the first delivery that is remembered after each of `days`, or UNDATED."""
        delivered = self.day[rows]
        first: Array = np.where(delivered > days[:, None], delivered, UNDATED).min(axis=1)
        return first.astype(np.int64)

    def units(self, rows: Array) -> Array:
        """[slot, row]"""
        return np.asarray(self.thousandths[rows].T.astype(np.float32) / 1000)

    def last_days(self, rows: Array, life: Array) -> Array:
        """[slot, row]: each lot's last day of sale."""
        dated, lasts = self.expires[rows].T, life.astype(np.int32) - 1
        return np.where(dated == UNDATED, self.day[rows].T.astype(np.int32) + lasts, dated)

    def exposed_after(self, rows: Array, sold: Array) -> Array:
        """[slot, row]: `exposed`, once `sold` more units have sold."""
        exposed, newest = self.exposed[rows].astype(np.float32), self.day[rows].argmax(axis=1)
        size = np.maximum(self.thousandths[rows, newest] / 1000, 1e-3)
        exposed[np.arange(len(rows)), newest] += np.clip(sold / size, 0, _MOST_EXPOSED)
        return np.asarray(np.minimum(exposed, _MOST_EXPOSED).T)


@dataclass(frozen=True)
class Count:
    units: Array
    day: Array
    expires: Array  # the last day of sale, or 0


def in_date_after(
    lots: Lots,
    rows: Array,
    on_hand: Array,
    count: Count,
    life: Array,
    picking: tuple[Array, Array],
    first: Array,
    days: int,
) -> Array:
    """[day, row]: how much of `on_hand` can be sold after each of `days` days from `first`.

    A count vouches for its stock on its day. Counted stock that no delivery explains is taken
    to be of every age, so it expires evenly over a shelf life. `picking` is the share of
    shoppers who take the freshest, and the units sold today.
    """
    size = len(rows)
    delivered, units = lots.day[rows].T.astype(np.int32), lots.units(rows)
    last_day, before_count = lots.last_days(rows, life), delivered <= count.day
    beyond_deliveries = count.units - (units * before_count).sum(axis=0)
    freshest, sold = picking
    if len(picky := np.flatnonzero(freshest)):
        picked = freshest[picky] * lots.exposed_after(rows[picky], sold[picky])
        units[:, picky] *= np.maximum(1 - picked, 0)
    last_day = np.where(before_count, np.maximum(last_day, count.day), last_day)
    if count.expires.any():
        recounted = (delivered < count.day) & (count.expires > 0)
        last_day = np.where(recounted, count.expires, last_day)

    cells = np.clip(last_day - first, 0, days) * size + np.arange(size)
    expiring = np.bincount(cells.ravel(), units.ravel(), (days + 1) * size).reshape(days + 1, size)
    in_date = np.empty((days, size), np.float32)
    in_date[-1] = expiring[-1]
    for day in range(days - 2, -1, -1):
        in_date[day] = in_date[day + 1] + expiring[day + 1]

    unexplained = np.maximum(np.maximum(on_hand - units.sum(axis=0), beyond_deliveries), 0)
    is_dated = count.expires > 0
    days_left = np.where(is_dated, count.expires, count.day + life - 1) - first
    ahead = np.arange(days, dtype=np.float32)[:, None]
    spread = np.where(is_dated, 1, life).astype(np.float32)
    share = np.clip((days_left.astype(np.float32) - ahead) / spread, 0, 1)
    in_date += unexplained.astype(np.float32) * share
    capped: Array = np.minimum(in_date, on_hand.astype(np.float32))
    return capped
