"""How much more stock a span of days needs, from a very slow to a very busy outcome."""

from dataclasses import dataclass
from itertools import pairwise
from statistics import NormalDist

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.forecasting.forecast import LEVELS
from shelfcast.models.core.kernels import Floats, FloatTable, Ints, OutFloats, OutTable, kernel

# Closer at the top, where most orders are decided.
CHANCES = (0.005, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7,
           0.8, 0.85, 0.9, 0.95, 0.98, 0.995, 0.999)  # fmt: skip
_NORMAL = NormalDist()
SCORES = np.array([_NORMAL.inv_cdf(chance) for chance in CHANCES])
# Each scenario stands for the outcomes that are nearer to it than to its neighbours.
AT_MOST = np.array([*(_NORMAL.cdf((low + high) / 2) for low, high in pairwise(SCORES)), 1.0])
WEIGHTS = np.diff(AT_MOST, prepend=0).astype(np.float32)
TINY = np.float32(1e-6)
_ZERO = np.float32(0)
# One more scenario is played after these, in which demand is as expected.
_COUNT, _PLAYED_SCORES = len(CHANCES), np.append(SCORES, 0).astype(np.float32)
_LOW, _HIGH = CHANCES.index(0.2), CHANCES.index(0.8)


def normal_scores(chances: Array) -> Array:
    distinct, which = np.unique(chances, return_inverse=True)
    return np.array([_NORMAL.inv_cdf(chance) for chance in distinct.tolist()])[which]


def between(knots: Array, scores: Array) -> tuple[Array, Array]:
    """The knot below each score, and how far on the score lies. The end segments run on."""
    below = np.clip(np.searchsorted(knots, scores) - 1, 0, len(knots) - 2)
    return below, (scores - knots[below]) / (knots[below + 1] - knots[below])


_BELOW, _ONWARD = between(normal_scores(np.array(LEVELS, float).round(6)), SCORES)


@kernel
def _accumulate(daily: FloatTable, before: OutTable, late_pace: OutFloats) -> None:
    for row in range(len(daily)):
        total = last_week = before[row, 0] = _ZERO
        for day in range(HORIZON_DAYS):
            units = max(daily[row, day], _ZERO)
            total += units
            last_week += units if day >= HORIZON_DAYS - 7 else _ZERO
            before[row, day + 1] = total
        late_pace[row] = last_week / 7
        for day in range(HORIZON_DAYS, before.shape[1] - 1):
            before[row, day + 1] = before[row, day] + late_pace[row]


@kernel
def _interpolate(known: FloatTable, below: Ints, onward: Floats, found: OutTable) -> None:
    for row in range(len(known)):
        for each in range(_COUNT):
            place = np.uint32(below[each])
            low, high = known[row, place], known[row, place + 1]
            found[row, each] = max(low + onward[each] * (high - low), _ZERO)


class Demand:
    """A forecast that runs on for `days` days, at the pace of its last week."""

    def __init__(self, quantiles: Array, daily: Array, days: int) -> None:
        self._quantiles, self.rows = quantiles, np.arange(len(daily))
        # [row, day]: what is expected from now until the start of each day.
        self.before = np.empty((len(daily), max(days, HORIZON_DAYS) + 1), np.float32)
        self.late_pace = np.empty(len(daily), np.float32)
        _accumulate(daily, self.before, self.late_pace)

    def expected_before(self, day: Array) -> Array:
        return self.before.take(self.rows * self.before.shape[1] + day)

    def quantiles_before(self, day: Array) -> Array:
        """[row, level]: demand from now until the start of `day`, at each of LEVELS."""
        reach = np.minimum(day, HORIZON_DAYS)
        known: Array = self._quantiles[self.rows, reach - 1]
        if (reach < day).any():
            longer = (self.expected_before(day) + TINY) / (self.expected_before(reach) + TINY)
            known *= longer[:, None]
        return known

    def scenarios_before(self, day: Array) -> Array:
        """[scenario, row]: the same at each of CHANCES."""
        found = np.empty((len(day), _COUNT), np.float32)
        _interpolate(self.quantiles_before(day), _BELOW, _ONWARD, found)
        return found.T


@dataclass(frozen=True)
class Supply:
    """Stock and open orders. `doubt` is the standard deviation of the stock's error."""

    on_hand: Array
    doubt: Array
    # [day, row]. `in_date[k]` is how much of what has arrived by day k can be sold after it.
    arriving: Array
    in_date: Array
    freshest: Array | float = 0.0  # the share of shoppers who take the freshest
    # Of an order, the share that arrives if any does, and the chance that none does.
    fill: Array | float = 1.0
    missing: Array | float = 0.0


@dataclass(frozen=True)
class Need:
    """Units short in a span of days if nothing more is ordered; negative where some are left."""

    scenarios: Array  # [row, scenario]
    expected: Array  # when demand is as expected
    demand: Array  # expected in the span
    scenario_demand: Array  # [row, scenario]
    # The present stock that is expected to expire only because shoppers pass it by for the order.
    displaced: Array


@dataclass(frozen=True)
class Freshness:
    """The order is the freshest stock from its delivery until `superseded`."""

    shelf_life: Array
    superseded: Array
    share: Array  # of shoppers who take the freshest


