"""A briefing as the trees' inputs, one line for each row and coming day.

Bundles ask for inputs by name, so a name's meaning never changes. Sales are in multiples of
`scale`. No input is NaN.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import weekday
from shelfcast.models.core.demand.observation import observe
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.forecasting.briefing import Briefing
from shelfcast.models.core.forecasting.lags import leading, summed
from shelfcast.models.core.forecasting.memory import AFTER, EVE, FIRST, HOLIDAY, PROMOTED, Memory
from shelfcast.models.core.forecasting.seasonal import Seasonal, seasonal

TREE_DAYS = 7
# These may only raise a forecast. No other input depends on the planned price or display.
RISING = (
    "cut",
    "cut_step",
    "cut_over_week",
    "cut_over_month",
    "on_ad",
    "display",
    "seasonal",
    "offer",
    "cut_effect",
    "step_effect",
    "cut_over_deepest",
    "displayed",
)
_UNKNOWN = np.float32(-1)
_KINDS = {"promoted": PROMOTED, "first": FIRST, "after": AFTER, "holiday": HOLIDAY, "eve": EVE}


class TreeInputs:
    """`named` holds [rows] or [TREE_DAYS, rows]. The trees forecast in multiples of `usual`."""

    def __init__(self, brief: Briefing, simple: Seasonal) -> None:
        of_store, weekdays = brief.weekday_factor[:TREE_DAYS], np.maximum(simple.weekdays, 0.1)
        # Sales are read against the item's own weekdays.
        brief = replace(brief.packed(), weekday_factor=weekdays)
        units, days = brief.sold[:28].sum(axis=0), _trade(brief)[:28].sum(axis=0)
        self.scale = scale = (units + 0.1 * brief.baseline) / (days + 0.1) + 0.1 * brief.purchase
        self.usual = scale * (weekdays + of_store) / 2
        ahead = {name: values[:TREE_DAYS] for name, values in _ahead(brief, scale).items()}
        self.named = _past(brief, scale) | _remembered(brief, scale) | ahead | _alike(brief, scale)
        self.named |= _past_offers(brief) | _promotions(brief, scale) | _elsewhere(brief, scale)
        self.named |= {
            "level": simple.level / scale,
            "weekly": simple.weekly,
            "seasonal": simple.daily[:TREE_DAYS] / (weekdays * scale),
            "weekday_gap": of_store / weekdays,
            "noise": simple.noise / scale,
            "doubt": simple.doubt,
            "offer": simple.offer[:TREE_DAYS],
        }

    def matrix(self, names: Sequence[str], days: Array | slice, rows: Array | slice) -> Array:
        """[lines, inputs]: for pairs of a day and a row, or for some rows on each of some days."""
        columns = np.empty((len(names), *self.usual[days, rows].shape), np.float32)
        for column, values in zip(columns, map(self.named.__getitem__, names), strict=True):
            column[:] = values[rows] if values.ndim == 1 else values[days, rows]
        return np.ascontiguousarray(columns.reshape(len(names), -1).T)


def _ratio(sold: Array, usual: Array) -> Array:
    return np.where(usual > 1e-3, sold / np.maximum(usual, np.float32(1e-3)), _UNKNOWN)


def _trade(brief: Briefing) -> Array:
    """Each past day's exposure, in average days of the store's week."""
    weeks = brief.exposure.reshape(8, 7, -1) * brief.weekday_factor[6::-1]
    days: Array = weeks.reshape(brief.exposure.shape)
    return days


def _alike(brief: Briefing, scale: Array) -> dict[str, Array]:
    """What past days under a like offer sold."""
    sold, trade, past = brief.sold / scale, _trade(brief), brief.past_promoted
    promoted, cut = brief.promoted[:TREE_DAYS] > 0, brief.cut[:TREE_DAYS]

    def same_kind(measure: Callable[[Array], Array]) -> Array:
        return np.where(promoted, measure(past), measure(1 - past))

    def by_weekday(weight: Array) -> Array:
        units, days = ((v * weight).reshape(8, 7, -1).sum(axis=0)[::-1] for v in (sold, trade))
        return _ratio(units, days)

    def faded(rate: float) -> Callable[[Array], Array]:
        def pace(weight: Array) -> Array:
            weight = weight * np.exp(np.float32(-rate) * weight.cumsum(axis=0))
            return _ratio(summed(weight, sold), summed(weight, trade))

        return pace

    weight = trade / (trade.sum(axis=0) + 1e-6)
    change = brief.past_cut - summed(weight, brief.past_cut)
    excess = summed(change, sold - trade * _ratio(sold.sum(axis=0), trade.sum(axis=0)))
    elasticity = np.clip((excess + 0.15) / (summed(trade, change**2) + 0.1), 0, 8)
    kinds = brief.recall.sold / scale, brief.recall.days
    of_late = same_kind(faded(0.05))
    long_weekday = _coming(brief, _ratio(*(v[:7] for v in kinds)))
    return {
        "alike_weekday": same_kind(by_weekday),
        "alike_lately": same_kind(faded(0.3)),
        "alike": of_late,
        "alike_long": np.where(
            promoted,
            _ratio(*(v[PROMOTED] for v in kinds)),
            long_weekday / brief.weekday_factor[:TREE_DAYS],
        ),
        "elasticity": elasticity,
        "cut_effect": elasticity * (cut - brief.past_cut[:28].mean(axis=0)),
        "step_effect": elasticity * (cut - brief.past_cut[:2].mean(axis=0)),
        "cut_over_deepest": cut - brief.past_cut[:28].max(axis=0),
    }


def _past(brief: Briefing, scale: Array) -> dict[str, Array]:
    sold, exposure, promoted = brief.sold / scale, _trade(brief), brief.past_promoted

    def pace(days: int, weight: Array | None = None) -> Array:
        if weight is None:
            return _ratio(sold[:days].sum(axis=0), exposure[:days].sum(axis=0))
        return _ratio(summed(sold[:days], weight[:days]), summed(exposure[:days], weight[:days]))

    def around(units: Array, usual: Array, days: int) -> Array:
        return _ratio(units[:days].sum(axis=0), usual[:days].sum(axis=0))

    empty = (sold <= 0) * exposure
    return {
        "volume": scale / brief.purchase,
        "baseline": brief.baseline / scale,
        "long_baseline": brief.long_baseline / scale,
        **{f"lag_{lag + 1}": _ratio(sold[lag], exposure[lag]) for lag in range(4)},
        **{f"mean_{days}": pace(days) for days in (3, 7, 14, 28, 56)},
        **{f"plain_{days}": pace(days, 1 - promoted) for days in (7, 56)},
        **{f"promoted_{days}": pace(days, promoted) for days in (14, 56)},
        **{f"zeros_{n}": around(empty, exposure, n) for n in (7, 28)},
        "selling_day": pace(56, (sold > 0).astype(np.float32)),
        "zero_run": leading(sold <= 0),
        "scatter": np.sqrt(np.maximum(pace(28, sold), 0)),
        "peak": sold[:14].max(axis=0),
        "peak_56": sold.max(axis=0),
        "seen_28": brief.exposure[:28].mean(axis=0),
        "promotion_share": promoted[:28].mean(axis=0),
        "usual_cut": brief.past_cut[:28].mean(axis=0),
        "last_cut": brief.past_cut[0],
        **{f"chain_{n}": around(brief.chain_sold, brief.chain_usual, n) for n in (1, 3, 7)},
        **{f"store_{n}": around(brief.store_sold, brief.store_usual, n) for n in (1, 7)},
    }


def _past_offers(brief: Briefing) -> dict[str, Array]:
    """The offers under which the last days' sales were made."""
    cut, displayed = brief.past_cut, np.minimum(brief.past_display, 1)
    return {
        "cut_2": cut[1],
        "cut_3": cut[2],
        "deepest_cut": cut[:28].max(axis=0),
        "cut_week_ago": cut[6::-1],
        "promoted_week_ago": brief.past_promoted[6::-1],
        "last_on_ad": brief.past_on_ad[0],
        "last_displayed": displayed[0],
        "week_cut": cut[:7].mean(axis=0),
        "week_promoted": brief.past_promoted[:7].mean(axis=0),
        "week_on_ad": brief.past_on_ad.mean(axis=0),
        "week_displayed": displayed.mean(axis=0),
    }


