"""The events already applied, as sorted hashes, for as long as a repeat would be accepted."""

import numpy as np

from shelfcast.models.core.arrays import Array, find_sorted
from shelfcast.models.core.clock import LATE_SALE_DAYS
from shelfcast.models.core.state.columns import Column, Columns
from shelfcast.models.core.state.part import Part


class _Hashes(Columns):
    key = Column("key", np.uint64)
    day = Column("day", np.uint16)

    def insert(self, keys: Array, days: Array) -> None:
        order = np.argsort(keys)
        slots = np.searchsorted(self.key, keys[order])
        self.load(
            {
                "key": np.insert(self.key, slots, keys[order]),
                "day": np.insert(self.day, slots, days[order]),
            }
        )


class Seen(Part):
    """Today's hashes are kept apart, so that an insert and a checkpoint touch only those."""

    def __init__(self) -> None:
        self.recent = _Hashes("seen_today")
        self.earlier = _Hashes("seen_earlier")

    def is_new(self, keys: Array) -> Array:
        """True for the first of each key that has not been added."""
        distinct, first = np.unique(keys, return_index=True)
        known = find_sorted(self.recent.key, distinct)[1]
        known |= find_sorted(self.earlier.key, distinct)[1]
        new = np.zeros(len(keys), bool)
        new[first[~known]] = True
        return new

    def add(self, keys: Array, days: Array) -> None:
        self.recent.insert(keys, days)

    def forget_old(self, today: int) -> None:
        self.forget_before(today - LATE_SALE_DAYS)

    def forget_before(self, day: int) -> None:
        self.earlier.insert(self.recent.key, self.recent.day)
        self.earlier.keep(self.earlier.day >= day)
        self.recent.load({})
