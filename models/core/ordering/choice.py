"""Whole cases from the scenarios, and what any number of cases is expected to cost."""

from dataclasses import dataclass

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.kernels import Flags, Floats, FloatTable, Ints, OutFloats, kernel, step
from shelfcast.models.core.ordering.scenarios import AT_MOST, CHANCES, WEIGHTS

# A display is filled only with units whose chance of expiring is no higher than this.
PRESENTATION_RISK = 0.05
# A draft keeps its last count until the need has moved this far past the point of change.
STEADY_CASES = 0.25
STEADY_SHARE = 0.02
_FLOAT_SLACK, _ZERO = 1e-4, np.float32(0)
_STEPS = np.append(0, AT_MOST).astype(np.float32)


@dataclass(frozen=True)
class Choice:
    """Quantities are units that arrive. Costs are relative to that of a wasted unit."""

    need: Array  # [row, scenario]: what the order must cover until the next delivery
    sellable: Array  # [row, scenario]: what it can sell before it expires
    displaced: Array  # the present stock that expires because shoppers prefer the order
    margin: Array
    holding: Array
    case_size: Array

    @property
    def room(self) -> Array:
        """What a display may take."""
        return self.sellable[:, CHANCES.index(PRESENTATION_RISK)]

    def cost(self, cases: Array, rows: Array) -> Array:
        costs, units = np.empty(len(rows), np.float32), cases * self.case_size[rows]
        terms = (self.need, self.sellable, self.displaced, self.margin, self.holding)
        _costs(*terms, WEIGHTS, rows, units, costs)
        return costs

    def least_cost(self) -> Array:
        """The first unit x that costs more than it earns:
        margin * P(need > x) <= holding * P(need <= x) + P(sellable <= x)."""
        units = np.empty(len(self.need), np.float32)
        _least_cost(self.need, self.sellable, self.margin, self.holding, _STEPS, units)
        return units

    def cases(
        self, target: Array, by_cost: Array, for_display: Array, min_cases: Array, previous: Array
    ) -> Array:
        """Next to `target`: the cheaper count, or else the one above. `previous` may be -1."""
        cases = np.empty(len(target), np.float32)
        _whole_cases(
            self.need, self.sellable, self.displaced, self.margin, self.holding, WEIGHTS,
            self.case_size, target, by_cost, for_display, self.room, min_cases, previous, cases,
        )  # fmt: skip
        return cases.astype(np.float64)


@step
def _cost(
    need: Array, sellable: Array, displaced: Array, margin: Array, holding: Array, weights: Array,
    row: int, units: np.float32,
) -> np.float32:  # fmt: skip
    short = wasted = _ZERO
    for each in range(len(weights)):
        short += weights[each] * max(need[row, each] - units, _ZERO)
        wasted += weights[each] * max(units - sellable[row, each], _ZERO)
    wasted += min(max(units, _ZERO), displaced[row])
    return np.float32((margin[row] + holding[row]) * short + holding[row] * units + wasted)


@kernel
def _costs(
    need: FloatTable, sellable: FloatTable, displaced: Floats, margin: Floats, holding: Floats,
    weights: Floats, rows: Ints, units: Floats, costs: OutFloats,
) -> None:  # fmt: skip
    for at in range(len(rows)):
        costs[at] = _cost(need, sellable, displaced, margin, holding, weights, rows[at], units[at])


@kernel
def _least_cost(
    need: FloatTable, sellable: FloatTable, margin: Floats, holding: Floats, steps: Floats,
    units: OutFloats,
) -> None:  # fmt: skip
    """Both chances step at the scenarios. For each step of the first, some step of the second
    tips the balance; the answer is the lowest x that has passed such a pair."""
    count = need.shape[1]
    for row in range(len(need)):
        lowest, tipping = np.float32(np.inf), 0
        for passed in range(count, -1, -1):
            bearable_waste = margin[row] - (margin[row] + holding[row]) * steps[passed]
            while tipping <= count and bearable_waste > steps[tipping]:
                tipping += 1
            if tipping > count:
                break
            wasting = sellable[row, tipping - 1] if tipping else np.float32(-np.inf)
            lowest = min(lowest, max(need[row, passed - 1], wasting) if passed else wasting)
            if wasting >= lowest:
                break
        units[row] = lowest


@step
def _at_least(cases: float, minimum: float) -> float:
    return max(cases, minimum) if cases > 0 else 0.0


@kernel
def _whole_cases(
    need: FloatTable, sellable: FloatTable, displaced: Floats, margin: Floats, holding: Floats,
    weights: Floats, case_size: Floats, target: Floats, by_cost: Flags, for_display: Floats,
    room: Floats, min_cases: Floats, previous: Ints, found: OutFloats,
) -> None:  # fmt: skip
    for row in range(len(need)):
        size, least, last = case_size[row], min_cases[row], previous[row]
        # The count as things stand and then, for a draft, had the need been `extra` units higher.
        extra = 0.0
        for is_check in range(2):
            wanted = max(target[row] + extra, 0) / size
            cases = _at_least(np.ceil(wanted - _FLOAT_SLACK), least)
            if by_cost[row] and cases > 0:
                below, lowest = np.floor(wanted) * (wanted >= least), np.float32(np.inf)
                # Any order makes shoppers pass older stock by, so none at all may be cheapest.
                for place in range(3 if below > 0 and displaced[row] > 0 else 2):
                    count = cases if place == 0 else below if place == 1 else 0.0
                    units = np.float32(count * size - extra)
                    cost = _cost(need, sellable, displaced, margin, holding, weights, row, units)
                    if cost <= lowest:
                        cases, lowest = count, cost
            if for_display[row] + extra > 0:
                most = np.floor((room[row] + extra) / size)
                shown = _at_least(np.ceil((for_display[row] + extra) / size - _FLOAT_SLACK), least)
                cases = max(cases, min(shown, most * (most >= least)))
            if is_check:
                found[row] = last if extra * (cases - last) >= 0 else found[row]
                break
            found[row] = cases
            if last < 0 or last == cases or 0 < last < least:
                break
            band = max(STEADY_CASES * size, STEADY_SHARE * target[row])
            extra = band if last > cases else -band
