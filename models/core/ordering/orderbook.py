"""Each recent or coming delivery: the order placed, our final order, an override."""

import numpy as np

from shelfcast.models.core.arrays import Array, last_per_group
from shelfcast.models.core.clock import NEVER
from shelfcast.models.core.kernels import Ints, OutIntTable, kernel
from shelfcast.models.core.ordering.passing import Passing
from shelfcast.models.core.state.columns import Column

_DAY_BITS = 20


def _keys(rows: Array, days: Array | int) -> Array:
    return rows.astype(np.int64) << _DAY_BITS | days


@kernel
def _of_rows(keys: Ints, rows: Ints, found: OutIntTable) -> int:
    """Counts the matches, and writes their places in `keys` and `rows` while there is room."""
    count = place = 0
    for at in range(len(rows)):
        first = rows[at] << _DAY_BITS
        # Rows mostly come in order, so the search starts from the last one, in growing steps.
        low, step = place if place and keys[place - 1] < first else 0, 1
        while low + step <= len(keys) and keys[low + step - 1] < first:
            low, step = low + step, 2 * step
        while step > 1:
            step //= 2
            low += step if low + step <= len(keys) and keys[low + step - 1] < first else 0
        place = low
        while place < len(keys) and keys[place] >> _DAY_BITS == rows[at]:
            if count < found.shape[1]:
                found[0, count], found[1, count] = place, at
            count, place = count + 1, place + 1
    return count


class OrderBook(Passing):
    """An entry per store-item and delivery day. Quantities are thousandths."""

    stated = Column("stated", np.int64)
    stated_at = Column("stated_at", np.int64, fill=NEVER)
    disputed = Column("disputed", np.bool_)  # statements at `stated_at` differ
    all_stated = Column("all_stated", np.uint32)  # the sum of all statements, in whole units
    final = Column("final", np.int64)
    final_at = Column("final_at", np.int64, fill=NEVER)
    held = Column("held", np.bool_)
    override_cases = Column("override_cases", np.int32, fill=-1)
    override_at = Column("override_at", np.int64, fill=NEVER)
    delivered = Column("delivered", np.bool_)  # nothing more is to come
    received = Column("received", np.int64)
    received_at = Column("received_at", np.int64, fill=NEVER)
    undated = Column("undated", np.bool_)  # a delivery named no order, so it may be another day's
    # What went into the stock, and when, because the store has no delivery feed.
    assumed = Column("assumed", np.int64)
    assumed_at = Column("assumed_at", np.int64, fill=NEVER)

    def row_of(self, entries: Array | slice) -> Array:
        return self.key[entries] >> _DAY_BITS

    def day_of(self, entries: Array | slice) -> Array:
        return self.key[entries] & (1 << _DAY_BITS) - 1

    def of_rows(self, rows: Array) -> tuple[Array, Array]:
        """The rows' entries, and each one's place in `rows`."""
        found = np.empty((2, 3 * len(rows)), np.int64)
        if (count := _of_rows(self._sorted, rows, found)) > found.shape[1]:
            _of_rows(self._sorted, rows, found := np.empty((2, count), np.int64))
        return self._places.take(found[0, :count]).astype(np.intp), found[1, :count]

    def unconfirmed(self, entries: Array) -> Array:
        """The held final orders that no later statement has settled."""
        waiting = self.held[entries] & (self.final_at[entries] > self.stated_at[entries])
        quantity: Array = self.final[entries] * waiting
        return quantity

    def placed(self, entries: Array) -> Array:
        """A final order adds to what was placed before it, and yields to a later statement.
        Nobody is taken to have placed a held one."""
        counts = ~self.held[entries] & (self.final_at[entries] > self.stated_at[entries])
        quantity: Array = self.stated[entries] + self.final[entries] * counts
        return quantity

    def unreceived(self, entries: Array) -> Array:
        quantity: Array = np.maximum(self.placed(entries) - self.received[entries], 0)
        return quantity

    def outstanding(self, entries: Array) -> Array:
        quantity: Array = self.unreceived(entries) * ~self.delivered[entries]
        return quantity

    def beside(self, entries: Array, days: int) -> Array:
        """The same store-items' entries so many days later, or -1."""
        return self.find(self.key[entries] + days)

    def entries(self, rows: Array, days: Array) -> Array:
        """The distinct entries of these deliveries, which are in the book."""
        return np.unique(self.find(_keys(rows, days)))

    def overrides(self, rows: Array, days: Array) -> Array:
        """Cases, or -1."""
        entries = self.find(_keys(rows, np.maximum(days, 0)))
        return np.where(entries >= 0, self.override_cases[entries] if self.size else -1, -1)

    def state_order(self, rows: Array, days: Array, at: Array, quantity: Array) -> None:
        """Of two statements at one instant the smaller holds, and the entry is disputed."""
        entries = self.add(_keys(rows, days))
        np.add.at(self.all_stated, entries, (np.maximum(quantity, 0) // 1000).astype(np.uint32))
        at = np.concatenate([at, self.stated_at[entries]])
        quantity = np.concatenate([quantity, self.stated[entries]])
        disputed = np.concatenate([np.zeros(len(entries), bool), self.disputed[entries]])
        entries = np.tile(entries, 2)
        latest = last_per_group(entries, at, -quantity)
        won = entries[latest]
        self.stated[won], self.stated_at[won], self.disputed[won] = quantity[latest], at[latest], 0
        disputed |= quantity != self.stated[entries]
        self.disputed[entries[disputed & (at == self.stated_at[entries])]] = True

    def state_override(self, rows: Array, days: Array, at: Array, cases: Array) -> None:
        self._keep_latest("override_cases", "override_at", _keys(rows, days), at, cases)

    def place_final(
        self, rows: Array, days: Array, at: Array, quantity: Array, held: Array
    ) -> None:
        entries = self.add(_keys(rows, days))
        self.final[entries], self.final_at[entries], self.held[entries] = quantity, at, held

    def receive(
        self, rows: Array, days: Array, at: Array, quantity: Array, partial: Array, undated: Array
    ) -> None:
        entries = self.add(_keys(rows, days))
        np.add.at(self.received, entries, quantity)
        np.maximum.at(self.received_at, entries, at)
        self.delivered[entries[~partial]] = self.undated[entries[undated]] = True

    def _keep_latest(self, value: str, time: str, keys: Array, at: Array, values: Array) -> None:
        """Of two statements at one instant the larger holds, so arrival order never matters."""
        entries = self.add(keys)
        at = np.concatenate([at, self[time][entries]])
        values = np.concatenate([values, self[value][entries]])
        entries = np.tile(entries, 2)
        latest = last_per_group(entries, at, values)
        self[value][entries[latest]], self[time][entries[latest]] = values[latest], at[latest]
