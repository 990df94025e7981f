"""Changes of an item's status that take effect at a stated time."""

from dataclasses import dataclass

import numpy as np

from shelfcast.models.core.arrays import Array, expand_ranges
from shelfcast.models.core.clock import STEP
from shelfcast.models.core.state.columns import Column
from shelfcast.models.core.state.names import Facts

# A key is the store, the item, the quarter hour, and whether that is on the store's wall clock.
_ITEM_BITS, _TIME_BITS = 20, 25


@dataclass(frozen=True)
class Changes:
    """A store is -1 for the whole chain. Times are epoch milliseconds."""

    stores: Array
    items: Array
    starts: Array
    is_local: Array
    stated_at: Array
    status: Array


def _first_keys(stores: Array, items: Array) -> Array:
    keys: Array = ((stores.astype(np.int64) + 1 << _ITEM_BITS) + items) << _TIME_BITS
    return keys


class StatusChanges(Facts):
    """An item may have several to come. Of two for one time, the later statement holds."""

    values = Column("values", np.float64, fill=np.nan, fields=("status",))
    stated_at = Column("stated_at", np.int64, fields=("status",))

    def state(self, new: Changes) -> None:
        steps = np.clip(-(-new.starts // STEP), 0, (1 << _TIME_BITS - 1) - 1)
        keys = _first_keys(new.stores, new.items) + 2 * steps + new.is_local
        self.merge(keys, new.stated_at, new.status[:, None])

    def of(self, stores: Array, items: Array) -> tuple[Changes, Array]:
        """The changes stated for exactly these pairs, and each one's place among the pairs."""
        edges = (_first_keys(stores, items + after) for after in (0, 1))
        first, end = (np.searchsorted(self._sorted, edge) for edge in edges)
        places, owners = expand_ranges(first, end - first)
        return self._at(self._places[places]), owners

    def take_before(self, instant: int) -> Changes:
        """Remove those that were stated and have started by then. They come in order of time."""
        changes = self._at(np.arange(self.size))
        old = np.maximum(changes.starts, changes.stated_at) < instant
        taken = self._at(self._places[old[self._places]])
        self.keep(~old)
        return taken

    def _at(self, entries: Array) -> Changes:
        pairs, time = np.divmod(self.key[entries], 1 << _TIME_BITS)
        stores, items = np.divmod(pairs, 1 << _ITEM_BITS)
        stated = (self.stated_at[entries, 0], self.values[entries, 0])
        return Changes(stores - 1, items, time // 2 * STEP, time % 2 == 1, *stated)
