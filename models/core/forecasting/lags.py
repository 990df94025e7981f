"""Idioms for arrays that have days first and rows last."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.kernels import FlagTable, FloatTable, OutFloats, OutTable, kernel

# So many rows of days stay in the processor's nearest cache.
_BLOCK = 64


def by_day(values: Array, first: int = 0, end: int | None = None) -> Array:
    """[rows, days] from day `first` up to `end`, as single-precision [days, rows]."""
    out = np.empty(values[:, first:end].shape[::-1], np.float32)
    _transpose(values, first, out)
    return out


@kernel
def _transpose(values: FloatTable, first: int, out: OutTable) -> None:
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK]
        for day in range(len(out)):
            line, source = out[day, start:], np.uint64(first + day)
            for row in range(len(block)):
                line[row] = block[row, source]


def summed(left: Array, right: Array) -> Array:
    """Per row, the sum of products over days."""
    total: Array = np.einsum("dn,dn->n", left, right)
    return total


def running_sum(values: Array) -> Array:
    """In place over days. numpy's `cumsum` is slow along that axis."""
    for day in range(1, len(values)):
        values[day] += values[day - 1]
    return values


def leading(flags: Array) -> Array:
    """[rows]: how many of the first days in a row are flagged."""
    count = np.zeros(flags.shape[1], np.float32)
    _count_leading(flags, count)
    return count


@kernel
def _count_leading(flags: FlagTable, count: OutFloats) -> None:
    for day in range(len(flags)):
        for row in range(len(count)):
            count[row] += flags[day, row] & (count[row] == np.float32(day))
