"""Each recent or coming delivery: the order placed, our final order, an override."""

import numpy as np

from shelfcast.models.core.arrays import Array, expand_ranges, last_per_group
from shelfcast.models.core.clock import NEVER
from shelfcast.models.core.state.columns import Column
from shelfcast.models.core.state.names import Keyed

_DAY_BITS = 20


def _keys(rows: Array, days: Array | int) -> Array:
    return rows.astype(np.int64) << _DAY_BITS | days


class OrderBook(Keyed):
    """An entry per store-item and delivery day. Quantities are thousandths."""

    stated = Column("stated", np.int64)
    stated_at = Column("stated_at", np.int64, fill=NEVER)
    final = Column("final", np.int64)
    final_at = Column("final_at", np.int64, fill=NEVER)
    override_cases = Column("override_cases", np.int32, fill=-1)
    override_at = Column("override_at", np.int64, fill=NEVER)
    delivered = Column("delivered", np.bool_)
    # What went into the stock, and when, because the store has no delivery feed.
    assumed = Column("assumed", np.int64)
    assumed_at = Column("assumed_at", np.int64, fill=NEVER)

    def row_of(self, entries: Array | slice) -> Array:
        return self.key[entries] >> _DAY_BITS

    def day_of(self, entries: Array | slice) -> Array:
        return self.key[entries] & (1 << _DAY_BITS) - 1

    def of_rows(self, rows: Array) -> tuple[Array, Array]:
        """The rows' entries, and each one's place in `rows`."""
        first, end = (np.searchsorted(self._sorted, _keys(edge, 0)) for edge in (rows, rows + 1))
        places, owners = expand_ranges(first, end - first)
        return self._places[places], owners

    def outstanding(self, entries: Array) -> Array:
        """A final order adds to what was placed before it, and yields to a later statement."""
        final = self.final[entries] * (self.final_at[entries] > self.stated_at[entries])
        quantity: Array = (self.stated[entries] + final) * ~self.delivered[entries]
        return quantity

    def entries(self, rows: Array, days: Array) -> Array:
        """The distinct entries of these deliveries, which are in the book."""
        return np.unique(self.find(_keys(rows, days)))

    def overrides(self, rows: Array, days: Array) -> Array:
        """Cases, or -1."""
        entries = self.find(_keys(rows, np.maximum(days, 0)))
        return np.where(entries >= 0, self.override_cases[entries] if self.size else -1, -1)

    def state_order(self, rows: Array, days: Array, at: Array, quantity: Array) -> None:
        self._keep_latest("stated", "stated_at", _keys(rows, days), at, quantity)

    def state_override(self, rows: Array, days: Array, at: Array, cases: Array) -> None:
        self._keep_latest("override_cases", "override_at", _keys(rows, days), at, cases)

    def place_final(self, rows: Array, days: Array, at: Array, quantity: Array) -> None:
        self._keep_latest("final", "final_at", _keys(rows, days), at, quantity)

    def close(self, rows: Array, days: Array) -> None:
        entries = self.add(_keys(rows, days))
        self.delivered[entries] = True

    def _keep_latest(self, value: str, time: str, keys: Array, at: Array, values: Array) -> None:
        """Of two statements at one instant the larger holds, so arrival order never matters."""
        entries = self.add(keys)
        at = np.concatenate([at, self[time][entries]])
        values = np.concatenate([values, self[value][entries]])
        entries = np.tile(entries, 2)
        latest = last_per_group(entries, at, values)
        self[value][entries[latest]], self[time][entries[latest]] = values[latest], at[latest]
