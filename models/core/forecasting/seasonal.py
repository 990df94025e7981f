"""The simple voice: a store-item's own level, weekdays, promotion lift and last year's holidays.

It has no trained weights. Its constants were chosen on four retailers, and trees are trained on its
results. Arrays have days first and rows last.
"""

from dataclasses import dataclass

import numpy as np
from numpy import float32 as f32

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.forecasting.briefing import Briefing
from shelfcast.models.core.forecasting.lags import running_sum, summed
from shelfcast.models.core.forecasting.memory import FIRST, PROMOTED
from shelfcast.models.core.forecasting.steady import RECENCY, own_level, own_weekdays
from shelfcast.models.core.kernels import Floats, FloatTable, OutFloats, OutTable, kernel
from shelfcast.models.core.state.named_days import NO_HOLIDAY
from shelfcast.models.core.state.offers import DEAL_CUT

_ELASTICITY, _USUAL_LIFT, _USUAL_CUT = 0.8, 1.4, 0.2
_PROMOTED_DAY_WEIGHT = f32(0.02)
# How much of last year's effect recurs: the store's, and the item's off and near a holiday.
_OF_STORE, _OF_ITEM, _OF_ITEM_AT_HOLIDAYS = 0.4, f32(0.1), f32(0.5)
_TINY = f32(1e-6)


@dataclass(frozen=True)
class Seasonal:
    # [HORIZON_DAYS, rows]: a whole open day sells `plain` units times `offer`. `surprise` is the
    # part of `offer` that a running promotion's sales have shown.
    plain: Array
    offer: Array
    surprise: Array
    # [7, rows] from today: each weekday's share of an average plain day.
    weekdays: Array
    # [rows]
    level: Array  # units on a plain, average day
    lift: Array  # in past promotions, price cuts included
    # Demand with a mean of m has a variance of `noise` times m plus `doubt` times m squared.
    noise: Array
    doubt: Array
    # From 0 to 1: how much of the day-to-day variation only the item's own weekdays explain.
    weekly: Array

    @property
    def daily(self) -> Array:
        units: Array = self.plain * self.offer
        return units

    def spread(self, daily: Array) -> Array:
        """That of a `Voice` which expects `daily` units."""
        share: Array = np.sqrt(self.noise / (running_sum(daily.copy()) + _TINY) + self.doubt)
        return share


def seasonal(brief: Briefing) -> Seasonal:
    (in_all, lift, first_day), recall = _lifts(brief), brief.recall
    sold, weight, running = _by_price(brief.past_cut), np.empty_like(brief.sold), np.ones_like(lift)
    run = np.empty((7, len(lift)), f32)
    _without_offers(
        brief.sold, brief.past_promoted, brief.past_cut, lift, DEAL_CUT, sold, weight, running, run
    )
    weekdays, weekly = own_weekdays(brief, sold, weight)
    level, noise, doubt = own_level(brief, sold, weight, weekdays)

    # How a running promotion has done so far holds until it ends.
    run *= RECENCY[:7, None]
    prior, days = 0.15 * level + brief.purchase, summed(run, brief.exposure[:7] * weekdays)
    so_far = (summed(run, sold[:7]) + prior) / (level * days + prior)
    depth = np.maximum(brief.past_cut[0], DEAL_CUT)
    promoted = np.vstack([brief.past_promoted[:1], brief.promoted])
    offer, surprise, lasts = _by_price(brief.cut), np.empty_like(brief.cut), np.ones_like(lift)
    _offers(brief.cut, promoted, lift, first_day, so_far, depth, lasts, offer, surprise)

    plain = (recall.to_holiday < NO_HOLIDAY) * (_OF_ITEM_AT_HOLIDAYS - _OF_ITEM) + _OF_ITEM
    plain *= recall.item_day
    plain += _OF_STORE * recall.store_day
    np.exp(plain, out=plain)
    week = level * weekdays[::-1]
    for first in range(0, len(plain), 7):
        plain[first : first + 7] *= week[: len(plain) - first]
    return Seasonal(plain, offer, surprise, weekdays[::-1], level, in_all, noise, doubt, weekly)


def _by_price(cut: Array) -> Array:
    times: Array = _ELASTICITY * cut
    np.exp(times, out=times)
    return times


@kernel
def _without_offers(
    units: FloatTable,
    promoted: FloatTable,
    cut: FloatTable,
    lift: Floats,
    deal_cut: float,
    sold: OutTable,
    weight: OutTable,
    running: OutFloats,
    run: OutTable,
) -> None:
    """`sold` comes in as the price's effect. `run` is 1 on the days of a running promotion."""
    for lag in range(len(units)):
        for row in range(len(lift)):
            named = f32(1) + (lift[row] - f32(1)) * promoted[lag, row]
            sold[lag, row] = units[lag, row] / (sold[lag, row] * named)
            weight[lag, row] = f32(1) - (f32(1) - _PROMOTED_DAY_WEIGHT) * promoted[lag, row]
    # A cut that nobody called a promotion is one while it is new.
    for lag in range(len(run)):
        for row in range(len(lift)):
            running[row] *= (promoted[lag, row] > f32(0)) | (cut[lag, row] > deal_cut)
            run[lag, row] = running[row]
            weight[lag, row] = _PROMOTED_DAY_WEIGHT if running[row] else weight[lag, row]


@kernel
def _offers(
    cut: FloatTable,
    promoted: FloatTable,
    lift: Floats,
    first_day: Floats,
    so_far: Floats,
    depth: Floats,
    lasts: OutFloats,
    offer: OutTable,
    surprise: OutTable,
) -> None:
    """`promoted` begins yesterday, and `offer` comes in as the price's effect."""
    zero, one = f32(0), f32(1)
    for day in range(len(cut)):
        for row in range(len(lift)):
            as_deep = min(max(cut[day, row] / depth[row], zero), one) * (so_far[row] > one)
            lasts[row] = min(lasts[row], max(promoted[day + 1, row], as_deep))
            surprise[day, row] = one + (so_far[row] - one) * lasts[row]
        for row in range(len(lift)):
            starts = promoted[day + 1, row] > promoted[day, row]
            named = one + (lift[row] - one) * promoted[day + 1, row]
            named *= (one + (first_day[row] - one) * starts) * surprise[day, row]
            # Not even a flop sells less than no promotion would.
            offer[day, row] = max(offer[day, row] * named, min(offer[day, row], one))


def _lifts(brief: Briefing) -> tuple[Array, Array, Array]:
    """What a promotion adds in all and beyond its cut, and its first day beyond its others."""
    prior, recall = 2 * brief.baseline + 2 * brief.purchase, brief.recall
    lift = recall.lift(PROMOTED, _USUAL_LIFT, prior)
    first_day = recall.lift(FIRST, lift, prior) / lift
    cuts, days = summed(brief.past_promoted, brief.past_cut), brief.past_promoted.sum(axis=0)
    cut = (cuts + 0.1 * _USUAL_CUT) / (days + 0.1)
    return lift, np.maximum(lift / np.exp(_ELASTICITY * cut), 1), first_day