def _promotions(brief: Briefing, scale: Array) -> dict[str, Array]:
    """What the running promotion has sold, and the earlier ones of the last eight weeks."""
    sold, trade, promoted = brief.sold / scale, _trade(brief), brief.past_promoted
    running = promoted * (np.arange(len(promoted))[:, None] < leading(promoted > 0))
    starts = promoted * (1 - np.vstack([promoted[1:], promoted[-1:]]))
    days = {
        "run_pace": running,
        "run_first": running * starts,
        "earlier_pace": promoted - running,
        "earlier_first": starts * (1 - running),
    }
    paces = {name: _ratio(summed(each, sold), summed(each, trade)) for name, each in days.items()}
    return paces | {"run_peak": (sold * running).max(axis=0), "starts": starts.sum(axis=0)}


def _elsewhere(brief: Briefing, scale: Array) -> dict[str, Array]:
    """The item in the other stores, whose days hold less chance than one store's. A `chain_pace`
    is what this store would have sold, had it moved with them."""
    sold, usual = brief.chain_sold * (brief.baseline / scale), brief.chain_usual
    paces, recall = _ratio(sold, usual), brief.recall
    plain = _ratio(recall.item_sold[:7].sum(axis=0), recall.item_usual[:7].sum(axis=0))
    weekdays = _ratio(recall.item_sold[:7], recall.item_usual[:7] * plain)
    return {
        **{f"chain_pace_{n}": _ratio(sold[:n].sum(0), usual[:n].sum(0)) for n in (1, 3, 7)},
        "chain_pace_week_ago": paces[::-1],
        "chain_lag_2": paces[1],
        "chain_lag_3": paces[2],
        "chain_peak": paces.max(axis=0),
        "chain_low": paces.min(axis=0),
        "chain_size": _ratio(usual.mean(axis=0), brief.baseline),
        "item_plain": plain,
        "item_weekday": _coming(brief, weekdays),
    }


