"""Growable tables of numpy columns. All state lives in these, so saving it is generic.

Tables and columns state the names that they are stored under, so a rename in the code changes
nothing on disk.
"""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from shelfcast.models.core.arrays import Array


class Per(StrEnum):
    """What a table has a row for. The shard grows all but `ENTRY` tables, which add their own."""

    STORE_ITEM = "store_item"
    STORE = "store"
    ITEM = "item"
    ENTRY = "entry"


class Column:
    """Declares a column of a `Columns` table: one value a row, or `width` of them.

    `fields` adds a last axis whose places are stored by name, so more can be added anywhere.
    """

    def __init__(
        self,
        stored_as: str,
        dtype: DTypeLike,
        width: int | None = None,
        fill: Any = 0,
        fields: tuple[str, ...] = (),
    ) -> None:
        self.stored_as, self.dtype = stored_as, np.dtype(dtype)
        self.fill, self.fields = fill, fields
        self.shape = tuple(size for size in (width, len(fields)) if size)

    def __set_name__(self, owner: type["Columns"], name: str) -> None:
        self.name = name
        owner.declared = {**owner.declared, name: self}

    def __get__(self, table: "Columns", owner: type) -> Array:
        # Only for type checkers: the table holds the view as an attribute, which is found first.
        return table[self.name]


class Columns:
    """A table whose columns are views: assign into them, and do not hold one across `grow`."""

    declared: ClassVar[dict[str, Column]] = {}

    def __init__(self, stored_as: str, per: Per = Per.ENTRY, size: int = 0) -> None:
        self.stored_as, self.per = stored_as, per
        self.capacity = 0
        self.buffers = {
            name: np.empty((0, *column.shape), column.dtype)
            for name, column in self.declared.items()
        }
        self._resize(0)
        self.grow(size)
        self.restored()

    def _resize(self, size: int) -> None:
        self.size = size
        self._views = {name: buffer[:size] for name, buffer in self.buffers.items()}
        vars(self).update(self._views)

    def restored(self) -> None:
        """Rebuild whatever is derived from the columns."""

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, name: str) -> Array:
        return self._views[name]

    def grow(self, size: int) -> None:
        """Have at least `size` rows; new ones hold their fill values."""
        if size <= self.size:
            return
        if size > self.capacity:
            # Spare capacity is never written, so the system does not back it with memory.
            self.capacity = size + size // 2
            for name, column in self.declared.items():
                larger = np.empty((self.capacity, *column.shape), column.dtype)
                larger[: self.size] = self[name]
                self.buffers[name] = larger
        for name, column in self.declared.items():
            self.buffers[name][self.size : size] = column.fill
        self._resize(size)

    def append(self, **values: Any) -> None:
        """Add rows. The first value gives their number; later ones may be scalars."""
        start = self.size
        self.grow(start + len(next(iter(values.values()))))
        for name, value in values.items():
            self[name][start:] = value

    def keep(self, which: Array) -> None:
        """Keep the rows that a mask or an array of positions selects, in that order."""
        places = np.flatnonzero(which) if which.dtype == bool else which
        if which.dtype == bool and len(places) == self.size:
            return
        for name in self.declared:
            self.buffers[name][: len(places)] = self[name].take(places, axis=0)
        self._resize(len(places))
        self.restored()

    def take(self, which: Array | slice) -> dict[str, Array]:
        return {name: self[name][which] for name in self.declared}

    def load(self, arrays: Mapping[str, Array]) -> None:
        """Adopt columns, by their names in the code; the others get their fill values.

        They must be writable, and are not copied.
        """
        self.capacity = max(map(len, arrays.values()), default=0)
        for name, column in self.declared.items():
            self.buffers[name] = (
                arrays[name].astype(column.dtype, copy=False)
                if name in arrays
                else np.full((self.capacity, *column.shape), column.fill, column.dtype)
            )
        self._resize(self.capacity)
        self.restored()


def shift_days(history: Array, rows: Array, today: Any = 0) -> None:
    """Age a lag-ordered column by a day: column 0 becomes column 1, and the oldest drops out."""
    history[rows, 1:] = history.take(rows, axis=0)[:, :-1]
    history[rows, 0] = today
