"""A seeded grocery chain. Arrays are [store, item, day], in the order of the catalog's ids."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY, HOUR, weekday
from shelfcast.models.offline.simulation.assortment import (
    CATEGORIES,
    assortment,
    category_of,
    numbered,
)
from shelfcast.models.offline.simulation.promotions import PROMO_TYPES, Promotions, draw_promotions
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import History

MAX_STORE_ITEM_DAYS = 20_000_000
WEEKDAY_SHAPE = np.log([0.88, 0.84, 0.9, 1.0, 1.2, 1.32, 0.95])
OPENS_AT = 7
HOURLY_SHAPE = np.array([2, 4, 6, 8, 9, 9, 8, 7, 7, 9, 10, 9, 6, 4, 2])
SHELF_DAYS_OF_SALES = 1.5
# Shocks to an item in every store, each as a spread and a memory: its few days (quality, rivals,
# news) and its season.
ITEM_NEWS, ITEM_SEASON = (0.13, 0.6), (0.18, 0.98)


@dataclass(frozen=True)
class ChainSpec:
    stores: int = 20
    items: int = 50
    days: int = 90
    seed: int = 0
    start: date = date(2025, 3, 3)
    time_zone: str = "Europe/Berlin"
    daily_units: float = 6.0  # of the median item in the median store, off promotion
    promo_share: float = 0.2
    closed_weekdays: tuple[int, ...] = ()  # Monday is 0
    closed_on_holidays: bool = False
    holidays: tuple[int, ...] = ()  # days from the start, beside those that are drawn


@dataclass(frozen=True)
class Chain:
    spec: ChainSpec
    items: pl.DataFrame
    days: Array  # since 1970-01-01
    holiday: Array  # [day]
    closed: Array  # [day]
    temperature: Array  # [store, day]
    precipitation: Array  # [store, day]
    promotions: Promotions
    shelf: Array  # [store, item]: the primary display's capacity
    expected: Array  # the true mean of each day's demand
    demand: Array  # [store, item, day, local hour], whole units

    def history(self, lines: bool = True) -> History:
        """The chain with shelves that never run empty, so its sales are its demand.

        A line is one store-item's sales in one hour, at a random minute of it.
        """
        stores = pl.DataFrame({"store_id": numbered("S", self.spec.stores)})
        dates = pl.Series("date", self.days, pl.Int32).cast(pl.Date)
        weather = stores.join(dates.to_frame(), how="cross", maintain_order="left_right")
        return History(
            sales=self._sales(stores["store_id"], dates),
            lines=self._lines(stores["store_id"]) if lines else pl.DataFrame(),
            items=self.items.drop("regular_price"),
            stores=stores.with_columns(time_zone=pl.lit(self.spec.time_zone)),
            weather=weather.with_columns(
                temperature=self.temperature.ravel(), precipitation=self.precipitation.ravel()
            ),
            calendar=pl.DataFrame({"date": dates, "holiday": self.holiday, "closed": self.closed}),
        )

    def _sales(self, store_ids: pl.Series, dates: pl.Series) -> pl.DataFrame:
        store, item, day = np.indices(self.expected.shape, np.int32).reshape(3, -1)
        plan = self.promotions
        regular = self.items["regular_price"].to_numpy()[item]
        return pl.DataFrame(
            {
                "date": dates.gather(day),
                "store_id": store_ids.gather(store),
                "item_id": self.items["item_id"].gather(item),
                "units": self.demand.sum(axis=3, dtype=float).ravel(),
                "price": (regular * (1 - plan.discount.ravel())).round(2),
                "regular_price": regular,
                "promo": plan.promo.ravel(),
                "promo_type": pl.Series(PROMO_TYPES).gather(plan.promo_type.ravel()),
                "on_ad": plan.on_ad.ravel(),
                "on_display": plan.display.ravel() > 0,
                "display_capacity": (self.shelf[..., None] * (1 + plan.display)).ravel(),
            }
        ).with_columns(
            promo_type=pl.when("promo").then("promo_type"),
            # False would say that the item has no shelf either.
            on_display=pl.when("on_display").then(True),
        )

    def _lines(self, store_ids: pl.Series) -> pl.DataFrame:
        store, item, day, hour = sold = np.nonzero(self.demand)
        seconds = np.random.default_rng(self.spec.seed).integers(1, 3600, len(store))
        return pl.DataFrame(
            {
                "ts": (self.days[day] * DAY + hour * HOUR + seconds * 1000).astype(
                    "datetime64[ms]"
                ),
                "store_id": store_ids.gather(store),
                "item_id": self.items["item_id"].gather(item),
                "quantity": self.demand[sold].astype(float),
            }
        ).sort("ts", maintain_order=True)


def _drift(rng: np.random.Generator, shape: tuple[int, ...], spread: float, memory: float) -> Array:
    """A stationary AR(1) series along the last axis."""
    series = rng.normal(0, spread, shape)
    for day in range(1, shape[-1]):
        series[..., day] = memory * series[..., day - 1] + np.sqrt(1 - memory**2) * series[..., day]
    return series


def _shocks(rng: np.random.Generator, stores: int, items: int, days: int) -> Array:
    """Movements in log demand that nothing announces."""
    return sum(
        _drift(rng, (*shape, days), spread, memory)
        for shape, spread, memory in (
            ((1, 1), 0.05, 0.3),  # the whole chain's day
            ((stores, 1), 0.06, 0.3),  # one store's day
            ((1, items), *ITEM_NEWS),
            ((1, items), *ITEM_SEASON),
            ((stores, items), 0.12, 0.95),  # local taste
            ((stores, items), 0.12, 0.0),  # overdispersion
        )
    ) + np.zeros((stores, items, days))


def _cannibalisation(log_lift: Array, category: Array) -> Array:
    """What each item loses, in logs, to the other items of its category."""
    peers = (category[:, None] == np.arange(len(CATEGORIES))).astype(float)
    totals = (peers.T @ log_lift)[:, category]
    others = np.maximum(peers.sum(axis=0) - 1, 1)[category, None]
    lost: Array = 0.2 * (totals - log_lift) / others
    return lost


def _hourly_demand(rng: np.random.Generator, expected: Array, category: Array) -> Array:
    hours = len(HOURLY_SHAPE)
    lateness = (
        rng.normal(0, 0.2, (len(expected), 1)) + rng.normal(0, 0.3, len(CATEGORIES))[category]
    )
    shape = HOURLY_SHAPE * np.exp(lateness[..., None] * np.linspace(-1, 1, hours))
    shape /= shape.sum(axis=-1, keepdims=True)
    demand = np.zeros((*expected.shape, 24), np.int32)
    for hour in range(hours):
        demand[..., OPENS_AT + hour] = rng.poisson(expected * shape[..., hour, None])
    return demand


def simulate_chain(spec: ChainSpec) -> Chain:
    """The same spec gives the same chain."""
    stores, items, count = spec.stores, spec.items, spec.days
    if min(stores, items, count) < 1 or stores * items * count > MAX_STORE_ITEM_DAYS:
        raise ShelfcastError(
            f"A simulated chain takes 1 to {MAX_STORE_ITEM_DAYS:,} store-item-days; "
            f"got {stores:,} stores, {items:,} items and {count:,} days."
        )
    rng = np.random.default_rng(spec.seed)
    days = (spec.start - date(1970, 1, 1)).days + np.arange(count)
    weekdays, category = weekday(days), category_of(items)

    item_units = spec.daily_units * rng.lognormal(0, 1.0, items)
    catalog = assortment(rng, item_units)
    usual = (
        item_units * rng.lognormal(0, 0.3, (stores, 1)) * rng.lognormal(0, 0.25, (stores, items))
    )
    promotions = draw_promotions(rng, stores, items, weekdays, spec.promo_share)

    holiday = (rng.random(count) < 1 / 40) | np.isin(np.arange(count), spec.holidays)
    closed = np.isin(weekdays, spec.closed_weekdays) | (holiday & spec.closed_on_holidays)
    warmth = _drift(rng, (1, count), 3.5, 0.8) + _drift(rng, (stores, count), 1, 0.5)
    rain = np.maximum(_drift(rng, (1, count), 5, 0.3) + _drift(rng, (stores, count), 2, 0) - 2, 0)
    season = 11 - 9 * np.cos(2 * np.pi * (days - 20) / 365.25)

    by_category = rng.normal(0, 0.06, (len(CATEGORIES), 7))[category]
    week = WEEKDAY_SHAPE * rng.uniform(0.5, 1.3, (stores, 1, 1)) + by_category
    eve = np.append((holiday | closed)[1:], False)
    log_demand = (
        week[..., weekdays]
        + (0.15 * eve + 0.1 * holiday)
        + rng.normal(0, 0.012, len(CATEGORIES))[category, None] * warmth[:, None]
        - 0.008 * rain[:, None]
        + promotions.log_lift
        - _cannibalisation(promotions.log_lift, category)
        + _shocks(rng, stores, items, count)
    )
    expected = usual[..., None] * np.exp(log_demand) * ~closed
    return Chain(
        spec=spec,
        items=catalog,
        days=days,
        holiday=holiday,
        closed=closed,
        temperature=(season + warmth).round(1),
        precipitation=rain.round(1),
        promotions=promotions,
        shelf=np.maximum(np.ceil(SHELF_DAYS_OF_SALES * usual), catalog["case_size"].to_numpy()),
        expected=expected,
        demand=_hourly_demand(rng, expected, category),
    )
