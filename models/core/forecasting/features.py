"""An observation as the network's inputs. Training and serving both build `Features`.

A name is `block.feature`. Its array is [rows], or [days, rows] for one that varies by day.
Bundles ask for features by name, so a name's meaning never changes: a changed one gets a new name.
The numbers in the formulas are judgements that bring each input near to -1..1, and are part of it.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import EVIDENCE_DAYS, HORIZON_DAYS, weekday
from shelfcast.models.core.demand.observation import Observation, observe
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.forecasting import levers
from shelfcast.models.core.forecasting.anchor import ANCHOR_DAYS, Anchor, log_ratio
from shelfcast.models.core.forecasting.lags import by_day
from shelfcast.models.core.forecasting.levers import PAST_DAYS, Levers
from shelfcast.models.core.forecasting.memory import FIRST, PROMOTED, Recall
from shelfcast.models.core.state.prices import is_named

LARGEST_INPUT = 1_000
_OFFSETS = np.arange(-PAST_DAYS, HORIZON_DAYS)
# The place of each day's weekday among the seven lags of a past week.
_SAME_WEEKDAY = (-_OFFSETS - 1) % 7


@dataclass(frozen=True)
class _ByStore:
    """A feature that a store's rows share: [days, stores]."""

    values: Array


class Features:
    """`layout` gives each name's number of inputs, in order: that of `names`, or else of all
    features. The network forecasts in multiples of `level`. No `recall` is an empty long memory."""

    def __init__(
        self, seen: Observation, names: Iterable[str] | None = None, recall: Recall | None = None
    ) -> None:
        anchor, recall = Anchor(seen), recall or Recall.empty(len(seen.today))
        _, firsts, self._store = np.unique(seen.store, return_index=True, return_inverse=True)
        is_open = by_day(seen.is_open)
        is_open[0] *= np.maximum(1 - seen.elapsed, 0)
        before = _named(
            plan=_plan(seen, anchor) | _remembered(recall, anchor.level),
            own=_own(seen, anchor, is_open[0]),
            chain=_chain(seen, anchor),
            day=_days(seen, anchor, firsts, self._store) | _last_year(recall, firsts),
        )
        after = _named(given=_given(seen, anchor) | {"open": is_open})
        self.level, self._levers = anchor.level, Levers(seen, anchor)
        sizes = _sizes(before) | levers.LAYOUT | _sizes(after)
        self.layout = sizes if names is None else {name: sizes[name] for name in names}

        def inputs(layout: Mapping[str, int], wanted: Iterable[str]) -> Array:
            return _inputs(tuple(layout.items()), tuple(n for n in wanted if n in self.layout))

        self._size = sum(self.layout.values())
        self._of_levers = inputs(self.layout, levers.LAYOUT), inputs(levers.LAYOUT, levers.LAYOUT)
        named = {name: each for name, each in (before | after).items() if name in self.layout}
        shared = {name: each.values for name, each in named.items() if isinstance(each, _ByStore)}
        own = {name: each for name, each in named.items() if not isinstance(each, _ByStore)}
        self._own = inputs(self.layout, own), _stacked(own, len(self._store))
        self._shared = inputs(self.layout, shared), _stacked(shared, len(firsts))

    def of(self, part: slice) -> Array:
        """[inputs, rows] for some of the rows. A few hundred stay in the processor's cache."""
        stores = self._store[part]
        matrix = np.empty((self._size, len(stores)), np.float32)
        matrix[self._own[0]] = self._own[1][:, part]
        # Rows mostly come store by store.
        one_store = len(stores) and (stores == stores[0]).all()
        matrix[self._shared[0]] = self._shared[1].take(stores[:1] if one_store else stores, axis=1)
        places, wanted = self._of_levers
        found = self._levers.of(part)
        matrix[places] = found if len(wanted) == len(found) else found[wanted]
        return matrix

    @cached_property
    def matrix(self) -> Array:
        """[inputs, rows]"""
        return self.of(slice(None))


def _named(**blocks: Mapping[str, Array | _ByStore]) -> dict[str, Array | _ByStore]:
    return {
        f"{block}.{name}": each[None] if isinstance(each, np.ndarray) and each.ndim == 1 else each
        for block, members in blocks.items()
        for name, each in members.items()
    }


def _sizes(named: Mapping[str, Array | _ByStore]) -> dict[str, int]:
    return {
        n: len(each.values if isinstance(each, _ByStore) else each) for n, each in named.items()
    }


@cache
def _inputs(sizes: tuple[tuple[str, int], ...], names: tuple[str, ...]) -> Array:
    """The places of some features' inputs among those of all."""
    owners = np.repeat([name for name, _ in sizes], [size for _, size in sizes])
    places = [np.flatnonzero(owners == name) for name in names]
    return np.concatenate([np.empty(0, np.intp), *places])


def _stacked(named: Mapping[str, Array], columns: int) -> Array:
    values: Array = np.concatenate([np.empty((0, columns)), *named.values()], dtype=np.float32)
    return values.clip(-LARGEST_INPUT, LARGEST_INPUT, out=values)


