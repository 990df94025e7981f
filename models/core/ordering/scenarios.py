"""How much more stock a span of days needs, from a very slow to a very busy outcome.

Arrays are float32 with the store-item last: [day, row] or [scenario, row].
"""

from dataclasses import dataclass
from itertools import pairwise
from statistics import NormalDist

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.forecasting.forecast import LEVELS

# Closer at the top, where most orders are decided.
CHANCES = (0.005, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7,
           0.8, 0.85, 0.9, 0.95, 0.98, 0.995, 0.999)  # fmt: skip
_NORMAL = NormalDist()
SCORES = np.array([_NORMAL.inv_cdf(chance) for chance in CHANCES])
# Each scenario stands for the outcomes that are nearer to it than to its neighbours.
AT_MOST = np.array([*(_NORMAL.cdf((low + high) / 2) for low, high in pairwise(SCORES)), 1.0])
WEIGHTS = np.diff(AT_MOST, prepend=0).astype(np.float32)
TINY = np.float32(1e-6)


def normal_scores(chances: Array) -> Array:
    distinct, which = np.unique(chances, return_inverse=True)
    return np.array([_NORMAL.inv_cdf(chance) for chance in distinct.tolist()])[which]


def between(knots: Array, scores: Array) -> tuple[Array, Array]:
    """The knot below each score, and how far on the score lies. The end segments run on."""
    below = np.clip(np.searchsorted(knots, scores) - 1, 0, len(knots) - 2)
    return below, (scores - knots[below]) / (knots[below + 1] - knots[below])


_BELOW, _ONWARD = between(normal_scores(np.array(LEVELS, float).round(6)), SCORES)
_ONWARD = _ONWARD.astype(np.float32)[:, None]


class Demand:
    """A forecast that runs on for `days` days, at the pace of its last week."""

    def __init__(self, quantiles: Array, daily: Array, days: int) -> None:
        self._quantiles = quantiles
        self.rows = np.arange(len(daily))
        self.daily = np.empty((max(days, HORIZON_DAYS), len(daily)), np.float32)
        self.daily[:HORIZON_DAYS] = np.maximum(daily.T, 0)
        self.late_pace = self.daily[HORIZON_DAYS - 7 : HORIZON_DAYS].mean(axis=0)
        self.daily[HORIZON_DAYS:] = self.late_pace
        self._before = np.zeros((len(self.daily) + 1, len(daily)), np.float32)
        for day, units in enumerate(self.daily):
            self._before[day + 1] = self._before[day] + units

    def expected_before(self, day: Array) -> Array:
        return self._before[day, self.rows]

    def scenarios_before(self, day: Array) -> Array:
        """Demand from now until the start of `day`, at each of CHANCES."""
        reach = np.minimum(day, HORIZON_DAYS)
        known = np.ascontiguousarray(self._quantiles[self.rows, reach - 1].T, np.float32)
        known *= (self.expected_before(day) + TINY) / (self.expected_before(reach) + TINY)
        spread: Array = np.maximum(known[_BELOW] + _ONWARD * np.diff(known, axis=0)[_BELOW], 0)
        return spread


@dataclass(frozen=True)
class Supply:
    """Stock and open orders. `in_date[k]` is how much of what has arrived by day k can still be
    sold after it. `doubt` is the standard deviation of the stock's error."""

    on_hand: Array
    doubt: Array
    arriving: Array
    in_date: Array
    freshest: Array | float = 0.0  # the share of shoppers who take the freshest
    # Of an order, the share that arrives if any does, and the chance that none does.
    fill: Array | float = 1.0
    missing: Array | float = 0.0


@dataclass(frozen=True)
class Need:
    """Units short in a span of days if nothing more is ordered; negative where some are left."""

    scenarios: Array
    expected: Array  # when demand is as expected
    demand: Array  # expected in the span
    scenario_demand: Array


@dataclass(frozen=True)
class Freshness:
    """The order is the freshest stock from its delivery until `superseded`."""

    shelf_life: Array
    superseded: Array
    share: Array  # of shoppers who take the freshest


def _in_order(values: Array, order: Array) -> Array:
    return values.take(order, axis=1)


def need_between(
    demand: Demand, supply: Supply, start: Array, end: Array, fresh: Freshness
) -> Need:
    """Plays each scenario day by day: expired stock is gone, and sales lost before `start` stay
    lost. Most shoppers take the oldest stock, and those who take the freshest leave more to expire.

    A scenario's total until `end` is the forecast's quantile. The span gets the square root of
    its share of the deviation, as independent days would, and the days before it get the rest.
    """
    before, total = demand.expected_before(start), demand.expected_before(end)
    inside = total - before
    totals = np.vstack([demand.scenarios_before(end), total])
    deviation = totals - total
    within = np.clip(inside + deviation * np.sqrt(inside / (total + TINY)), 0, totals)
    pace_within, pace_before = within / (inside + TINY), (totals - within) / (before + TINY)

    # Errors in the stock are independent of demand, so the two add up as squares.
    scores = np.append(SCORES, 0).astype(np.float32)[:, None]
    low, high = CHANCES.index(0.2), CHANCES.index(0.8)
    spread = (totals[high] - totals[low]) / (scores[high] - scores[low])
    stock = np.maximum(supply.on_hand - scores * (np.hypot(spread, supply.doubt) - spread), 0)

    days = np.arange(int(end.max(initial=0)))[:, None]
    daily, in_span = demand.daily[: len(days)], (days >= start) & (days < end)
    # Those who take the freshest pass the present stock by, for the order or for a later one.
    from_order = days < fresh.superseded
    passing = daily * (in_span & ~((days == end - 1) & from_order)) * fresh.share
    picked = pace_within * (passing * from_order).sum(axis=0)
    wanted, early = daily * in_span - passing, daily * (days < start)
    first = np.clip(days + 2 - fresh.shelf_life, 0, start)
    taken = demand.expected_before(np.minimum(days + 1, start)) - demand.expected_before(first)

    # Rows are put in order of their last day, so that each day plays only those still running.
    order = np.argsort(end.astype(np.int16), kind="stable")
    finished = np.searchsorted(end[order], np.arange(len(days) + 1), "right")
    stock, within_pace, before_pace, wanted, early, taken, arriving, in_date, in_span = (
        _in_order(values, order)
        for values in (
            stock, pace_within, pace_before, wanted, early, fresh.share * taken,
            supply.arriving[: len(days)], supply.in_date[: len(days)], in_span,
        )
    )  # fmt: skip
    short = np.zeros_like(stock)
    for day, (done, ending) in enumerate(pairwise(finished)):
        running = stock[:, done:]
        running -= within_pace[:, done:] * wanted[day, done:] - arriving[day, done:]
        if early[day].any():
            running -= before_pace[:, done:] * early[day, done:]
        short[:, done:] -= np.minimum(running, 0) * in_span[day, done:].astype(np.float32)
        lasting = in_date[day, ending:]
        if taken[day].any():
            lasting = np.maximum(lasting - before_pace[:, ending:] * taken[day, ending:], 0)
        np.maximum(running, 0, out=running)
        np.minimum(stock[:, ending:], lasting, out=stock[:, ending:])
    left = stock * ((short == 0) & (end <= fresh.superseded)[order])
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    need = (short - left).take(places, axis=1) + picked
    return Need(need[:-1], need[-1], inside, within[:-1])
