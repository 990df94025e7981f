"""Numbers for ids and keys, given out in order of first appearance."""

import json
from itertools import repeat

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array, expand_ranges, find_sorted
from shelfcast.models.core.hashing import stable_hashes
from shelfcast.models.core.series import stated
from shelfcast.models.core.state.columns import Column, Columns

_IDS = ("store_ids", "item_ids")
_MANY_TEXTS = 2_000


class Names(Columns):
    """Texts and their numbers. A null, an unknown text and one past `limit` are -1."""

    json = Column("json", np.uint8)

    def __init__(self, stored_as: str, limit: int, *first: str) -> None:
        super().__init__(stored_as)
        self.limit = limit
        self.add(pl.Series(first, dtype=pl.String))

    def restored(self) -> None:
        self.texts: list[str] = []
        self._numbers: dict[str | None, int] = {}
        self.series = pl.Series(dtype=pl.String)
        self.hashes: Array = np.empty(0, np.uint64)
        self._table, self._tabled, self._found_slowly = pl.Enum([]), 0, 0
        self._remember(json.loads(b"[%b]" % self.json[:-1].tobytes()))
        if self.stored_as in _IDS:
            # Format 1 kept the spaces around an id, and its later events come without them.
            for text in filter(lambda text: text != text.strip(), self.texts):
                self._numbers.setdefault(text.strip(), self._numbers[text])

    def __len__(self) -> int:
        return len(self.texts)

    def find(self, texts: pl.Series) -> Array:
        if len(texts) < _MANY_TEXTS:
            return self._find_each(texts)
        # Polars looks up far faster, but its table cannot grow. A new one must have paid its way.
        if self._found_slowly >= len(self) > self._tabled:
            self._table, self._tabled, self._found_slowly = pl.Enum(self.series), len(self), 0
        codes = texts.cast(pl.String).cast(self._table, strict=False).to_physical().cast(pl.Int32)
        if not codes.has_nulls():
            return codes.to_numpy(writable=True)
        numbers = codes.fill_null(-1).to_numpy(writable=True)
        missing = np.flatnonzero((numbers < 0) & stated(texts))
        numbers[missing] = self._find_each(texts.gather(missing))
        self._found_slowly += len(missing)
        return numbers

    def _find_each(self, texts: pl.Series) -> Array:
        found = map(self._numbers.get, texts.to_list(), repeat(-1))
        return np.fromiter(found, np.int32, len(texts))

    def add(self, texts: pl.Series, limit: int | None = None) -> Array:
        numbers = self.find(texts)
        missing = numbers < 0
        if missing.sum() > texts.null_count():
            unknown = texts.filter(missing)
            room = max((limit or self.limit) - len(self), 0)
            new = unknown.drop_nulls().unique(maintain_order=True).head(room)
            if len(new):
                encoded = json.dumps(new.to_list(), separators=(",", ":"))[1:-1].encode() + b","
                self.append(json=np.frombuffer(encoded, np.uint8))
                self._remember(new.to_list())
                numbers[missing] = self.find(unknown)
        return numbers

    def text_of(self, numbers: Array) -> pl.Series:
        """Null where the number is negative or NaN."""
        known = numbers >= 0
        if known.all():
            return self.series[numbers.astype(np.uint32)]
        places = pl.Series(np.where(known, numbers, 0).astype(np.uint32))
        return self.series[places.scatter(np.flatnonzero(~known), None)]

    def _remember(self, new: list[str]) -> None:
        self._numbers.update(zip(new, range(len(self), len(self) + len(new)), strict=True))
        self.texts += new
        added = pl.Series(new, dtype=pl.String)
        self.series = pl.concat([self.series, added], rechunk=True)
        self.hashes = np.concatenate([self.hashes, stable_hashes(added)])


def pair_keys(stores: Array | int, others: Array | int) -> Array:
    """One key for a store (-1 is the whole chain) and an item or a day."""
    keys: Array = (np.asarray(stores, np.int64) + 1) << 32 | others
    return keys


class Keyed(Columns):
    """A table whose rows are found by an integer key."""

    key = Column("key", np.int64)

    def restored(self) -> None:
        self._places = np.argsort(self.key).astype(np.int32)
        self._sorted = self.key[self._places]

    def find(self, keys: Array) -> Array:
        """Each key's row, or -1."""
        if not self.size:
            return np.full(keys.shape, -1, np.int32)
        places, found = find_sorted(self._sorted, keys)
        return np.where(found, self._places[places], np.int32(-1))

    def between(self, first: Array, end: Array) -> tuple[Array, Array]:
        """The rows with a key from each `first` up to its `end`, and which range each is in."""
        start = self._sorted.searchsorted(first)
        places, ranges = expand_ranges(start, self._sorted.searchsorted(end) - start)
        return self._places[places], ranges

    def add(self, keys: Array, limit: int = 2**31 - 1) -> Array:
        """Each key's row, new if need be; -1 once there are `limit` rows."""
        rows = self.find(keys)
        missing = rows < 0
        if missing.any():
            distinct, first = np.unique(keys[missing], return_index=True)
            arrival = np.argsort(first)[: max(limit - self.size, 0)]
            by_key = np.argsort(arrival)
            new = distinct[arrival]
            slots = np.searchsorted(self._sorted, new[by_key])
            self._sorted = np.insert(self._sorted, slots, new[by_key])
            self._places = np.insert(self._places, slots, self.size + by_key)
            self.append(key=new)
            rows[missing] = self.find(keys[missing])
        return rows


class Facts(Keyed):
    """Fields per key, merged one by one: the latest statement of each holds. NaN is unstated.

    A subclass declares the columns `values` (float64) and `stated_at`, with the same `fields`.
    """

    def merge(self, keys: Array, at: Array, values: Array) -> None:
        rows = self.add(keys)
        order = np.argsort(at, kind="stable")
        for field in np.flatnonzero(~np.isnan(values).all(axis=0)):
            stated = order[~np.isnan(values[order, field])][::-1]
            latest = stated[np.unique(rows[stated], return_index=True)[1]]
            newer = latest[at[latest] >= self["stated_at"][rows[latest], field]]
            self["values"][rows[newer], field] = values[newer, field]
            self["stated_at"][rows[newer], field] = at[newer]

    def get(self, keys: Array, field: int | slice = slice(None)) -> Array:
        rows = self.find(keys)
        table = self["values"][:, field]
        if not self.size:
            return np.full((*keys.shape, *table.shape[1:]), np.nan)
        values: Array = table[rows]
        values[rows < 0] = np.nan
        return values

    def for_store(self, stores: Array, others: Array, field: int | slice = slice(None)) -> Array:
        """A store's own value, or else the chain's."""
        chain = self.get(pair_keys(-1, others), field)
        if not self.size or self._sorted[-1] < 1 << 32:
            return chain
        own = self.get(pair_keys(stores, others), field)
        return np.where(np.isnan(own), chain, own)