@cache
def known_features() -> dict[str, int]:
    """Each feature that this release computes, and its number of inputs."""
    return Features(observe(World(), np.arange(0))).layout


def _plan(seen: Observation, anchor: Anchor) -> dict[str, Array]:
    """What is known of the item before today and the running promotion."""
    level, past, around = anchor.level, anchor.summary, seen.neighbours
    size = np.where(np.isnan(seen.line_size), np.float32(1), seen.line_size)
    return {
        "volume": np.log(np.minimum(level, 300)) / 2,
        "purchases": np.log((level / size).clip(0.02, 300)) / 2,
        "evidence": np.log1p(past["evidence"]) / 2,
        "age": np.log1p(past["days_seen"]) / 3,
        **{name: np.log(past[name]) for name in ("week_1", "week_2", "weeks_3_4", "weeks_5_8")},
        "baseline": np.log(np.maximum(seen.baseline / level, 0.05)),
        "long_baseline": log_ratio(seen.long_baseline, seen.baseline, 0.1 * level + 0.02),
        "zero_days": past["zero_days"],
        "scatter": np.log(0.1 + past["scatter"]) / 2,
        "usual_cut": past["cut"] * 2,
        "usual_promotion": past["promoted"],
        "price_movement": past["movement"] * 4,
        "elasticity": (past["response"] / (past["variance"] + 0.01)).clip(-3, 8) / 3,
        "uplift": np.log(past["on_deal"]),
        "deal_days": np.log1p(past["deal_days"]) / 2,
        "run_days": np.log1p(past["run_days"]) / 2,
        "department": np.log1p(around["department_sales"]) / 6,
        "rank": around["rank"],
        "stockpiled": around["promoted_recently"] / (around["rivals"] + np.float32(1)),
    }


def _remembered(recall: Recall, level: Array) -> dict[str, Array]:
    """What promoted and plain days have sold, however long ago."""

    def pace(kinds: slice) -> Array:
        return log_ratio(recall.sold[kinds].sum(axis=0) / level, recall.days[kinds].sum(axis=0), 1)

    promoted = recall.lift(PROMOTED, 1, 4 * level) + 0.05
    return {
        "long_lift": np.log(promoted) / 1.5,
        "long_first_day": np.log(recall.lift(FIRST, promoted, 4 * level) / promoted + 0.05),
        "long_promoted": pace(slice(PROMOTED, PROMOTED + 1)) / 1.5,
        "long_plain": pace(slice(7)),
    }


def _last_year(recall: Recall, firsts: Array) -> dict[str, Array | _ByStore]:
    """How each day of the plan went a year before. The past week gets 0."""
    past = ((PAST_DAYS, 0), (0, 0))
    return {
        "item_last_year": np.pad(recall.item_day, past),
        "store_last_year": _ByStore(np.pad(recall.store_day[:, firsts], past)),
    }


def _own(seen: Observation, anchor: Anchor, left_of_today: Array) -> dict[str, Array]:
    """What this store has sold lately."""
    sold, exposure = by_day(seen.sold, end=2), by_day(seen.exposure, end=2)
    level, past, recent = anchor.level, anchor.summary, seen.recent_hours
    pace = (sold[0] + 0.1 * level) / (exposure[0] + 0.1)
    week_2 = [by_day(values[:, 8:15]) for values in (seen.sold, seen.exposure)]
    own_share = seen.baseline * exposure * by_day(seen.weekday_factor[:, :7:6])
    rest_sold = np.maximum(by_day(seen.pooled.store_sold, end=2) - sold, 0)
    rest_usual = np.maximum(by_day(seen.pooled.store_baseline, end=2) - own_share, 0)
    return {
        "days_3": np.log(past["days_3"]),
        "days_7": np.log(past["days_7"]),
        "run": log_ratio(past["run_sold"] / level, past["run_seen"], 0.1),
        "run_evidence": np.log1p(past["run_seen"]),
        "is_running": past["is_running"],
        "last_cut": past["last_cut"] * 2,
        "left_of_today": left_of_today,
        "units_left": np.log((left_of_today * level).clip(0.02, 300)) / 3,
        "last_hours": log_ratio(recent.sold / pace, recent.exposure, 0.1),
        "quiet_today": recent.quiet_today,
        "missed_today": np.log1p(np.minimum(recent.quiet_today * pace, 30)),
        "quiet_yesterday": recent.quiet_yesterday,
        "zero_run": np.log1p(past["zero_run"]) / 2,
        "best_week": np.log(past["best_week"]),
        "worst_week": np.log(past["worst_week"]),
        "peak": np.log(0.3 + past["peak"] / level),
        "selling_day": np.log(past["selling_day"]),
        "week_2": log_ratio(week_2[0] / level, week_2[1], 0.3),
        # In a store of few items, the rest of the store says little about its footfall.
        "footfall": 2 * log_ratio(rest_sold, rest_usual, 10 * level + 5) * (rest_usual > 8 * level),
    }


