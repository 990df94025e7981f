"""What the forecaster sees of some store-items. Reading it changes nothing."""

from dataclasses import dataclass

import numpy as np

from shelfcast.models.arrays import Array
from shelfcast.models.clock import HISTORY_DAYS, PLAN_DAYS, weekday
from shelfcast.models.demand.evidence import Pooled
from shelfcast.models.demand.world import World
from shelfcast.models.state.prices import ON_AD, price_ratio


@dataclass(frozen=True)
class Days:
    """[rows, days]. `price_ratio` is the price over the reference; `promo` a place in PROMO_TYPES."""

    price_ratio: Array
    promo: Array
    on_ad: Array
    display: Array
    holiday: Array


@dataclass(frozen=True)
class Observation:
    # [rows]
    store_key: Array  # a stable hash of the id
    item_key: Array
    today: Array
    hour: Array
    elapsed: Array  # the share of today's demand that lies before `as_of`
    baseline: Array
    baseline_days: Array
    line_size: Array  # NaN before the first sale
    reference_price: Array
    # [rows, HISTORY_DAYS]: today so far, then each day before. `sold` is demand at the full price
    # within `exposure`, the share of the day in which it could show.
    sold: Array
    exposure: Array
    past: Days
    # [rows, PLAN_DAYS]: today, then each day after.
    plan: Days
    is_open: Array
    weekday_factor: Array
    temperature: Array
    precipitation: Array
    pooled: Pooled


def observe(world: World, rows: Array) -> Observation:
    """`rows` are distinct."""
    stores, calendar = world.rows.store[rows], world.calendar
    verdict, places = world.judge(rows)
    today = world.today(rows, verdict, places)
    sold, exposure = world.history(rows, verdict, places, today)

    offers, displays = world.prices.plan(rows, PLAN_DAYS), world.displays.capacity(rows, PLAN_DAYS)
    reference = world.prices.reference(rows, offers)
    (price, offer), display = world.prices.past(rows), world.displays.past(rows)
    price[:, 0], offer[:, 0], display[:, 0] = offers.price[:, 0], offers.offer[:, 0], displays[:, 0]

    def days(price: Array, offer: Array, display: Array, holiday: Array) -> Days:
        ratio = price_ratio(price, offer, reference[:, None])
        return Days(ratio, offer & ON_AD - 1, offer >= ON_AD, display, holiday[stores])

    past = days(price, offer, display, calendar.past("holiday")[:, :HISTORY_DAYS])
    baseline, baseline_days = world.baseline.level(rows, sold, exposure, past.promo > 0)
    clocks = world.stores.clocks
    weekdays = weekday(clocks.today[:, None] + np.arange(PLAN_DAYS))
    return Observation(
        store_key=world.stores.ids.hashes[stores],
        item_key=world.catalog.ids.hashes[world.rows.item[rows]],
        today=clocks.today[stores],
        hour=verdict.hour[places],
        elapsed=today.elapsed,
        baseline=baseline,
        baseline_days=baseline_days,
        line_size=world.baseline.line_size(rows),
        reference_price=reference,
        sold=sold,
        exposure=exposure,
        past=past,
        plan=days(offers.price, offers.offer, displays, calendar.ahead("holiday")[:, :PLAN_DAYS]),
        is_open=world.traffic.open_days(np.arange(len(clocks)))[stores],
        weekday_factor=np.take_along_axis(world.traffic.trade.weekday_factor, weekdays, 1)[stores],
        temperature=calendar.ahead("temperature")[:, :PLAN_DAYS].astype(np.float32)[stores],
        precipitation=calendar.ahead("precipitation")[:, :PLAN_DAYS].astype(np.float32)[stores],
        pooled=world.evidence.pooled(rows),
    )
