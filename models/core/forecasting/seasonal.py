"""The simple voice: a store-item's own level, weekdays, promotion lift and last year's holidays.

It has no trained weights. Its constants were chosen on four retailers, and trees are trained on its
results. Arrays have days first and rows last.
"""

from dataclasses import dataclass

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HISTORY_DAYS, HORIZON_DAYS, weekday
from shelfcast.models.core.forecasting.anchor import dot
from shelfcast.models.core.forecasting.briefing import Briefing
from shelfcast.models.core.forecasting.memory import FIRST, PROMOTED
from shelfcast.models.core.forecasting.voices import running_sum
from shelfcast.models.core.state.named_days import NO_HOLIDAY
from shelfcast.models.core.state.offers import DEAL_CUT

_LAGS = np.arange(HISTORY_DAYS - 1, dtype=np.float32)[:, None]
# The network follows the last days closely, so this voice is the steady one.
_RECENCY = 0.8**_LAGS + 0.97**_LAGS
_ELASTICITY, _USUAL_LIFT, _USUAL_CUT = 0.8, 1.4, 0.2
_PROMOTED_DAY_WEIGHT = 0.02
# A run of zeros is a gap in supply if its chance is under e to the minus this.
_GAP, _GAP_FADE = 4, np.float32(0.92)
# Weekdays that vary by less than the root of this are no pattern to build a forecast on.
_SLIGHT_PATTERN = 0.05
# How much of last year's effect recurs: the store's, and the item's off and near a holiday.
_OF_STORE, _OF_ITEM, _OF_ITEM_AT_HOLIDAYS = 0.4, np.float32(0.1), np.float32(0.5)
# Each coming day's weekday, among the seven lags of a past week.
_SAME_WEEKDAY = (-np.arange(HORIZON_DAYS) - 1) % 7
_TINY = np.float32(1e-6)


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
    lift, first_day = _lifts(brief)
    past_offer = np.exp(_ELASTICITY * brief.past_cut) * (1 + (lift - 1) * brief.past_promoted)
    # A cut that nobody called a promotion is one while it is new.
    running = np.minimum.accumulate(
        np.maximum(brief.past_promoted[:7], brief.past_cut[:7] > DEAL_CUT)
    )
    weight = 1 - np.float32(1 - _PROMOTED_DAY_WEIGHT) * brief.past_promoted
    weight[:7] = np.where(running, np.float32(_PROMOTED_DAY_WEIGHT), weight[:7])
    sold = brief.sold / past_offer
    weekdays, weekly = _weekdays(brief, sold * weight, brief.exposure * weight)
    exposure = (brief.exposure.reshape(8, 7, -1) * weekdays).reshape(sold.shape)
    level, noise, doubt = _level(brief, sold, exposure, weight)

    # How a running promotion has done so far holds until it ends.
    running *= _RECENCY[:7]
    prior = 0.15 * level + brief.purchase
    so_far = (dot(running, sold[:7]) + prior) / (level * dot(running, exposure[:7]) + prior)
    as_deep = np.clip(brief.cut / np.maximum(brief.past_cut[0], DEAL_CUT), 0, 1)
    lasts = np.minimum.accumulate(np.maximum(brief.promoted, as_deep * (so_far > 1)))
    surprise = 1 + (so_far - 1) * lasts
    starts = np.diff(brief.promoted, axis=0, prepend=brief.past_promoted[:1]) > 0
    named = (1 + (lift - 1) * brief.promoted) * (1 + (first_day - 1) * starts)
    by_price = np.exp(_ELASTICITY * brief.cut)
    # Not even a flop sells less than no promotion would.
    offer = np.maximum(by_price * named * surprise, np.minimum(by_price, 1))

    of_item = np.where(brief.to_holiday < NO_HOLIDAY, _OF_ITEM_AT_HOLIDAYS, _OF_ITEM)
    year = np.exp(of_item * brief.item_day + _OF_STORE * brief.store_day)
    plain = level * weekdays[_SAME_WEEKDAY] * year
    return Seasonal(plain, offer, surprise, weekdays[::-1], level, noise, doubt, weekly)


def _lifts(brief: Briefing) -> tuple[Array, Array]:
    """What a promotion adds beyond its price cut, and its first day beyond its other days.
    A store-item's own promotions are weighed against the item's everywhere."""
    prior = 2 * brief.baseline + 2 * brief.purchase

    def remembered(kind: int, otherwise: Array | float) -> Array:
        of_item = (brief.item_sold[kind] + prior * otherwise) / (brief.item_usual[kind] + prior)
        own: Array = (brief.kind_sold[kind] + prior * of_item) / (brief.kind_usual[kind] + prior)
        return own

    lift = remembered(PROMOTED, _USUAL_LIFT)
    cuts, days = dot(brief.past_promoted, brief.past_cut), brief.past_promoted.sum(axis=0)
    cut = (cuts + 0.1 * _USUAL_CUT) / (days + 0.1)
    return np.maximum(lift / np.exp(_ELASTICITY * cut), 1), remembered(FIRST, lift) / lift