def _chain(seen: Observation, anchor: Anchor) -> dict[str, Array]:
    """The same item in the other stores. All 0 where there are none."""
    pooled = seen.pooled
    sold, usual, stores = (by_day(v) for v in (pooled.sold, pooled.baseline, pooled.stores))
    others = stores.max(axis=0)
    prior = 0.3 * anchor.level + 0.02 * usual.max(axis=0)
    pace = (sold[:2] + prior) / (usual[:2] + prior)
    recent_sold, recent_usual = (
        by_day(v, end=2) for v in (pooled.recent_sold, pooled.recent_baseline)
    )
    return {
        "known": others > 0,  # The network looks for it in first place.
        "stores": np.log1p(np.minimum(others, 100)) / 3,
        "today": log_ratio(sold[0], usual[0], prior),
        "yesterday": log_ratio(sold[1], usual[1], prior),
        "week": log_ratio(sold[1:].sum(axis=0), usual[1:].sum(axis=0), prior),
        "last_hours": log_ratio(recent_sold, recent_usual * pace, prior / 2),
        "promotion_gap": by_day(pooled.promoted[:, :2] - is_named(seen.past.promo[:, :2]))
        * (stores[:2] > 0),
        "cut_gap": (pooled.discount[:, 1] - 1 + np.exp(-anchor.past_cut[:, 1]))
        * (stores[1] > 0)
        * 3,
    }


def _given(seen: Observation, anchor: Anchor) -> dict[str, Array]:
    """Sold and its exposure over the past week and today, here and elsewhere, in levels. The
    network sets them against what it would have expected of those days."""
    pooled, week = seen.pooled, slice(PAST_DAYS, None, -1)
    sold, usual = by_day(pooled.sold)[week], by_day(pooled.baseline)[week]
    # A day of the whole chain counts for as much as this many days of one store.
    weight = 1 / (anchor.level + usual.max(axis=0) / 15)
    factor = by_day(seen.weekday_factor, end=EVIDENCE_DAYS)
    return {
        "sold": by_day(seen.sold, end=EVIDENCE_DAYS)[week] / anchor.level,
        "exposure": by_day(seen.exposure, end=EVIDENCE_DAYS)[week],
        "chain_sold": sold * weight * (seen.baseline / anchor.level),
        "chain_exposure": usual * weight / factor,
        "weekday": weekday(seen.today) == np.arange(7)[:, None],
    }


def _days(
    seen: Observation, anchor: Anchor, firsts: Array, store: Array
) -> dict[str, Array | _ByStore]:
    """The calendar of the past week and the plan's days. All are 0 on a day like any other.

    `firsts` has a row of each store, and `store` each row's place in that.
    """
    past_holiday = by_day(seen.past.holiday[firsts], end=ANCHOR_DAYS)
    holiday = np.concatenate([past_holiday[PAST_DAYS:0:-1], by_day(seen.plan.holiday[firsts])])
    # Some calendars call every weekend a holiday, and the weekday factors already know those.
    usually_off = (past_holiday[1:].reshape(4, 7, -1).sum(axis=0) >= 2)[_SAME_WEEKDAY]
    special = holiday - usually_off
    eve = np.zeros_like(special)
    eve[:-1] = np.maximum(special[1:] - holiday[:-1], 0)
    share, nothing = anchor.summary["holidays"], _ByStore(np.zeros_like(special))
    holiday_lift = anchor.summary["holiday_effect"] / (share * (1 - share) + 0.03)

    around = seen.neighbours
    rivals: Array | _ByStore = nothing
    if around["promoted"].any() or around["promoted_recently"].any():
        more = by_day(around["promoted"]) - around["promoted_recently"].astype(np.float32)
        more /= np.sqrt(around["rivals"] + np.float32(1))
        rivals = np.concatenate([np.zeros_like(more[:PAST_DAYS]), more])
    rain = np.sqrt(np.abs(by_day(seen.precipitation[firsts])))
    return {
        "own_weekday": np.log(by_day(anchor.weekdays))[_SAME_WEEKDAY],
        "store_weekday": _ByStore(
            2 * np.log(by_day(seen.weekday_factor[firsts], end=7))[_OFFSETS % 7]
        ),
        "holiday": _ByStore(special),
        "holiday_eve": _ByStore(eve),
        "own_holiday": holiday_lift * (holiday[:, store] - share) if share.any() else nothing,
        "rivals": rivals,
        "temperature": _ByStore(_unusual(by_day(seen.temperature[firsts])) / 5),
        "precipitation": _ByStore(_unusual(rain) / 2),
        **_dates(seen.today[firsts]),
    }


def _unusual(weather: Array) -> Array:
    """Against the past week's mean; 0 where either is unknown."""
    change = weather - weather[:PAST_DAYS].mean(axis=0)
    change[np.isnan(change)] = 0
    clipped: Array = np.clip(change, -15, 15)
    return clipped


def _dates(today: Array) -> dict[str, _ByStore]:
    days = (today + _OFFSETS[:, None]).astype("datetime64[D]")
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
    return {name: _ByStore(wave) for name, wave in waves.items()}
