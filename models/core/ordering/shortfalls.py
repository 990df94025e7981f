"""How the need's scenarios move when, with some chance, a further span must be covered too."""

from dataclasses import replace
from functools import cache
from math import erf

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.ordering.scenarios import CHANCES, SCORES, TINY, Demand, Need

_MISSING = np.array([0, 0.005, 0.01, 0.02, 0.03, 0.045, 0.06, 0.08, 0.11, 0.15, 0.2, 0.3])
_SPREADS = np.array([0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.55, 0.75, 1, 1.5, 2.5])


@cache
def _table() -> Array:
    """[scenario, chance, spread]: quantiles of a mixture of two normals, less the first's.
    The unit is the further span's demand."""
    scores = np.linspace(-8, 8, 641)
    below = np.array([(1 + erf(score / 2**0.5)) / 2 for score in scores])
    table = np.zeros((len(CHANCES), len(_MISSING), len(_SPREADS)), np.float32)
    for column, spread in enumerate(_SPREADS):
        units = np.linspace(-4 * spread, 1 + 7 * spread, 400)
        one = np.interp(units / spread, scores, below)
        # Two spans vary a little more than independent ones would.
        both = np.interp((units - 1) / (1.55 * spread), scores, below)
        for place, chance in enumerate(_MISSING[1:], 1):
            mixed = (1 - chance) * one + chance * both
            table[:, place, column] = np.interp(CHANCES, mixed, units) - SCORES * spread
    return np.maximum(table, 0)


def _nearest(values: Array, knots: Array) -> Array:
    return np.searchsorted((knots[1:] + knots[:-1]) / 2, values)


def with_further_span(
    demand: Demand, need: Need, start: Array, end: Array, chance: Array | float
) -> Need:
    """The need if, with this chance, it must also cover the days from `start` until `end`."""
    end = np.clip(end, start, len(demand.daily))
    further = demand.expected_before(end) - demand.expected_before(start)
    # About one standard deviation.
    spread = need.scenario_demand[CHANCES.index(0.85)] - need.scenario_demand[CHANCES.index(0.5)]
    places = _nearest(np.asarray(chance), _MISSING), _nearest(spread / (further + TINY), _SPREADS)
    return replace(need, scenarios=need.scenarios + further * _table()[:, *places])
