"""Numbers that rows take from the catalog, such as their plan or account. They are not stored."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.state.columns import Column, Columns


class Following(Columns):
    numbers = Column("numbers", np.int32, fill=-1)

    def __init__(self, world: World) -> None:
        super().__init__("following")
        self._world, self._revision = world, 0

    def take_outdated(self) -> Array:
        """The rows that are new, or whose supply has been restated, since the last call."""
        rows, catalog, known = self._world.rows, self._world.catalog, self.size
        self.grow(len(rows))
        outdated = np.arange(known, self.size)
        if self._revision < catalog.resupplied.latest:
            restated = catalog.resupplied.since(self._revision, rows.item[:known])
            outdated = np.append(np.flatnonzero(restated), outdated)
            self._revision = catalog.resupplied.latest
        return outdated


def distinct(numbers: Array) -> tuple[Array, Array]:
    """`np.unique` with its inverse, without a sort, for small numbers from 0 up."""
    present = np.bincount(numbers) > 0
    return np.flatnonzero(present), (np.cumsum(present) - 1).take(numbers)
