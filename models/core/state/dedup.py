"""The events already applied, as sorted hashes, for as long as a repeat would be accepted."""

from typing import Annotated

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import LATE_SALE_DAYS
from shelfcast.models.core.kernels import Hashes, Ints, Of, OutFlags, OutHashes, kernel
from shelfcast.models.core.state.columns import Column, Columns
from shelfcast.models.core.state.part import Part

UNKNOWN_CONTENT = 0
_Shorts = Annotated[Array, Of(np.uint16)]
_OutShorts = Annotated[Array, Of(np.uint16, written=True)]


class _Hashes(Columns):
    key = Column("key", np.uint64)
    day = Column("day", np.uint16)
    # A short hash of what the event said, to tell a repeat from another event under the same id.
    content = Column("content", np.uint16, fill=UNKNOWN_CONTENT)

    def insert(self, key: Array, day: Array, content: Array) -> None:
        order = key.argsort()
        slots = self.key.searchsorted(key := key[order])
        self.grow(self.size + len(order))
        _merge(slots, key, day[order], content[order], self.key, self.day, self.content)


@kernel
def _merge(
    slots: Ints,
    new_keys: Hashes,
    new_days: _Shorts,
    new_contents: _Shorts,
    keys: OutHashes,
    days: _OutShorts,
    contents: _OutShorts,
) -> None:
    """As `np.insert` would, but into the room at the end of the same arrays."""
    end = len(keys) - len(slots)
    for new in range(len(slots) - 1, -1, -1):
        for back in range(end - slots[new]):
            old, to = np.uint64(end - 1 - back), np.uint64(end - back + new)
            keys[to], days[to], contents[to] = keys[old], days[old], contents[old]
        end, at = slots[new], slots[new] + new
        keys[at], days[at], contents[at] = new_keys[new], new_days[new], new_contents[new]


@kernel
def _compare(
    keys: Hashes,
    order: Ints,
    contents: _Shorts,
    recent_slots: Ints,
    recent_keys: Hashes,
    recent_contents: _Shorts,
    earlier_slots: Ints,
    earlier_keys: Hashes,
    earlier_contents: _Shorts,
    new: OutFlags,
    differs: OutFlags,
) -> None:
    """`keys` are sorted by `order`, and the slots say where each would be in either table."""
    start = 0
    while start < len(keys):
        key, first, end = keys[start], order[start], start + 1
        while end < len(keys) and keys[end] == key:
            first, end = min(first, order[end]), end + 1
        recent, earlier = recent_slots[start], earlier_slots[start]
        if earlier < len(earlier_keys) and earlier_keys[earlier] == key:
            original = earlier_contents[earlier]
        elif recent < len(recent_keys) and recent_keys[recent] == key:
            original = recent_contents[recent]
        else:
            original, new[first] = contents[first], True
        for place in range(start, end if original != UNKNOWN_CONTENT else start):
            own = contents[order[place]]
            differs[order[place]] = (own != UNKNOWN_CONTENT) & (own != original)
        start = end


class Seen(Part):
    """Today's hashes are kept apart, so that an insert and a checkpoint touch only those."""

    def __init__(self) -> None:
        self.recent = _Hashes("seen_today")
        self.earlier = _Hashes("seen_earlier")

    def is_new(self, keys: Array) -> Array:
        """True for the first of each key that has not been added."""
        return self.compare(keys, np.zeros(len(keys), np.uint16))[0]

    def compare(self, keys: Array, contents: Array) -> tuple[Array, Array]:
        """Which are new, and which say something else than the first event with their key did."""
        order, (new, differs) = keys.argsort(), np.zeros((2, len(keys)), bool)
        keys = keys[order]
        recent, earlier = (
            (table.key.searchsorted(keys), table.key, table.content)
            for table in (self.recent, self.earlier)
        )
        _compare(keys, order, contents, *recent, *earlier, new, differs)
        return new, differs

    def add(self, keys: Array, days: Array, contents: Array | None = None) -> None:
        contents = np.zeros(len(keys), np.uint16) if contents is None else contents
        self.recent.insert(key=keys, day=days, content=contents)

    def forget_old(self, today: int) -> None:
        self.forget_before(today - LATE_SALE_DAYS)

    def forget_before(self, day: int) -> None:
        self.earlier.insert(**self.recent.take(slice(None)))
        self.earlier.keep(self.earlier.day >= day)
        self.recent.load({})
