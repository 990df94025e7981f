"""A store-item's own weekdays and level, from eight weeks of sales with their offers divided out.

`sold` and `weight` are [56, rows] in lag order. Trees are trained on the results, so these
must not change.
"""

import numpy as np
from numpy import float32 as f32

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HISTORY_DAYS, weekday
from shelfcast.models.core.forecasting.briefing import Briefing
from shelfcast.models.core.forecasting.lags import summed
from shelfcast.models.core.kernels import Floats, FloatTable, Ints, OutTable, kernel

_LAGS = np.arange(HISTORY_DAYS - 1, dtype=f32)
# The network follows the last days closely, so this level is the steady one.
RECENCY = 0.8**_LAGS + 0.97**_LAGS
# A run of zeros is a gap in supply if its chance is under e to the minus this.
_GAP, _GAP_FADE = f32(4), f32(0.92)
# Weekdays that vary by less than the root of this are no pattern to build a forecast on.
_SLIGHT_PATTERN = 0.05
_TINY = f32(1e-6)


def own_weekdays(brief: Briefing, sold: Array, weight: Array) -> tuple[Array, Array]:
    """[7, rows] in lag order: the store's weekdays, moved towards the item's own over the last
    months, and then towards its last weeks' as far as those differ by more than chance.
    Also the share of variance that the store's weekdays miss and the item's explain."""
    # One odd day can set a store's weekday factor in its first weeks.
    older = (brief.exposure[14:] > 0).view(np.uint8).sum(axis=0, dtype=np.uint8)
    of_store = brief.weekday_factor[6::-1] ** np.minimum(older / f32(28) + 0.5, 1)
    units, days, long_units, long_days = np.zeros((4, *of_store.shape), f32)
    squares, count = totals = np.zeros((2, len(older)), f32)
    _sum_weekdays(sold, brief.exposure, weight, of_store, units, days, totals)
    all_days = days.sum(axis=0)
    pace = units.sum(axis=0) / (all_days + _TINY) + _TINY
    own = units / (days + _TINY)
    between, within = summed(days, (own - pace) ** 2), np.maximum(squares - summed(units, own), 0)
    chance = 2 * (6 * within / np.maximum(count - 7, 1) + 0.5 * pace * brief.purchase)
    real = np.maximum(between - chance, 0) * (count >= 14)
    trust = (real / (between + _TINY)) ** 2 * np.minimum(days * 4, 1)
    weekly = real / (between + within + _TINY + _SLIGHT_PATTERN * pace**2 * all_days)

    yesterday = weekday(brief.today.astype(np.int32) - 1)
    _in_lag_order(brief.recall.sold, brief.recall.days, yesterday, long_units, long_days)
    long_pace = long_units.sum(axis=0) / (summed(long_days, of_store) + _TINY)
    prior = 12 * (long_pace + 2 * brief.purchase)
    long_run = (long_units + prior * of_store) / (long_days * long_pace + prior)
    return long_run + trust * (of_store * own / pace - long_run), weekly


@kernel
def _sum_weekdays(
    sold: FloatTable,
    exposure: FloatTable,
    weight: FloatTable,
    of_store: FloatTable,
    units: OutTable,
    days: OutTable,
    totals: OutTable,
) -> None:
    for lag in range(len(sold)):
        day = lag % 7
        for row in range(sold.shape[1]):
            counted = sold[lag, row] * weight[lag, row]
            usual = exposure[lag, row] * weight[lag, row] * of_store[day, row]
            units[day, row] += counted
            days[day, row] += usual
            totals[0, row] += counted * counted / (usual + _TINY)
            totals[1, row] += usual > f32(0)


@kernel
def _in_lag_order(
    sold: FloatTable, days: FloatTable, yesterday: Ints, to_sold: OutTable, to_days: OutTable
) -> None:
    for lag in range(7):
        for row in range(len(yesterday)):
            day = yesterday[row] - lag + 7 * (yesterday[row] < lag)
            to_sold[lag, row], to_days[lag, row] = sold[day, row], days[day, row]


