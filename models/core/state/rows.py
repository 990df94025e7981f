"""Store-items. Every per-store-item table has one row for each, in this order."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.state.columns import Column
from shelfcast.models.core.state.names import Keyed, pair_keys

MAX_ROWS = 5_000_000


class Rows(Keyed):
    store = Column("store", np.int32)
    item = Column("item", np.int32)

    def find_pairs(self, stores: Array, items: Array) -> Array:
        return self.find(pair_keys(stores, items))

    def add_pairs(self, stores: Array, items: Array, limit: int = MAX_ROWS) -> Array:
        start = self.size
        rows = self.add(pair_keys(stores, items), limit)
        self.store[start:] = (self.key[start:] >> 32) - 1
        self.item[start:] = self.key[start:] & 0xFFFFFFFF
        return rows

    def of_stores(self, stores: Array) -> Array:
        return np.flatnonzero(np.isin(self.store, stores, kind="table"))

    def of_items(self, items: Array) -> Array:
        return np.flatnonzero(np.isin(self.item, items, kind="table"))