def _weekdays(brief: Briefing, sold: Array, exposure: Array) -> tuple[Array, Array]:
    """[7, rows] in lag order: the store's weekdays, moved towards the item's own over the last
    months, and then towards its last weeks' as far as those differ by more than chance.
    Also the share of variance that the store's weekdays miss and the item's explain."""
    # One odd day can set a store's weekday factor in its first weeks.
    age = np.minimum((brief.exposure[14:] > 0).sum(axis=0, dtype=np.float32) / 28 + 0.5, 1)
    of_store = brief.weekday_factor[6::-1] ** age
    sold, usual = sold.reshape(8, 7, -1), exposure.reshape(8, 7, -1) * of_store
    units, days = sold.sum(axis=0), usual.sum(axis=0)
    pace = units.sum(axis=0) / (days.sum(axis=0) + _TINY) + _TINY
    own = units / (days + _TINY)
    between = dot(days, (own - pace) ** 2)
    within = np.maximum(np.einsum("wdn,wdn->n", sold, sold / (usual + _TINY)) - dot(units, own), 0)
    spare = (usual > 0).sum(axis=(0, 1), dtype=np.float32) - 7
    chance = 2 * (6 * within / np.maximum(spare, 1) + 0.5 * pace * brief.purchase)
    real = np.maximum(between - chance, 0) * (spare >= 7)
    slight = _SLIGHT_PATTERN * pace**2 * days.sum(axis=0)
    trust = (real / (between + _TINY)) ** 2 * np.minimum(days * 4, 1)

    names = weekday(brief.today.astype(np.int64) - 1 - np.arange(7)[:, None])
    units, days = (np.take_along_axis(v, names, axis=0) for v in (brief.kind_sold, brief.kind_days))
    long_pace = units.sum(axis=0) / (dot(days, of_store) + _TINY)
    prior = 12 * (long_pace + 2 * brief.purchase)
    long_run = (units + prior * of_store) / (days * long_pace + prior)
    weekly = real / (between + within + _TINY + slight)
    return long_run + trust * (of_store * own / pace - long_run), weekly


def _level(brief: Briefing, sold: Array, exposure: Array, weight: Array) -> tuple[Array, ...]:
    """The pace while the item was on sale, its noise and its doubt. A gap in supply counts only
    while it lasts."""
    days = brief.kind_days[:7].sum(axis=0)
    long_run = (brief.kind_sold[:7].sum(axis=0) + brief.baseline) / (days + 1)
    pace = np.maximum(long_run, sold.sum(axis=0) / (exposure.sum(axis=0) + 1))
    empty = (sold <= 0).astype(np.float32)
    unlikely = exposure * np.log1p(pace / brief.purchase) * empty
    for lag in range(1, len(sold)):
        unlikely[lag] += unlikely[lag - 1] * empty[lag]
    for lag in range(len(sold) - 2, -1, -1):
        np.maximum(unlikely[lag], unlikely[lag + 1] * empty[lag], out=unlikely[lag])
    weight = weight * (unlikely < _GAP)
    sold, exposure = sold * weight, exposure * weight
    prior = 0.02 + 2 * days / (days + 60)
    level = (dot(_RECENCY, sold) + prior * long_run) / (dot(_RECENCY, exposure) + prior) + _TINY

    # Errors that cancel within a week are noise, and the rest is doubt about the level.
    error = sold - level * exposure
    seen, weeks = exposure.sum(axis=0), error.reshape(8, 7, -1).sum(axis=1)
    by_day, by_week = dot(error, error), dot(weeks, weeks)
    noise = (np.maximum(by_day - by_week / 7, 0) * 7 / 6 / level + 2 * brief.purchase) / (seen + 2)
    doubt = (np.maximum(by_week - by_day, 0) / 6 / level**2 + 0.1) / (seen + 1)

    gap = np.zeros_like(level)
    gone = np.flatnonzero(unlikely[0] >= _GAP)
    gap[gone] = np.minimum.accumulate(empty[:, gone]).sum(axis=0)
    return level * _GAP_FADE**gap + _TINY, noise, np.minimum(doubt, 0.3) + 0.1 * np.sqrt(gap)
