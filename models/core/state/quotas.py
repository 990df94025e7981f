"""How many statements each key may hold, so that a flood harms only its own key."""

import numpy as np

from shelfcast.models.core.arrays import Array, rank_in_group
from shelfcast.models.core.state.calendar import StoreCalendar
from shelfcast.models.core.state.codes import Statement
from shelfcast.models.core.state.columns import Column
from shelfcast.models.core.state.displays import Displays
from shelfcast.models.core.state.names import Keyed, pair_keys
from shelfcast.models.core.state.part import Part
from shelfcast.models.core.state.prices import Prices
from shelfcast.models.core.state.rows import Rows

# Days of the calendar and the weather count per store, and the others per store-item.
LIMITS = {
    Statement.PRICE: 1_000,
    Statement.DISPLAY: 1_000,
    Statement.DAY: 10_000,
    Statement.UPLIFT: 10_000,
}
# A key that holds fewer starts each day at 0, which keeps the table small.
_FEW = 50
_KIND_SHIFT = 56


def _keys(kind: Statement, stores: Array | int, items: Array) -> Array:
    return pair_keys(stores, items) | int(kind) << _KIND_SHIFT


class _Used(Keyed):
    count = Column("count", np.int32)


class Quotas(Part):
    """A key has used what it held at the last midnight, and what it has stated since."""

    def __init__(
        self, rows: Rows, prices: Prices, displays: Displays, calendar: StoreCalendar
    ) -> None:
        self._rows, self._calendar = rows, calendar
        self._schedules: dict[Statement, Prices | Displays] = {
            Statement.PRICE: prices,
            Statement.DISPLAY: displays,
        }
        self.used = _Used("quotas")

    def take(self, kind: Statement, stores: Array, items: Array) -> Array:
        """Whether each statement is within its key's limit. A store of -1 is the chain.

        `items` count from 1, and 0 is none.
        """
        entries = self.used.add(_keys(kind, stores, items))
        allowed: Array = self.used.count[entries] + rank_in_group(entries) < LIMITS[kind]
        np.add.at(self.used.count, entries[allowed], 1)
        return allowed

    def forget_old(self, today: int) -> None:
        stores, days = _crowded(self._calendar.days.key >> 32)
        held = [(_keys(Statement.DAY, stores - 1, np.zeros_like(stores)), days)]
        for kind, schedule in self._schedules.items():
            rows, spans = _crowded(schedule.spans.owner)
            held.append((_keys(kind, self._rows.store[rows], self._rows.item[rows] + 1), spans))
            items, spans = _crowded(schedule.chain_wide.owner)
            held.append((_keys(kind, -1, items + 1), spans))
        keys, counts = map(np.concatenate, zip(*held, strict=True))
        self.used.load({"key": keys, "count": counts})


def _crowded(owners: Array) -> tuple[Array, Array]:
    counts = np.bincount(owners)
    crowded = np.flatnonzero(counts >= _FEW)
    return crowded, counts[crowded]
