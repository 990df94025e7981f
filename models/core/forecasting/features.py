"""An observation as the network's inputs. Training and serving both build `Features`.

A name is `block.feature`. Its array is [rows], or [days, rows] for one that varies by day.
Bundles ask for features by name, so a name's meaning never changes: a changed one gets a new name.
The numbers in the formulas are judgements that bring each input near to -1..1, and are part of it.
"""

from collections.abc import Iterable
from functools import cache

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import EVIDENCE_DAYS, HORIZON_DAYS, weekday
from shelfcast.models.core.demand.observation import Observation, observe
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.forecasting.anchor import ANCHOR_DAYS, Anchor, days_first, dot, log_ratio
from shelfcast.models.core.forecasting.levers import PAST_DAYS, continuation_levers, levers

LARGEST_INPUT = 1_000
_OFFSETS = np.arange(-PAST_DAYS, HORIZON_DAYS)
# The place of each day's weekday among the seven lags of a past week.
_SAME_WEEKDAY = (-_OFFSETS - 1) % 7
_WEEK_WEIGHTS = np.array([1, 0.9, 0.8, 0.7, 0.5, 0.4, 0.3, 0.3], np.float32)


class Features:
    """`matrix` is [inputs, rows]; `layout` gives each name's number of inputs, in order: that
    of `names`, or else of all features. The network forecasts in multiples of `level`."""

    def __init__(self, seen: Observation, names: Iterable[str] | None = None) -> None:
        anchor = Anchor(seen)
        is_open = days_first(seen.is_open)
        is_open[0] *= np.maximum(1 - seen.elapsed, 0)
        blocks = {
            "plan": _plan(seen, anchor),
            "own": _own(seen, anchor, is_open[0]),
            "chain": _chain(seen, anchor),
            "day": _days(seen, anchor),
            "lever": levers(anchor),
            # Released bundles know the continuation levers by this name, so it stays.
            "sequel": continuation_levers(anchor),
            "given": _given(seen, anchor) | {"open": is_open},
        }
        named = {
            f"{block}.{name}": np.atleast_2d(values)
            for block, members in blocks.items()
            for name, values in members.items()
        }
        if names is not None:
            named = {name: named[name] for name in names}
        self.level = anchor.level
        self.layout = {name: len(values) for name, values in named.items()}
        self.matrix = np.concatenate(list(named.values()), dtype=np.float32)
        np.clip(self.matrix, -LARGEST_INPUT, LARGEST_INPUT, out=self.matrix)


@cache
def known_features() -> dict[str, int]:
    """Each feature that this release computes, and its number of inputs."""
    return Features(observe(World(), np.arange(0))).layout


def _plan(seen: Observation, anchor: Anchor) -> dict[str, Array]:
    """What is known of the item before today and the running promotion."""
    level, past, around = anchor.level, anchor.past, seen.neighbours
    sold = anchor.sold[:ANCHOR_DAYS] * anchor.visible
    exposure = anchor.exposure[:ANCHOR_DAYS] * anchor.visible
    excess = sold / level - exposure
    usual_cut = anchor.mean(past.cut)
    change = past.cut - usual_cut
    deal = anchor.is_deal[1:]
    on_deal = anchor.rate(sold[1:] * deal, exposure[1:] * deal)
    return {
        "volume": np.log(np.minimum(level, 300)) / 2,
        "purchases": np.log(np.clip(level / np.nan_to_num(seen.line_size, nan=1), 0.02, 300)) / 2,
        "evidence": np.log1p(anchor.evidence) / 2,
        "age": np.log1p(anchor.exposure[1:].sum(axis=0)) / 3,
        "week_1": anchor.rate(sold[1:8], exposure[1:8]),
        "week_2": anchor.rate(sold[8:15], exposure[8:15]),
        "weeks_3_4": anchor.rate(sold[15:], exposure[15:]),
        "weeks_5_8": anchor.rate(anchor.sold[ANCHOR_DAYS:], anchor.exposure[ANCHOR_DAYS:]),
        "baseline": np.log(np.maximum(seen.baseline / level, 0.05)),
        "long_baseline": log_ratio(seen.long_baseline, seen.baseline, 0.1 * level + 0.02),
        "zero_days": anchor.mean((sold <= 0).astype(np.float32)),
        "scatter": np.log(0.1 + anchor.mean(np.abs(excess))) / 2,
        "usual_cut": usual_cut * 2,
        "usual_promotion": anchor.mean(past.promo),
        "price_movement": anchor.mean(np.abs(change)) * 4,
        "elasticity": np.clip(anchor.mean(change * excess) / (anchor.mean(change**2) + 0.01), -3, 8)
        / 3,
        "uplift": on_deal,
        "deal_days": np.log1p(dot(exposure[1:], deal)) / 2,
        "run_days": np.log1p(anchor.run_days) / 2,
        "department": np.log1p(around["department_sales"]) / 6,
        "rank": around["rank"],
        "stockpiled": around["promoted_recently"] / (around["rivals"] + np.float32(1)),
    }


