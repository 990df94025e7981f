"""Compiled versions of what numpy does slowly to tables of days and hours."""

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.kernels import (
    HALVES,
    FlagTable,
    Floats,
    FloatTable,
    HalfTable,
    Ints,
    OutFloats,
    OutTable,
    kernel,
)

# As many numbers as the processor compares in one step.
_AT_ONCE = 8


def widened(table: Array, rows: Array) -> Array:
    """Those rows of a half-precision table, in single precision."""
    out = np.empty((len(rows), table.shape[1]), np.float32)
    _widen(table.view(np.uint16), HALVES, rows, out)
    return out


def narrowed(values: Array) -> Array:
    """In half precision. numpy's own conversion is 50 times slower for a value near 0."""
    halves: Array = pl.Series(values.ravel()).cast(pl.Float16).to_numpy()
    return halves.reshape(values.shape)


def sum_halves_by(groups: Array, table: Array, size: int) -> Array:
    """`sum_by` for a half-precision table."""
    sums = np.zeros((size, table.shape[1]), np.float32)
    _add_halves(table.view(np.uint16), HALVES, groups, sums)
    return sums


def masked_median(values: Array, mask: Array) -> Array:
    """The median of the masked values along a short last axis; 0 where there are none."""
    medians, width = np.empty(values.shape[:-1], np.float32), values.shape[-1]
    _find_medians(values.reshape(-1, width), mask.reshape(-1, width), medians.reshape(-1))
    return medians


@kernel
def _widen(table: HalfTable, halves: Floats, rows: Ints, out: OutTable) -> None:
    for n in range(len(rows)):
        for column in range(table.shape[1]):
            out[n, column] = halves[table[rows[n], column]]


@kernel
def _add_halves(table: HalfTable, halves: Floats, groups: Ints, sums: OutTable) -> None:
    for row in range(len(groups)):
        for column in range(table.shape[1]):
            sums[groups[row], column] += halves[table[row, column]]


@kernel
def _find_medians(values: FloatTable, mask: FlagTable, medians: OutFloats) -> None:
    """Counting has no branches, and so is quicker on short rows than sorting."""
    width = values.shape[1]
    chosen = np.empty(-(-width // _AT_ONCE) * _AT_ONCE, np.float32)
    for row in range(len(values)):
        count = 0
        for column in range(width):
            chosen[count] = values[row, column]
            count += mask[row, column]
        for place in range(count, len(chosen)):
            chosen[place] = np.inf
        # The middle two are neither below `low` nor above `high`.
        low, high = np.float32(-np.inf), np.float32(np.inf)
        for place in range(count):
            value = chosen[place]
            if low < value < high:
                smaller = no_larger = np.int32(0)
                for other in range(len(chosen)):
                    smaller = np.int32(smaller + (chosen[other] < value))
                    no_larger = np.int32(no_larger + (chosen[other] <= value))
                low = value if smaller <= (count - 1) // 2 else low
                high = value if no_larger > count // 2 else high
        medians[row] = (low + high) / 2 if count else 0
