"""How the need's scenarios move when, with some chance, a further span must be covered too."""

from functools import cache
from math import erf

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.kernels import FloatCube, Floats, OutTable, kernel, step
from shelfcast.models.core.ordering.scenarios import CHANCES, SCORES, TINY, Demand, Need

_MISSING = np.array([0, 0.005, 0.01, 0.02, 0.03, 0.045, 0.06, 0.08, 0.11, 0.15, 0.2, 0.3])
_SPREADS = np.array([0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.55, 0.75, 1, 1.5, 2.5])


@cache
def _table() -> Array:
    """[chance, spread, scenario]: quantiles of a mixture of two normals, less the first's.
    The unit is the further span's demand."""
    scores = np.linspace(-8, 8, 641)
    below = np.array([(1 + erf(score / 2**0.5)) / 2 for score in scores])
    table = np.zeros((len(_MISSING), len(_SPREADS), len(CHANCES)), np.float32)
    for column, spread in enumerate(_SPREADS):
        units = np.linspace(-4 * spread, 1 + 7 * spread, 400)
        one = np.interp(units / spread, scores, below)
        # Two spans vary a little more than independent ones would.
        both = np.interp((units - 1) / (1.55 * spread), scores, below)
        for place, chance in enumerate(_MISSING[1:], 1):
            mixed = (1 - chance) * one + chance * both
            table[place, column] = np.interp(CHANCES, mixed, units) - SCORES * spread
    return np.maximum(table, 0)


@step
def _nearest(value: float, knots: Array) -> int:
    place = 0
    for knot in range(1, len(knots)):
        place += 2 * value > knots[knot - 1] + knots[knot]
    return place


@kernel
def _add(table: FloatCube, chances: Floats, spreads: Floats, units: Floats, need: OutTable) -> None:
    for row in range(len(need)):
        chance, spread = _nearest(chances[row], _MISSING), _nearest(spreads[row], _SPREADS)
        further = units[row]
        for each in range(need.shape[1]):
            need[row, each] += further * table[chance, spread, each]


def add_further_span(
    demand: Demand, need: Need, start: Array, end: Array, chance: Array | float
) -> None:
    """With this chance, the need must also cover the days from `start` until `end`."""
    end = np.minimum(np.maximum(end, start), demand.before.shape[1] - 1)
    further = demand.expected_before(end) - demand.expected_before(start)
    # About one standard deviation.
    high, median = (need.scenario_demand[:, CHANCES.index(level)] for level in (0.85, 0.5))
    chances = np.broadcast_to(chance, len(end))
    _add(_table(), chances, (high - median) / (further + TINY), further, need.scenarios)
