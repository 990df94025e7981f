"""The catalog's entries, and quick look-ups in them."""

from collections.abc import Iterator, Mapping

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.state.names import Facts, pair_keys

_FIRST_STORE_KEY = 1 << 32


class ItemFacts(Facts):
    """Keyed by store and item. Every draft reads it, so the chain's entries are indexed by item,
    and a field that no store states is not searched for."""

    def restored(self) -> None:
        super().restored()
        self.places = {name: place for place, name in enumerate(self.declared["values"].fields)}
        # Whether any entry of the chain, and any of a store, states each field.
        self.is_stated = np.zeros((2, len(self.places)), bool)
        self._note(self.key, self["values"])
        self._index()

    def merge(self, keys: Array, at: Array, values: Array) -> None:
        size = self.size
        super().merge(keys, at, values)
        self._note(keys, values)
        if (self.key[size:] < _FIRST_STORE_KEY).any():
            self._index()

    def _note(self, keys: Array, values: Array) -> None:
        stated, own = ~np.isnan(values), keys >= _FIRST_STORE_KEY
        self.is_stated |= [stated[~own].any(axis=0), stated[own].any(axis=0)]

    def _index(self) -> None:
        entries = np.flatnonzero(self.key < _FIRST_STORE_KEY)
        # Item -1 comes first, and the last place stands for all items that are newer.
        self._by_item = np.full(self.key[entries].max(initial=0) + 3, -1, np.int32)
        self._by_item[self.key[entries] + 1] = entries

    def of_chain(self, items: Array) -> Array:
        """Each item's chain-wide entry, or -1."""
        return self._by_item.take(items + 1, mode="clip")


class Fields(Mapping[str, Array]):
    """Some store-items' fields, each looked up when it is first read: the store's own value, or
    else the chain's, or else NaN."""

    def __init__(self, facts: ItemFacts, stores: Array, items: Array) -> None:
        self._facts, self._stores, self._items = facts, stores, items
        self._entries: dict[int, tuple[Array, Array]] = {}
        self._read: dict[str, Array] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._facts.places)

    def __len__(self) -> int:
        return len(self._facts.places)

    def __getitem__(self, name: str) -> Array:
        if name not in self._read:
            field = self._facts.places[name]
            by_chain, by_stores = self._facts.is_stated[:, field]
            values = self._in_scope(0, field) if by_chain else np.full(len(self._items), np.nan)
            if by_stores:
                own = self._in_scope(1, field)
                values = np.where(np.isnan(own), values, own)
            self._read[name] = values
        return self._read[name]

    def _in_scope(self, scope: int, field: int) -> Array:
        facts, items = self._facts, self._items
        if scope not in self._entries:
            found = facts.find(pair_keys(self._stores, items)) if scope else facts.of_chain(items)
            self._entries[scope] = found.astype(np.intp), np.flatnonzero(found < 0)
        entries, missing = self._entries[scope]
        values: Array = facts["values"][:, field][entries]
        values[missing] = np.nan
        return values
