"""Store-items. Every per-store-item table has one row for each, in this order."""

import numpy as np

from shelfcast.models.core.arrays import Array, expand_ranges
from shelfcast.models.core.kernels import Int32s, Ints, OutInt32s, kernel, step
from shelfcast.models.core.memo import Memo
from shelfcast.models.core.state.columns import Column
from shelfcast.models.core.state.names import Keyed, pair_keys

MAX_ROWS = 5_000_000
# Under this fraction of the rows, sorting them is quicker than a pass over all.
_FEW = 4


@step
def _bisect(keys: Array, key: int, low: int, high: int) -> int:
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if keys[middle] < key else (low, middle)
    return low


@kernel
def _find(keys: Ints, places: Int32s, wanted: Ints, rows: OutInt32s) -> None:
    """A store's items are spread about evenly, so the search starts where the item should be."""
    store, first, end, density = -1, 0, 0, 0.0
    for line in range(len(wanted)):
        key, rows[line] = wanted[line], -1
        if key >> 32 != store and key >= 0:
            store = key >> 32
            first = _bisect(keys, store << 32, 0, len(keys))
            end = _bisect(keys, store + 1 << 32, 0, len(keys))
            density = (end - first - 1) / max(keys[end - 1] - keys[first], 1) if first < end else 0
        if first == end or not keys[first] <= key <= keys[end - 1]:
            continue
        at, reach = min(first + int((key - keys[first]) * density + 0.5), end - 1), 8
        if keys[at] != key:
            while not keys[max(at - reach, first)] <= key <= keys[min(at + reach, end - 1)]:
                reach *= 8
            at = _bisect(keys, key, max(at - reach, first), min(at + reach, end - 1))
        if keys[at] == key:
            rows[line] = places[at]


class Rows(Keyed):
    store = Column("store", np.int32)
    item = Column("item", np.int32)

    def restored(self) -> None:
        super().restored()
        self._last_asked: Memo[Array] = Memo()

    def find_pairs(self, stores: Array, items: Array) -> Array:
        keys = pair_keys(stores, items)
        rows = np.empty(keys.shape, np.int32)
        _find(self._sorted, self._places, keys.ravel(), rows.reshape(-1))
        return rows

    def add_pairs(self, stores: Array, items: Array, limit: int = MAX_ROWS) -> Array:
        start = self.size
        rows = self.add(pair_keys(stores, items), limit)
        self.store[start:] = (self.key[start:] >> 32) - 1
        self.item[start:] = self.key[start:] & 0xFFFFFFFF
        return rows

    def of_stores(self, stores: Array) -> Array:
        """In the table's order. Do not change the result: the next caller may be given the same."""
        memo = self._last_asked.given(self.size, np.asarray(stores, np.intp).tobytes())
        if not memo:
            memo[None] = self._of_stores(stores)
        return memo[None]

    def _of_stores(self, stores: Array) -> Array:
        stores = np.unique(stores).astype(np.int64)
        first, end = (self._sorted.searchsorted(pair_keys(stores + more, 0)) for more in (0, 1))
        if (end - first).sum() > len(self) // _FEW:
            return np.flatnonzero(np.isin(self.store, stores, kind="table"))
        return np.sort(self._places[expand_ranges(first, end - first)[0]]).astype(np.intp)

    def of_items(self, items: Array) -> Array:
        return np.flatnonzero(np.isin(self.item, items, kind="table"))
