"""Sums over a group's past, as it stood on any day. Every feature of the past is read this way."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array

# More than any day number, so that a group and a day fit into one sortable integer.
_DAYS = 1 << 17


class RunningSums:
    """Rows count from their `end` day on, which is the day after their last."""

    def __init__(self, rows: pl.DataFrame, by: Sequence[str], values: Sequence[str]) -> None:
        daily = rows.select(*by, "end", *values).sort(*by, "end", maintain_order=True)
        daily = daily.group_by(*by, "end", maintain_order=True).sum()
        groups = daily.select(pl.struct(by).rle_id().cast(pl.Int64)).to_series()
        self._groups = daily.select(*by, group=groups).unique("group")
        self._by = list(by)
        self._keys = groups.to_numpy() * _DAYS + daily["end"].to_numpy()
        # Summed group by group, so that not even rounding depends on another group's future.
        totals = daily.select(pl.col(values).cast(pl.Float64).cum_sum().over(groups))
        self._totals = np.vstack([np.zeros(len(values)), totals.to_numpy()])

    def at(self, rows: pl.DataFrame, day: str = "cutoff") -> "Past":
        found = rows.select(self._by).join(
            self._groups, on=self._by, how="left", nulls_equal=True, maintain_order="left"
        )
        origin = found["group"].fill_null(-1).to_numpy() * _DAYS
        return Past(self._keys, self._totals, origin, rows[day].to_numpy())


class Past:
    """Each method gives one array per value that is summed, with one sum per row asked about."""

    def __init__(self, keys: Array, totals: Array, origin: Array, day: Array) -> None:
        self._keys, self._totals, self._origin, self._day = keys, totals, origin, day
        self._first = np.searchsorted(keys, origin)
        self._end = self._place(day)

    def within(self, days: int) -> Array:
        return self._sums(self._place(self._day - days), self._end)

    def latest(self, count: int) -> Array:
        """Over the last `count` days or weeks that have rows, however long ago."""
        return self._sums(np.maximum(self._end - count, self._first), self._end)

    def between(self, first: Array, last: Array) -> Array:
        """Rows that ended after `first` and by `last`, as far as they are known."""
        return self._sums(*(self._place(np.minimum(day, self._day)) for day in (first, last)))

    def days_since(self, oldest: bool = False) -> Array:
        """Since the newest row ended, or the oldest; NaN where there is none."""
        ends = np.append(self._keys, 0)[self._first if oldest else self._end - 1] - self._origin
        return np.where(self._end > self._first, self._day - ends, np.nan)

    def _place(self, day: Array) -> Array:
        keys = self._origin + np.clip(day, 0, _DAYS - 1)
        places: Array = np.searchsorted(self._keys, keys, "right")
        return places

    def _sums(self, start: Array, end: Array) -> Array:
        before, through = (self._totals[edge * (edge > self._first)] for edge in (start, end))
        sums: Array = (through - before).T
        return sums


def ratio(above: Array, below: Array) -> Array:
    """NaN where there is nothing to divide by."""
    return np.where(below > 1e-9, above / np.where(below > 1e-9, below, 1), np.nan)