def need_between(
    demand: Demand, supply: Supply, start: Array, end: Array, fresh: Freshness
) -> Need:
    """Plays each scenario day by day: expired stock is gone, and sales lost before `start` stay
    lost. Most shoppers take the oldest stock, and those who take the freshest leave more to expire.

    A scenario's total until `end` is the forecast's quantile. The span gets the square root of
    its share of the deviation, as independent days would, and the days before it get the rest.
    """
    if end.max(initial=0) > min(
        len(supply.arriving), len(supply.in_date), len(demand.before.T) - 1
    ):
        raise ValueError("The span ends after the last day of its demand or its supply.")
    (needs, within), (expected, inside, displaced) = (
        np.empty((2, len(end), _COUNT), np.float32),
        np.empty((3, len(end)), np.float32),
    )
    _play(
        demand.before, demand.scenarios_before(end).T, start, end,
        supply.on_hand, supply.doubt, supply.arriving.T, supply.in_date.T,
        fresh.shelf_life, fresh.superseded, fresh.share,
        np.empty((5, _COUNT + 1), np.float32), needs, expected, inside, within, displaced,
    )  # fmt: skip
    return Need(needs, expected, inside, within, displaced)


# The rows of `_play`'s scratch table. A pace is a scenario's demand over the expected.
_STOCK, _PACE_BEFORE, _PACE, _SHORT, _EXPIRED = range(5)


@kernel
def _play(
    before: FloatTable, totals: FloatTable, starts: Ints, ends: Ints,
    on_hand: Floats, doubt: Floats, arriving: FloatTable, in_date: FloatTable,
    life: Ints, superseded: Ints, freshest: Floats,
    state: OutTable, needs: OutTable, expected: OutFloats, demand: OutFloats, within: OutTable,
    displaced: OutFloats,
) -> None:  # fmt: skip
    for row in range(len(starts)):
        start, end, share = starts[row], ends[row], freshest[row]
        early, total = before[row, start], before[row, end]
        inside = demand[row] = total - early
        root = np.sqrt(inside / (total + TINY))
        # Errors in the stock are independent of demand, so the two add up as squares.
        spread = totals[row, _HIGH] - totals[row, _LOW]
        spread /= _PLAYED_SCORES[_HIGH] - _PLAYED_SCORES[_LOW]
        error, stock = np.sqrt(spread * spread + doubt[row] * doubt[row]) - spread, on_hand[row]
        for each in range(_COUNT):
            units = min(max(inside + (totals[row, each] - total) * root, _ZERO), totals[row, each])
            within[row, each] = units
            state[_PACE, each] = units / (inside + TINY)
            state[_PACE_BEFORE, each] = (totals[row, each] - units) / (early + TINY)
            state[_STOCK, each] = max(stock - _PLAYED_SCORES[each] * error, _ZERO)
            state[_SHORT, each] = state[_EXPIRED, each] = 0
        state[_PACE, _COUNT] = state[_PACE_BEFORE, _COUNT] = 1
        state[_STOCK, _COUNT], state[_SHORT, _COUNT] = max(stock, _ZERO), 0

        wanted = picked = came = _ZERO
        for day in range(end):
            units, came = before[row, day + 1] - before[row, day], came + arriving[row, day]
            # What is picked out before the delivery comes from the stock that would have lasted.
            first = min(max(day + 2 - life[row], 0), start)
            taken = share * (before[row, min(day + 1, start)] - before[row, first])
            lasts, is_last = in_date[row, day], day == end - 1
            if day < start:
                for each in range(_COUNT + 1):
                    pace = state[_PACE_BEFORE, each]
                    left = min(state[_STOCK, each] + came - pace * units, lasts - pace * taken)
                    state[_STOCK, each] = max(left, _ZERO)
                came = _ZERO
                continue
            # Those who take the freshest pass the present stock by, for the order or a later one.
            from_order = day < superseded[row]
            passing = _ZERO if is_last and from_order else units * share
            picked += passing if from_order else _ZERO
            wanted += units - passing
            # Days on which nothing expires and nothing more arrives are played as one.
            is_plain = day > 0 and came == 0 and lasts >= in_date[row, day - 1]
            if is_plain and not is_last and arriving[row, day + 1] == 0:
                continue
            for each in range(_COUNT + 1):
                left = state[_STOCK, each] + came - state[_PACE, each] * wanted
                state[_SHORT, each] += max(-left, _ZERO)
                left = max(left, _ZERO)
                kept = min(left, max(lasts - state[_PACE_BEFORE, each] * taken, _ZERO))
                state[_EXPIRED, each] += left - kept
                state[_STOCK, each] = left if is_last else kept
            wanted = came = _ZERO

        lost, counts = _ZERO, np.float32(end <= superseded[row])
        for each in range(_COUNT):
            short, passed = state[_SHORT, each], state[_PACE, each] * picked
            needs[row, each] = passed + (short if short > 0 else -state[_STOCK, each] * counts)
            lost += WEIGHTS[each] * min(state[_EXPIRED, each], passed)
        short, displaced[row] = state[_SHORT, _COUNT], lost
        expected[row] = picked + (short if short > 0 else -state[_STOCK, _COUNT] * counts)