def _coming(brief: Briefing, by_weekday: Array) -> Array:
    """From Monday to Sunday, to today and the days after."""
    days = brief.today.astype(np.int64) + np.arange(TREE_DAYS)[:, None]
    return np.take_along_axis(by_weekday, weekday(days), axis=0)


def _remembered(brief: Briefing, scale: Array) -> dict[str, Array]:
    sold, usual, days = brief.recall.sold, brief.recall.usual, brief.recall.days
    return {
        "mean_plain": _ratio(sold[:7].sum(axis=0) / scale, days[:7].sum(axis=0)),
        "mean_promoted": _ratio(sold[PROMOTED] / scale, days[PROMOTED]),
        "mean_first": _ratio(sold[FIRST] / scale, days[FIRST]),
        "promotions": days[FIRST],
        **{f"lift_{name}": _ratio(sold[kind], usual[kind]) for name, kind in _KINDS.items()},
        **{
            f"item_lift_{name}": _ratio(brief.recall.item_sold[kind], brief.recall.item_usual[kind])
            for name, kind in _KINDS.items()
        },
    }


def _ahead(brief: Briefing, scale: Array) -> dict[str, Array]:
    leads = np.arange(TREE_DAYS)[:, None]
    days = brief.today.astype(np.int64) + leads
    dates = days.astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    sold, exposure = (v.reshape(8, 7, -1)[:, ::-1] for v in (brief.sold / scale, _trade(brief)))
    plain = 1 - brief.past_promoted.reshape(8, 7, -1)[:, ::-1]
    by_weekday = _ratio(brief.recall.sold[:7], brief.recall.days[:7])
    own_mean = _ratio(brief.recall.sold[:7].sum(axis=0), brief.recall.days[:7].sum(axis=0))

    # Promoted days count up from 1, and other days down from -1.
    ages, age = [], leading(brief.past_promoted > 0) - leading(brief.past_promoted == 0)
    for is_promoted in brief.promoted[:TREE_DAYS] > 0:
        age = np.where(is_promoted, np.maximum(age, 0) + 1, np.minimum(age, 0) - 1)
        ages.append(age)
    # From a week ago. A day off that came a week earlier too is part of the weekly round.
    shut = np.vstack([brief.exposure[6::-1] == 0, brief.is_open == 0])
    off = shut | (np.vstack([brief.past_holiday[::-1], brief.holiday]) > 0)
    special = np.vstack([off[:7] & ~off[7:14], off[7:] & ~off[:-7]])
    cut, promoted = brief.cut[:TREE_DAYS], brief.promoted
    left = np.array([leading(promoted[d:]) for d in range(TREE_DAYS)])
    return {
        "lead": leads + np.zeros_like(days),
        "weekday": weekday(days),
        "day_of_month": (dates - months).astype(np.int64),
        "to_month_end": (months + 1 - dates).astype(np.int64),
        "day_of_year": (dates - dates.astype("datetime64[Y]")).astype(np.int64),
        "own_weekday": brief.weekday_factor,
        "week_ago": _ratio(sold[0], exposure[0]),
        "two_weeks_ago": _ratio(sold[1], exposure[1]),
        "same_weekday": _ratio(sold[:4].sum(axis=0), exposure[:4].sum(axis=0)),
        "plain_weekday": _ratio((sold * plain).sum(axis=0), (exposure * plain).sum(axis=0)),
        "long_weekday": _ratio(
            _coming(brief, by_weekday),
            own_mean * brief.weekday_factor[:TREE_DAYS],
        ),
        "cut": cut,
        "cut_step": cut - brief.past_cut[0],
        "cut_over_week": cut - brief.past_cut[:7].mean(axis=0),
        "cut_over_month": cut - brief.past_cut[:28].mean(axis=0),
        "on_ad": brief.on_ad,
        "display": (brief.display + scale / 2) / (brief.past_display.mean(axis=0) + scale / 2),
        "promotion_day": np.array(ages),
        "promoted": promoted,
        "promoted_for": np.minimum(left, 8),
        # A retailer's kinds of promotion often differ in length.
        "promoted_left": left,
        "promotion_length": left + np.maximum(np.array(ages) - 1, 0),
        "to_promotion": np.array([leading(promoted[d : d + 8] == 0) for d in range(TREE_DAYS)]),
        "displayed": np.minimum(brief.display, 1),
        "open_days": np.array([brief.is_open[d : d + 3].mean(axis=0) for d in range(TREE_DAYS)]),
        "rivals": brief.rivals_promoted / (brief.rivals + 1),
        "holiday": brief.holiday,
        "shut_before": shut[6:],
        "shut_after": shut[8:],
        "to_day_off": np.array([leading(~special[d + 7 : d + 14]) for d in range(TREE_DAYS)]),
        "from_day_off": np.array([leading(~special[d : d + 7][::-1]) for d in range(TREE_DAYS)]),
        "to_holiday": brief.recall.to_holiday,
        "item_day": brief.recall.item_day,
        "item_week": brief.recall.item_week,
        "store_day": brief.recall.store_day,
        "store_week": brief.recall.store_week,
    }


@cache
def known_tree_inputs() -> list[str]:
    world, rows = World(), np.arange(0)
    brief = Briefing.of(observe(world, rows), Memory(world).recall(rows))
    return list(TreeInputs(brief, seasonal(brief)).named)
