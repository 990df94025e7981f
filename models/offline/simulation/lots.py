"""Stock by age. `units[k]` can be sold today and for k more days, with a column for each shelf."""

from dataclasses import dataclass

import numpy as np

from shelfcast.models.core.arrays import Array

# What keeps longer than this is taken never to expire.
LONGEST_LIFE = 60


@dataclass
class Lots:
    """`life` has one value a column, and counts the day of delivery. The last lot never ages."""

    life: Array
    units: Array  # [days left, column]

    @staticmethod
    def empty(life: Array, dtype: type = np.float32) -> "Lots":
        lots = life.max(initial=1, where=life <= LONGEST_LIFE) + 1
        return Lots(np.minimum(life, lots), np.zeros((lots, len(life)), dtype))

    def of(self, columns: Array) -> "Lots":
        """A copy."""
        return Lots(self.life[columns], self.units.take(columns, axis=1))

    @property
    def total(self) -> Array:
        total: Array = self.units.sum(axis=0)
        return total

    def receive(self, units: Array) -> None:
        self.units[self.life - 1, np.arange(len(self.life))] += units

    def take(self, wanted: Array, freshest: bool = False) -> Array:
        """Removes up to `wanted`, the oldest first unless `freshest`. Returns what was lacking."""
        lacking = np.maximum(wanted, 0).astype(self.units.dtype)
        for lot in self.units[::-1] if freshest else self.units:
            taken = np.minimum(lot, lacking)
            lot -= taken
            lacking -= taken
        return lacking

    def sell(self, wanted: Array, freshest_share: Array | float) -> Array:
        """Returns the units that shoppers did not find."""
        picked = wanted * freshest_share
        return self.take(wanted - picked + self.take(picked, freshest=True))

    def end_day(self) -> Array:
        """Returns what expired."""
        expired: Array = self.units[0].copy()
        ageing = self.units[:-1]
        ageing[:-1], ageing[-1] = ageing[1:], 0
        return expired

    def set_total(self, units: Array) -> None:
        """A count says nothing of age, so a difference is taken to be in the oldest stock."""
        self.take(self.total - units)
        oldest = np.where(self.total > 0, (self.units > 0).argmax(axis=0), (self.life - 1) // 2)
        oldest = np.where(self.life == len(self.units), self.life - 1, oldest)
        self.units[oldest, np.arange(len(self.life))] += np.maximum(units - self.total, 0)
