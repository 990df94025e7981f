"""The level that a forecast starts from, and what the past weeks looked like against it."""

import math
from typing import Annotated, Any

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.observation import Days, Observation
from shelfcast.models.core.kernels import FlagTable, Floats, FloatTable, Of, OutTable, kernel, step
from shelfcast.models.core.state.offers import DEAL_CUT
from shelfcast.models.core.state.prices import is_named

ANCHOR_DAYS = 29  # today and four weeks
# A promotion older than this has become the item's usual state.
LONGEST_RUN = 7
# Judgements that every bundle was trained on: to change one is to change most features.
_DAY_WEIGHTS = np.repeat([0, 1, 0.55, 0.3, 0.2], [1, 7, 7, 7, 7])
_WEEK_WEIGHTS = np.array([1, 0.9, 0.8, 0.7, 0.5, 0.4, 0.3, 0.3])
_DEAL_DAY_WEIGHT = 0.4
_BASELINE_WEIGHT, _RATE_PRIOR = 0.5, 0.3  # in days of evidence
_SMALLEST = 0.02

_OF_LEVEL = ("level", "evidence", "last_cut", "is_running", "run_days", "run_sold", "run_seen")
# Weighted as the level is.
_MEANS = ["zero_days", "scatter", "cut", "promoted", "movement", "variance", "response"]
_MEANS += ["holidays", "holiday_effect"]
# Sales a day over the level, shrunk towards 1. The first four leave out the running promotion.
_PACES = ["week_1", "week_2", "weeks_3_4", "on_deal", "weeks_5_8", "days_3", "days_7"]
_PACES += ["best_week", "worst_week", "selling_day"]
_OTHERS = ("deal_days", "days_seen", "zero_run", "peak")
_SUMMARY = np.dtype([(name, np.float32) for name in (*_OF_LEVEL, *_MEANS, *_PACES, *_OTHERS)])
_Record = Any  # one row of the summary
_Summaries = Annotated[Array, Of(_SUMMARY, written=True)]


def log_ratio(sold: Array, expected: Array, prior: Array | float) -> Array:
    """Shrunk towards 0 by `prior` units on both sides."""
    ratio: Array = np.log((sold + prior) / (expected + prior))
    return ratio


def _cuts(days: Days) -> Array:
    """Minus the log of the price over the reference price."""
    cut: Array = np.clip(days.price_ratio[:, :ANCHOR_DAYS], 0.2, 4, dtype=np.float32)
    return np.negative(np.log(cut, out=cut), out=cut)


class Anchor:
    """A weighted mean of four weeks that is blind to today and to the running promotion.

    `summary` has a record for each row. The rest are [rows, days]: `shares` is each day's weight
    in the level, and `weekdays` the last seven days' weekdays against their weeks.
    """

    def __init__(self, seen: Observation) -> None:
        count, past = len(seen.today), seen.past
        self.past_cut, self.plan_cut = _cuts(past), _cuts(seen.plan)
        self.summary = np.empty(count, _SUMMARY)
        self.shares = np.empty((count, ANCHOR_DAYS), np.float32)
        self.weekdays = np.empty((count, 7), np.float32)
        offers = (self.past_cut, is_named(past.promo), past.holiday, DEAL_CUT)
        results = (self.summary, self.shares, self.weekdays)
        _summarise(seen.sold, seen.exposure, seen.baseline, *offers, *results)
        self.level = self.summary["level"].copy()


@kernel
def _summarise(
    all_sold: FloatTable,
    all_exposure: FloatTable,
    baseline: Floats,
    cuts: FloatTable,
    named: FlagTable,
    holiday: FlagTable,
    deal_cut: float,
    summary: _Summaries,
    shares: OutTable,
    weekdays: OutTable,
) -> None:
    deal, scratch = np.empty(ANCHOR_DAYS, np.bool_), np.empty((2, 7))
    for row in range(len(summary)):
        sold, exposure, cut, found = all_sold[row], all_exposure[row], cuts[row], summary[row]
        for lag in range(ANCHOR_DAYS):
            deal[lag] = named[row, lag] | (cut[lag] > deal_cut)
        # Until something has sold today, the latest offer that shoppers saw is yesterday's.
        latest = 0 if exposure[0] > 0 else 1
        found["last_cut"], deal[0] = cut[latest], deal[latest]
        hidden = _running_days(exposure, deal, found)
        _level(sold, exposure, deal, hidden, baseline[row], shares[row], found)
        _means(sold, exposure, cut, named[row], holiday[row], shares[row], found)
        _paces(sold, exposure, deal, hidden, found)
        _weekdays(sold, exposure, deal, hidden, found["level"], scratch, weekdays[row])


@step
def _running_days(exposure: Array, deal: Array, found: _Record) -> int:
    """How many days, today included, belong to a promotion that the level must not see."""
    days = 0
    while days < ANCHOR_DAYS and deal[days]:
        days += 1
    found["run_days"] = max(days - 1, 0)
    if days > LONGEST_RUN + 1 or (days and _sum(exposure, days, ANCHOR_DAYS) < 1):
        days = 0
    found["is_running"] = days > 0
    return days


@step
def _sum(values: Array, start: int, end: int) -> float:
    total = 0.0
    for lag in range(start, end):
        total += values[lag]
    return total


