"""Shelfcast in stores that count by its list."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.offline.simulation.streamed import Streamed


class CountingByList(Streamed):
    """At closing, each store counts as many items as its rota has, from the top of `count_list`.
    Where the list is shorter, the rota fills it up."""

    def to_count(self, day: int, rota: Array) -> Array:
        store = self._market.store
        self._tick(self._market.midnight(day + 1) - 1, ordering=True)
        self._shard.redraft()
        drafts, value = self._with_rows(self._shard.recommend()), np.zeros(len(store))
        value[drafts["row"].to_numpy()] = drafts["count_value"].to_numpy()
        ranked = np.lexsort((~np.isin(np.arange(len(store)), rota), -value, store))
        place = np.arange(len(store)) - np.searchsorted(store[ranked], store[ranked])
        allowed = np.bincount(store[rota], minlength=store.max() + 1)
        return np.sort(ranked[place < allowed[store[ranked]]])
