"""Compiled versions of what numpy does slowly to tables of days and hours."""

import numpy as np
import pyarrow as pa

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


def widened(table: Array, rows: Array) -> Array:
    """Those rows of a half-precision table, in single precision."""
    out = np.empty((len(rows), table.shape[1]), np.float32)
    _widen(table.view(np.uint16), HALVES, rows, out)
    return out


def narrowed(values: Array) -> Array:
    """In half precision. numpy's own conversion is 50 times slower for a value near 0."""
    halves: Array = pa.array(values.ravel()).cast(pa.float16()).to_numpy()
    return halves.reshape(values.shape)


def sum_halves_by(groups: Array, table: Array, size: int) -> Array:
    """`sum_by` for a half-precision table."""
    sums = np.zeros((size, table.shape[1]), np.float32)
    _add_halves(table.view(np.uint16), HALVES, groups, sums)
    return sums


def row_medians(values: Array, mask: Array) -> Array:
    """`masked_median` for a great many short rows."""
    medians = np.empty(len(values), np.float32)
    _find_medians(values, mask, medians)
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
    ranked = np.empty(values.shape[1], np.float32)
    for row in range(len(values)):
        count = 0
        for column in range(values.shape[1]):
            if mask[row, column]:
                value, place = values[row, column], count
                while place and ranked[place - 1] > value:
                    ranked[place], place = ranked[place - 1], place - 1
                ranked[place], count = value, count + 1
        medians[row] = (ranked[(count - 1) // 2] + ranked[count // 2]) / 2 if count else 0
