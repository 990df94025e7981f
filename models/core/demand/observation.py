"""What the forecaster sees of some store-items. Reading it changes nothing."""

from collections.abc import Callable
from dataclasses import dataclass, is_dataclass, replace
from typing import Any

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HISTORY_DAYS, HORIZON_DAYS, HOUR
from shelfcast.models.core.demand.day_shares import share_recent
from shelfcast.models.core.demand.evidence import Pooled
from shelfcast.models.core.demand.hours import share_before
from shelfcast.models.core.demand.traffic import Verdict
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.state.codes import PriceLayer
from shelfcast.models.core.state.prices import ON_AD, price_ratio

WEATHER_LAGS = 7
_RECENT_HOURS = 3
# An offer that starts before this share of the trade has passed is the one that the day opens with.
_OPENING_SHARE = 0.05


@dataclass(frozen=True)
class Days:
    """[rows, days]. `price_ratio` is price over reference; `promo` a place in PROMO_TYPES."""

    price_ratio: Array
    promo: Array
    on_ad: Array
    display: Array
    holiday: Array


@dataclass(frozen=True)
class RecentHours:
    """[rows]. Sales in the last hours and their share of a day; then the shares of today and of
    yesterday that have passed since the last sale."""

    sold: Array
    exposure: Array
    quiet_today: Array
    quiet_yesterday: Array


@dataclass(frozen=True)
class SoFar:
    """Today's trade, which is all that a sale changes. The fields are an observation's, for today
    alone; `pooled` has yesterday too."""

    sold: Array
    exposure: Array
    elapsed: Array
    line_size: Array
    weekday_factor: Array
    recent_hours: RecentHours
    pooled: Pooled
    # What was expected of the item today in all stores against here, both in usual days.
    chain_over_own: Array


@dataclass(frozen=True)
class Observation:
    # [rows]
    store: Array  # rows with the same number share their calendar, weekdays and weather
    store_key: Array  # a stable hash of the id
    item_key: Array
    today: Array
    elapsed: Array  # the share of today's demand that lies before `as_of`
    baseline: Array
    baseline_days: Array
    long_baseline: Array
    line_size: Array  # NaN before the first sale
    reference_price: Array
    # `past` has the offer that today opened with. If `plan` has another, it starts at this share.
    opening_share: Array
    # [rows, HISTORY_DAYS]: today so far, then each day before. `sold` is demand at the full price
    # within `exposure`, the share of the day in which it could show.
    sold: Array
    exposure: Array
    past: Days
    # [rows, HORIZON_DAYS]: today, then each day after.
    plan: Days
    is_open: Array
    weekday_factor: Array
    # [rows, WEATHER_LAGS + HORIZON_DAYS] in order of time; NaN where unknown.
    temperature: Array
    precipitation: Array
    recent_hours: RecentHours
    neighbours: dict[str, Array]
    pooled: Pooled
    # A catalog field by its name, looked up when called: [rows], NaN where the catalog is silent.
    catalog: Callable[[str], Array]

    def of(self, places: Array) -> "Observation":
        some: Observation = _of(self, places)
        return some

    def as_at_midnight(self) -> "Observation":
        """Without today's trade, here and in the other stores."""

        def earlier(values: Array) -> Array:
            values = values.copy()
            values[:, 0] = 0
            return values

        nothing = np.zeros_like(self.elapsed)
        return replace(
            self,
            elapsed=nothing,
            sold=earlier(self.sold),
            exposure=earlier(self.exposure),
            recent_hours=RecentHours(nothing, nothing, nothing, self.recent_hours.quiet_yesterday),
            pooled=Pooled(*map(earlier, vars(self.pooled).values())),
        )


def _of(value: Any, places: Array) -> Any:
    if is_dataclass(value):
        return type(value)(**_of(vars(value), places))  # type: ignore[misc]
    if isinstance(value, dict):
        return {name: _of(member, places) for name, member in value.items()}
    return (lambda name: value(name)[places]) if callable(value) else value[places]


def observe_today(world: World, rows: Array, chain_over_own: Array) -> SoFar:
    """`rows` are distinct."""
    verdict, places = world.judge(rows)
    today = world.today(rows, verdict, places)
    is_listed = world.ledger.first_day(rows) <= world.today_of(rows)
    exposure = today.exposure * verdict.exposure[places, 0] * is_listed
    return SoFar(
        sold=today.sold * (exposure > 0),
        exposure=exposure,
        elapsed=today.elapsed,
        line_size=world.baseline.line_size(rows),
        weekday_factor=world.traffic.weekday_factors(1)[world.rows.store[rows], 0],
        recent_hours=_recent_hours(world, rows, verdict, places),
        pooled=world.evidence.pooled(rows, 2),
        chain_over_own=chain_over_own,
    )