@step
def _level(
    sold: Array,
    exposure: Array,
    deal: Array,
    hidden: int,
    baseline: float,
    shares: Array,
    found: _Record,
) -> None:
    units = evidence = 0.0
    for lag in range(ANCHOR_DAYS):
        weight = _DAY_WEIGHTS[lag] * (lag >= hidden) * (_DEAL_DAY_WEIGHT if deal[lag] else 1.0)
        shares[lag] = weight * exposure[lag]
        units += weight * sold[lag]
        evidence += weight * exposure[lag]
    for lag in range(ANCHOR_DAYS):
        shares[lag] /= evidence + 1e-6
    level = (units + _BASELINE_WEIGHT * baseline) / (evidence + _BASELINE_WEIGHT)
    found["level"], found["evidence"] = max(level, _SMALLEST), evidence
    found["run_sold"], found["run_seen"] = _sum(sold, 0, hidden), _sum(exposure, 0, hidden)


@step
def _means(
    sold: Array,
    exposure: Array,
    cut: Array,
    named: Array,
    holiday: Array,
    shares: Array,
    found: _Record,
) -> None:
    usual_cut = promoted = zeros = holidays = np.float32(0)
    for lag in range(ANCHOR_DAYS):
        usual_cut += shares[lag] * cut[lag]
        promoted += shares[lag] * np.float32(named[lag])
        zeros += shares[lag] * np.float32(sold[lag] <= 0)
        holidays += shares[lag] * np.float32(holiday[lag])
    level = found["level"]
    scatter = movement = variance = response = np.float32(0)
    for lag in range(ANCHOR_DAYS):
        excess, change = sold[lag] / level - exposure[lag], cut[lag] - usual_cut
        scatter += shares[lag] * abs(excess)
        movement += shares[lag] * abs(change)
        variance += shares[lag] * change * change
        response += shares[lag] * change * excess
    effect = 0.0
    for lag in range(ANCHOR_DAYS if holidays > 0 else 0):
        pace = np.float32(_pace(sold[lag], exposure[lag], level))
        effect += shares[lag] * (holiday[lag] - holidays) * math.log(pace)
    found["cut"], found["promoted"], found["zero_days"] = usual_cut, promoted, zeros
    found["scatter"], found["movement"], found["variance"] = scatter, movement, variance
    found["response"], found["holidays"], found["holiday_effect"] = response, holidays, effect


@step
def _pace(sold: float, exposure: float, level: float) -> float:
    return (sold / level + _RATE_PRIOR) / (exposure + _RATE_PRIOR)


@step
def _paces(sold: Array, exposure: Array, deal: Array, hidden: int, found: _Record) -> None:
    level, days = found["level"], len(sold)

    def over(start: int, end: int) -> float:
        return _pace(_sum(sold, start, end), _sum(exposure, start, end), level)

    found["week_1"], found["days_7"] = over(max(hidden, 1), 8), over(1, 8)
    # No running promotion reaches back into the second week.
    found["week_2"], found["weeks_3_4"] = over(8, 15), over(15, ANCHOR_DAYS)
    found["weeks_5_8"], found["days_3"] = over(ANCHOR_DAYS, days), over(1, 4)
    on_deal = deal_days = 0.0
    for lag in range(max(hidden, 1), ANCHOR_DAYS):
        on_deal += sold[lag] * deal[lag]
        deal_days += exposure[lag] * deal[lag]
    found["on_deal"], found["deal_days"] = _pace(on_deal, deal_days, level), deal_days

    best, worst, units, seen = 0.0, math.inf, 0.0, 0.0
    for start in range(1, days, 7):
        in_week, of_week = _sum(sold, start, start + 7), _sum(exposure, start, start + 7)
        pace = (in_week / level + 1.4) / (of_week + 1.4)
        best, worst, units, seen = (
            max(best, pace),
            min(worst, pace),
            units + in_week,
            seen + of_week,
        )
    found["best_week"], found["worst_week"], found["days_seen"] = best, worst, seen
    selling, peak, quiet = np.float32(0), sold[1], 1
    for lag in range(1, days):
        selling += exposure[lag] * np.float32(sold[lag] > 0)
    for lag in range(2, 15):
        peak = max(peak, sold[lag])
    while quiet < days and sold[quiet] <= 0:
        quiet += 1
    found["selling_day"], found["peak"] = _pace(units, float(selling), level), peak
    found["zero_run"] = _sum(exposure, 1, quiet)


@step
def _weekdays(
    sold: Array, exposure: Array, deal: Array, hidden: int, level: float, sums: Array, out: Array
) -> None:
    """Each weekday's share of its week over eight weeks, with promotions counting for little."""

    def weight(lag: int) -> float:
        return 0.0 if lag < hidden else 0.5 if lag < ANCHOR_DAYS and deal[lag] else 1.0

    for day in range(7):
        sums[0, day] = sums[1, day] = 0
    for week in range(8):
        first, units, seen = 1 + 7 * week, 0.0, 1e-6
        for lag in range(first, first + 7):
            units += weight(lag) * sold[lag]
            seen += weight(lag) * exposure[lag]
        for day in range(7):
            counts = _WEEK_WEIGHTS[week] * weight(first + day)
            sums[0, day] += counts * sold[first + day]
            sums[1, day] += counts * exposure[first + day] * (units / seen)
    for day in range(7):
        out[day] = (sums[0, day] + level) / (sums[1, day] + level)
