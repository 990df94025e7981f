"""The forecast of a competent grocer who has no model."""

from dataclasses import asdict, dataclass, replace
from functools import cache

import numpy as np

from shelfcast.models.core.arrays import Array, sum_by
from shelfcast.models.offline.simulation.market import WARM_UP_DAYS, Market, window_of


@dataclass(frozen=True)
class Smoothing:
    window: int = 14  # days averaged
    uplift: float = 1.2  # of a promoted day over a plain one at the same price
    elasticity: float = 1.5
    own: float = 0.2  # how much of yesterday's surprise in the store lasts another day
    chain: float = 0.4  # the same for the item's surprise over all stores


# The lowest, the highest and the step.
_RANGES = {
    "window": (7, 28, 7),
    "uplift": (1, 6, 0.1),
    "elasticity": (0, 5, 0.25),
    "own": (0, 1, 0.1),
    "chain": (0, 1, 0.1),
}
_PRICE_RATIOS = (0.4, 1.5)  # beyond these, a price is a giveaway or a mistake
_FADE = 0.8  # of a surprise, per day
# So many of the smallest units must sell before a weekday, or a surprise, counts for half.
_WEEKDAY_UNITS, _SURPRISE_UNITS = 200, 10


class MovingAverage:
    """Averages past days after taking out their weekday and offer, puts the coming days' back in,
    and follows yesterday's surprise."""

    def __init__(self, market: Market, smoothing: Smoothing) -> None:
        self._market, self._smoothing = market, smoothing
        ratio = market.price / np.maximum(market.regular_price, 1e-9)[:, None]
        lift = ratio.clip(*_PRICE_RATIOS) ** -smoothing.elasticity
        lift *= np.where(market.promo, smoothing.uplift, 1) * ~market.closed
        self._pattern = lift * self._weekdays(lift)[:, np.arange(market.days) % 7]

    def _weekdays(self, lift: Array) -> Array:
        """From the warm-up: each row's own shape, drawn towards its store's."""
        market = self._market
        sold, lift = (
            values[:, :WARM_UP_DAYS].reshape(len(market), -1, 7).sum(axis=1)
            for values in (market.demand, lift)
        )
        flat = lift * (sold.sum(axis=1) / np.maximum(lift.sum(axis=1), 1e-9))[:, None]
        in_store = self._total(sold, market.store, 1e-9) / self._total(flat, market.store, 1e-9)
        prior = _WEEKDAY_UNITS * market.unit
        shape: Array = (sold + prior * in_store) / (flat + prior) * (in_store > 1e-6)
        return shape

    @staticmethod
    def _total(values: Array, groups: Array, plus: float) -> Array:
        totals: Array = sum_by(groups, values, groups.max() + 1)[groups] + plus
        return totals

    def forecast(self, past: Array, day: int, days: int) -> Array:
        """[row, day from today], from `past` demand before `day`."""
        market, smoothing = self._market, self._smoothing
        recent = slice(day - smoothing.window, day)
        # A day on which the whole store sold nothing says nothing about an item.
        pattern = self._pattern[:, recent] * (self._total(past[:, recent], market.store, 0) > 0)
        level = past[:, recent].sum(axis=1) / np.maximum(pattern.sum(axis=1), 1e-9)
        sold, usual, prior = past[:, day - 1], level * pattern[:, -1], _SURPRISE_UNITS * market.unit
        in_chain = self._total(sold, market.item, prior) / self._total(usual, market.item, prior)
        own = (sold + prior) / (usual * in_chain + prior)
        surprise = in_chain**smoothing.chain * own**smoothing.own
        lasting = window_of(market.promo, day, days) == market.promo[:, day - 1, None]
        carried = surprise[:, None] ** (lasting * _FADE ** np.arange(days))
        units: Array = level[:, None] * window_of(self._pattern, day, days) * carried
        return units


def tune_smoothing(market: Market) -> Smoothing:
    """Steps one setting at a time for as long as that lowers the error of tomorrow's forecast."""

    @cache
    def error(smoothing: Smoothing) -> float:
        average, demand = MovingAverage(market, smoothing), market.demand
        days = range(WARM_UP_DAYS, market.days - 1)
        expected = np.column_stack([average.forecast(demand, day, 2)[:, 1] for day in days])
        expected += 0.1 * market.unit
        return float((expected - demand[:, WARM_UP_DAYS + 1 :] * np.log(expected)).sum())  # Poisson

    best, before = Smoothing(), None
    while best != before:
        before = best
        for name, (low, high, step) in _RANGES.items():
            value = asdict(best)[name]
            nearby = [round(v, 2) for v in (value - step, value + step)]
            tried = (replace(best, **{name: v}) for v in nearby if low <= v <= high)
            best = min(best, *tried, key=error)
    return best