def observe(world: World, rows: Array) -> Observation:
    """`rows` are distinct."""
    stores, calendar = world.rows.store[rows], world.calendar
    verdict, places = world.judge(rows)
    today = world.today(rows, verdict, places)
    sold, exposure = world.history(rows, verdict, places, today)

    offers, displays = (
        world.prices.plan(rows, HORIZON_DAYS),
        world.displays.capacity(rows, HORIZON_DAYS),
    )
    reference = world.prices.reference(rows, offers)
    (price, offer), display = world.prices.past(rows), world.displays.past(rows)
    price[:, 0], offer[:, 0], display[:, 0] = offers.price[:, 0], offers.offer[:, 0], displays[:, 0]
    changed, opened, opening_share = _changed_today(world, rows)
    if len(changed):
        earlier = world.prices.plan(rows[changed], 1, started_by=opened)
        price[changed, 0], offer[changed, 0] = earlier.price[:, 0], earlier.offer[:, 0]
        display[changed, 0] = world.displays.capacity(rows[changed], 1, started_by=opened)[:, 0]

    def weather(name: str) -> Array:
        days = (calendar.past(name)[:, WEATHER_LAGS:0:-1], calendar.ahead(name)[:, :HORIZON_DAYS])
        values: Array = np.hstack(days, dtype=np.float32).take(stores, axis=0)
        return values

    def days(price: Array, offer: Array, display: Array, holiday: Array) -> Days:
        ratio = price_ratio(price, offer, reference[:, None])
        return Days(ratio, offer & ON_AD - 1, offer >= ON_AD, display, holiday.take(stores, axis=0))

    past = days(price, offer, display, calendar.past("holiday")[:, :HISTORY_DAYS])
    baseline, baseline_days = world.baseline.level(rows, sold, exposure, past.promo > 0)
    clocks = world.stores.clocks
    store_keys, item_keys = world.id_hashes(rows)
    return Observation(
        store=stores,
        store_key=store_keys,
        item_key=item_keys,
        today=clocks.today[stores],
        elapsed=today.elapsed,
        baseline=baseline,
        baseline_days=baseline_days,
        long_baseline=world.baseline.long_level(rows, baseline),
        line_size=world.baseline.line_size(rows),
        reference_price=reference,
        opening_share=opening_share,
        sold=sold,
        exposure=exposure,
        past=past,
        plan=days(
            offers.price, offers.offer, displays, calendar.ahead("holiday")[:, :HORIZON_DAYS]
        ),
        is_open=world.traffic.open_days(np.arange(len(clocks))).take(stores, axis=0),
        weekday_factor=world.traffic.weekday_factors(HORIZON_DAYS).take(stores, axis=0),
        temperature=weather("temperature"),
        precipitation=weather("precipitation"),
        recent_hours=_recent_hours(world, rows, verdict, places),
        neighbours=world.neighbours.take(rows),
        pooled=world.evidence.pooled(rows),
        catalog=lambda name: world.catalog_field(name, rows),
    )


def _changed_today(world: World, rows: Array) -> tuple[Array, Array, Array]:
    """The places in `rows` whose price or display for today starts after their store opens, the
    instants of those openings, and for all rows the share of the day before that start."""
    stores, today = world.rows.store[rows], world.today_of(rows)
    hour = (world.traffic.shape_today.cumsum(axis=1) < _OPENING_SHARE).sum(axis=1)
    opened = (world.stores.midnight(np.arange(len(hour))) + hour * HOUR)[stores]
    start = opened.copy()
    for schedule in (world.prices, world.displays):
        (chosen, owners), spans = schedule.of_rows(rows), schedule.spans
        has_begun = spans.first_day[chosen] <= today[owners]
        if schedule is world.prices:  # A markdown is no part of the plan.
            has_begun &= spans.layer[chosen] != PriceLayer.MARKDOWN.value
        np.maximum.at(start, owners[has_begun], spans.start[chosen[has_begun]])
    changed, share = np.flatnonzero(start > opened), np.zeros(len(rows), np.float32)
    hours = world.stores.hour_of(stores[changed], start[changed])
    share[changed] = share_before(world.hours.shape(rows[changed]), hours)
    return changed, opened[changed], share


def _recent_hours(world: World, rows: Array, verdict: Verdict, places: Array) -> RecentHours:
    stores, everyone = world.rows.store[rows], np.arange(len(world.stores))
    until, midnight = verdict.observed_hour[places], world.stores.midnight(everyone)[stores]
    last = ((world.ledger.last_sale(rows) - midnight) / HOUR).clip(-24, 24).astype(np.float32)
    hours = (np.floor(until) - _RECENT_HOURS, until, np.where(last < 0, last + 24, last))
    sums = np.empty((4, len(rows)), np.float32)
    share_recent(rows, world.hours.shape(rows), world.ledger.sales.demand_by_hour, *hours, sums)
    sold = sums[0] / np.maximum(world.uplifts.today(rows), 0.2)
    exposure, so_far, since = sums[1:] * ~world.traffic.sent_totals(everyone, 3)[stores]
    return RecentHours(
        np.maximum(sold, 0) * np.float32(0.001) * (exposure > 0),
        exposure,
        np.where(last < 0, so_far, np.maximum(since - (1 - so_far), 0)),
        since * (last < 0),
    )