def own_level(brief: Briefing, sold: Array, weight: Array, weekdays: Array) -> tuple[Array, ...]:
    """The pace while the item was on sale, its noise and its doubt. A gap in supply counts only
    while it lasts, and its days lose their `weight`."""
    days = brief.recall.days[:7].sum(axis=0)
    long_run = (brief.recall.sold[:7].sum(axis=0) + brief.baseline) / (days + 1)
    traded = summed(brief.exposure.reshape(8, 7, -1).sum(axis=0), weekdays)
    rate = np.log1p(np.maximum(long_run, sold.sum(axis=0) / (traded + 1)) / brief.purchase)
    runs, sums = np.empty_like(sold), np.zeros((8, len(days)), f32)
    _sum_around_gaps(sold, brief.exposure, weekdays, rate, RECENCY, runs, weight, sums)
    _, unlikely, zeros, units, recent, seen, by_day, by_week = sums
    prior = 0.02 + 2 * days / (days + 60)
    level = (units + prior * long_run) / (recent + prior) + _TINY

    # Errors that cancel within a week are noise, and the rest is doubt about the level.
    _sum_errors(sold, brief.exposure, weekdays, weight, level, sums[-2:])
    noise = (np.maximum(by_day - by_week / 7, 0) * 7 / 6 / level + 2 * brief.purchase) / (seen + 2)
    doubt = (np.maximum(by_week - by_day, 0) / 6 / level**2 + 0.1) / (seen + 1)
    gap = zeros * (unlikely >= _GAP)
    return level * _GAP_FADE**gap + _TINY, noise, np.minimum(doubt, 0.3) + 0.1 * np.sqrt(gap)


@kernel
def _sum_around_gaps(
    sold: FloatTable,
    exposure: FloatTable,
    weekdays: FloatTable,
    rate: Floats,
    recency: Floats,
    runs: OutTable,
    weight: OutTable,
    sums: OutTable,
) -> None:
    """One pass adds up how unlikely each run of zeros is, and one back gives that to its days."""
    run, unlikely, zeros, units, recent, seen = sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]
    for lag in range(len(sold)):
        sales, shown, usual = sold[lag], exposure[lag], weekdays[lag % 7]
        for row in range(len(rate)):
            longer = run[row] + shown[row] * usual[row] * rate[row]
            runs[lag, row] = run[row] = longer * f32(sales[row] <= f32(0))
    for lag in range(len(sold) - 1, -1, -1):
        sales, counts, so_far, lately = sold[lag], weight[lag], runs[lag], recency[lag]
        shown, usual = exposure[lag], weekdays[lag % 7]
        for row in range(len(rate)):
            is_empty = f32(sales[row] <= f32(0))
            whole = max(unlikely[row], so_far[row]) * is_empty
            unlikely[row], zeros[row] = whole, (zeros[row] + f32(1)) * is_empty
            counts[row] *= f32(whole < _GAP)
        for row in range(len(rate)):
            share = shown[row] * usual[row] * counts[row]
            units[row] += lately * sales[row] * counts[row]
            recent[row] += lately * share
            seen[row] += share


@kernel
def _sum_errors(
    sold: FloatTable,
    exposure: FloatTable,
    weekdays: FloatTable,
    weight: FloatTable,
    level: Floats,
    squares: OutTable,
) -> None:
    """The squares of each day's error, and of each week's."""
    for first in range(0, len(sold), 7):
        for row in range(len(level)):
            of_days = of_week = f32(0)
            for day in range(7):
                expected = level[row] * exposure[first + day, row] * weekdays[day, row]
                error = (sold[first + day, row] - expected) * weight[first + day, row]
                of_days += error * error
                of_week += error
            squares[0, row] += of_days
            squares[1, row] += of_week * of_week