def _own(seen: Observation, anchor: Anchor, left_of_today: Array) -> dict[str, Array]:
    """What this store has sold lately."""
    sold, exposure, level, recent = anchor.sold, anchor.exposure, anchor.level, seen.recent_hours
    run_sold, run_days = (dot(v[:ANCHOR_DAYS], 1 - anchor.visible) for v in (sold, exposure))
    pace = (sold[0] + 0.1 * level) / (exposure[0] + 0.1)
    has_sold = sold[1:] > 0
    nothing = ~has_sold
    for lag in range(1, len(nothing)):
        nothing[lag] &= nothing[lag - 1]
    weeks = sold[1:].reshape(8, 7, -1).sum(axis=1) / (7 * level)
    weeks_seen = exposure[1:].reshape(8, 7, -1).sum(axis=1) / 7
    found = {
        "days_3": anchor.rate(sold[1:4], exposure[1:4]),
        "days_7": anchor.rate(sold[1:8], exposure[1:8]),
        "run": log_ratio(run_sold / level, run_days, 0.1),
        "run_evidence": np.log1p(run_days),
        "is_running": anchor.running[0],
        "last_cut": anchor.last_cut * 2,
        "left_of_today": left_of_today,
        "units_left": np.log(np.clip(left_of_today * level, 0.02, 300)) / 3,
        "last_hours": log_ratio(recent.sold / pace, recent.exposure, 0.1),
        "quiet_today": recent.quiet_today,
        "missed_today": np.log1p(np.minimum(recent.quiet_today * pace, 30)),
        "quiet_yesterday": recent.quiet_yesterday,
        "zero_run": np.log1p(dot(exposure[1:], nothing)) / 2,
        "best_week": log_ratio(weeks, weeks_seen, 0.2).max(axis=0),
        "worst_week": log_ratio(weeks, weeks_seen, 0.2).min(axis=0),
        "peak": np.log(0.3 + sold[1:15].max(axis=0) / level),
        "selling_day": anchor.rate(sold[1:], exposure[1:] * has_sold),
        "week_2": log_ratio(sold[8:15] / level, exposure[8:15], 0.3),
    }
    own_share = seen.baseline * exposure[:2] * days_first(seen.weekday_factor[:, [0, 6]])
    rest_sold = np.maximum(days_first(seen.pooled.store_sold, 2) - sold[:2], 0)
    rest_usual = np.maximum(days_first(seen.pooled.store_baseline, 2) - own_share, 0)
    # In a store of few items, the rest of the store says little about its footfall.
    found["footfall"] = (
        2 * log_ratio(rest_sold, rest_usual, 10 * level + 5) * (rest_usual > 8 * level)
    )
    return found


def _chain(seen: Observation, anchor: Anchor) -> dict[str, Array]:
    """The same item in the other stores. All 0 where there are none."""
    pooled = seen.pooled
    sold, usual, stores = (days_first(v) for v in (pooled.sold, pooled.baseline, pooled.stores))
    others = stores.max(axis=0)
    prior = 0.3 * anchor.level + 0.02 * usual.max(axis=0)
    pace = (sold[:2] + prior) / (usual[:2] + prior)
    recent_sold, recent_usual = (
        days_first(v, 2) for v in (pooled.recent_sold, pooled.recent_baseline)
    )
    return {
        "known": others > 0,  # The network looks for it in first place.
        "stores": np.log1p(np.minimum(others, 100)) / 3,
        "today": log_ratio(sold[0], usual[0], prior),
        "yesterday": log_ratio(sold[1], usual[1], prior),
        "week": log_ratio(sold[1:].sum(axis=0), usual[1:].sum(axis=0), prior),
        "last_hours": log_ratio(recent_sold, recent_usual * pace, prior / 2),
        "promotion_gap": (days_first(pooled.promoted, 2) - anchor.past.promo[:2])
        * (stores[:2] > 0),
        "cut_gap": (days_first(pooled.discount, 2)[1] - 1 + np.exp(-anchor.past.cut[1]))
        * (stores[1] > 0)
        * 3,
    }


