"""The loops behind `Panel`. Arrays have rows last, and quantiles are [LEVELS, days, rows].

What a loop carries from day to day has an array of its own. A loop that reads one line of an array
and writes another is not vectorised.
"""

from typing import Annotated

import numpy as np
from numpy import float32 as f32

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.kernels import (
    FlagTable,
    FloatCube,
    Floats,
    FloatTable,
    Of,
    OutCube,
    OutFloats,
    OutTable,
    kernel,
)

_WIDEST_UNIT = f32(0.6)


@kernel
def add_shares(
    weights: FloatTable,
    counts: Floats,
    cell: Annotated[Array, Of(np.uint8, 2)],
    says: FloatCube,
    parts: OutTable,
    scale: OutFloats,
    shares: OutCube,
) -> None:
    """Divide each cell's count among the voices, by their [voice, cell] weights times their say."""
    for day in range(len(cell)):
        for row in range(len(scale)):
            total = f32(0)
            for voice in range(len(says)):
                parts[voice, row] = weights[voice, cell[day, row]] * says[voice, day, row]
                total += parts[voice, row]
            scale[row] = counts[cell[day, row]] / total
        for voice in range(len(says)):
            for row in range(len(scale)):
                shares[voice, day, row] += parts[voice, row] * scale[row]


@kernel
def weigh_steps(quantiles: FloatCube, share: FloatTable, total: OutFloats, out: OutCube) -> None:
    """What each day adds to a quantile counts by that day's share."""
    for level in range(len(out)):
        for row in range(len(total)):
            out[level, 0, row] = total[row] = quantiles[level, 0, row] * share[0, row]
        for day in range(1, len(share)):
            for row in range(len(total)):
                step = quantiles[level, day, row] - quantiles[level, day - 1, row]
                out[level, day, row] = total[row] = total[row] + step * share[day, row]


@kernel
def add_gamma(
    mean: FloatTable, spread: FloatTable, upper: FloatTable, scores: Floats, out: OutCube
) -> None:
    """A gamma distribution's quantiles, by Wilson and Hilferty's formula. The last day's stand
    for any later ones."""
    for day in range(out.shape[1]):
        own = min(day, len(mean) - 1)
        for level in range(len(out)):
            score, width = scores[level], upper[own] if scores[level] > 0 else spread[own]
            for row in range(mean.shape[1]):
                third = min(spread[own, row] * f32(1 / 3), f32(0.75))
                apart = score * min(width[row] * f32(1 / 3), f32(0.75))
                root = max(f32(1) - third * third + apart, f32(0))
                out[level, day, row] += root * root * root * mean[own, row]


@kernel
def shift_and_order(
    shifts: FloatCube,
    unit: FloatTable,
    is_open: FlagTable,
    earlier: OutTable,
    lower: OutFloats,
    out: OutCube,
) -> None:
    """`shifts` is [one day or several, LEVELS, rows], and `earlier` [LEVELS, rows] of zeros."""
    for day in range(out.shape[1]):
        for row in range(len(lower)):
            lower[row] = 0
        for level in range(len(out)):
            shift = shifts[min(day, 1), level]
            for row in range(len(lower)):
                # A polynomial for `exp`, since that would be ten times slower here.
                small = shift[row] * min(unit[day, row], _WIDEST_UNIT) * f32(1 / 8)
                factor = f32(1) + small + f32(0.5) * small * small
                factor *= factor
                factor *= factor
                value = max(out[level, day, row] * factor * factor, lower[row])
                value = max(value * f32(is_open[day, row]), earlier[level, row])
                out[level, day, row] = earlier[level, row] = lower[row] = value