def _given(seen: Observation, anchor: Anchor) -> dict[str, Array]:
    """Sold and its exposure over the past week and today, here and elsewhere, in levels. The
    network sets them against what it would have expected of those days."""
    pooled, week = seen.pooled, slice(PAST_DAYS, None, -1)
    sold, usual = days_first(pooled.sold)[week], days_first(pooled.baseline)[week]
    # A day of the whole chain counts for as much as this many days of one store.
    weight = 1 / (anchor.level + usual.max(axis=0) / 15)
    factor = days_first(seen.weekday_factor, EVIDENCE_DAYS)
    return {
        "sold": anchor.sold[week] / anchor.level,
        "exposure": anchor.exposure[week],
        "chain_sold": sold * weight * (seen.baseline / anchor.level),
        "chain_exposure": usual * weight / factor,
        "weekday": weekday(seen.today) == np.arange(7)[:, None],
    }


def _days(seen: Observation, anchor: Anchor) -> dict[str, Array]:
    """The calendar of the past week and the plan's days. All are 0 on a day like any other."""
    past_holiday = days_first(seen.past.holiday, ANCHOR_DAYS)
    holiday = np.concatenate([past_holiday[PAST_DAYS:0:-1], days_first(seen.plan.holiday)])
    # Some calendars call every weekend a holiday, and the weekday factors already know those.
    usually_off = (past_holiday[1:].reshape(4, 7, -1).sum(axis=0) >= 2)[_SAME_WEEKDAY]
    special = holiday - usually_off
    share = anchor.mean(past_holiday)
    excess = log_ratio(anchor.sold[:ANCHOR_DAYS] / anchor.level, anchor.exposure[:ANCHOR_DAYS], 0.3)
    holiday_lift = anchor.mean((past_holiday - share) * excess) / (share * (1 - share) + 0.03)
    eve = np.zeros_like(special)
    eve[:-1] = np.maximum(special[1:] - holiday[:-1], 0)

    around = seen.neighbours
    rivals = np.zeros_like(special)
    rivals[PAST_DAYS:] = days_first(around["promoted"]) - around["promoted_recently"]
    return {
        "own_weekday": _own_weekdays(anchor),
        "store_weekday": 2 * np.log(days_first(seen.weekday_factor, 7))[_OFFSETS % 7],
        "holiday": special,
        "holiday_eve": eve,
        "own_holiday": holiday_lift * (holiday - share),
        "rivals": rivals / np.sqrt(around["rivals"] + np.float32(1)),
        "temperature": _unusual(days_first(seen.temperature)) / 5,
        "precipitation": _unusual(np.sqrt(np.abs(days_first(seen.precipitation)))) / 2,
        **_dates(seen.today),
    }


def _own_weekdays(anchor: Anchor) -> Array:
    """Each weekday's share of its week over eight weeks, with promotions counting for little."""
    sold, exposure = anchor.sold[1:] / anchor.level, anchor.exposure[1:].copy()
    weight = (anchor.visible * (1 - np.float32(0.5) * anchor.is_deal))[1:]
    sold[: len(weight)] *= weight
    exposure[: len(weight)] *= weight
    sold, exposure = sold.reshape(8, 7, -1), exposure.reshape(8, 7, -1)
    pace = sold.sum(axis=1) / (exposure.sum(axis=1) + 1e-6)
    expected = np.einsum("wdn,wn->dn", exposure, pace * _WEEK_WEIGHTS[:, None])
    found: Array = log_ratio(np.einsum("wdn,w->dn", sold, _WEEK_WEIGHTS), expected, 1)
    return found[_SAME_WEEKDAY]


def _unusual(weather: Array) -> Array:
    """Against the past week's mean; 0 where either is unknown."""
    change = weather - weather[:PAST_DAYS].mean(axis=0)
    change[np.isnan(change)] = 0
    clipped: Array = np.clip(change, -15, 15)
    return clipped


def _dates(today: Array) -> dict[str, Array]:
    distinct, which = np.unique(today, return_inverse=True)
    days = (distinct + _OFFSETS[:, None]).astype("datetime64[D]")
    month = (days - days.astype("datetime64[M]")).astype(np.float32) * (2 * np.pi / 30.5)
    year = (days - days.astype("datetime64[Y]")).astype(np.float32) * (2 * np.pi / 365.25)
    # The level already holds the season of two weeks ago.
    earlier = year - 2 * np.pi / 26
    waves = {
        "month_sin": np.sin(month) / 2,
        "month_cos": np.cos(month) / 2,
        "year_sin": np.sin(year) - np.sin(earlier),
        "year_cos": np.cos(year) - np.cos(earlier),
    }
    return {name: wave.take(which, axis=1) for name, wave in waves.items()}
