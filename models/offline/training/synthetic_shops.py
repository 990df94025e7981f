"""Small invented shops that widen the starter's experience: any volume, any noise down to none,
promotions that flop or quadruple, items that come and go or run out, seasons that end, receipts or
daily totals."""

from collections.abc import Sequence
from datetime import date

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY, HOUR, weekday
from shelfcast.models.offline.evaluation.stops import day_number
from shelfcast.schemas.history import History

_START = date(2025, 1, 6)
_HOURS = np.arange(7, 22)
# Days that a promotion or a surge lasts, and a gap in supply.
_WEEKISH, _GAP_DAYS = (2, 3, 4, 7, 7, 7, 7, 10, 14), (1, 1, 1, 2, 2, 3, 4, 6, 9, 14, 21, 35)


def _spells(
    rng: np.random.Generator, rows: int, days: int, chance: Array, lengths: Sequence[int] = _WEEKISH
) -> Array:
    """[rows, days]: the day on which the running spell began, or -1."""
    began = np.full((rows, days), -1)
    start, end = np.zeros(rows, int), np.full(rows, -2)
    for day in range(days):
        starts = (day > end + 1) & (rng.random(rows) < chance)
        start = np.where(starts, day, start)
        end = np.where(starts, day + rng.choice(lengths, rows), end)
        began[:, day] = np.where(day < end, start, -1)
    return began


def synthetic_shops(shops: int, days: int, seed: int) -> History:
    """No item is sold in two shops, so none has a chain to lean on."""
    rng = np.random.default_rng(seed)
    shop = np.repeat(np.arange(shops), rng.choice([1, 2, 2, 2, 3, 4, 6, 10, 20], shops))
    rows, ages = len(shop), np.arange(days)
    dates = day_number(_START) + ages

    def by_shop(*choices: float) -> Array:
        return rng.choice(choices, shops)[shop, None]

    def lasting(draws: Array, began: Array) -> Array:
        found: Array = np.take_along_axis(draws, np.maximum(began, 0), axis=1) * (began >= 0)
        return found

    size = (rows, days)
    promotions = _spells(rng, rows, days, by_shop(0.01, 0.02, 0.04)[:, 0])
    discount = lasting(rng.choice([0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5], size), promotions)
    rises = lasting(rng.uniform(0.03, 0.3, size), _spells(rng, rows, days, np.array(0.004)))
    price = (1 - discount) * (1 + rises * (promotions < 0))
    display = lasting(rng.choice([1, 2, 4], size), _spells(rng, rows, days, np.array(0.008)))
    display = display * by_shop(0, 1)
    lift = -rng.lognormal(0.6, 0.3, (rows, 1)) * np.log(price)
    lift += lasting(rng.normal(0, 0.75, size), promotions)
    lift = np.where(promotions >= 0, np.maximum(lift, -0.25), lift) + 0.25 * np.log1p(display)

    # Surges and slumps that nothing announces.
    lift += lasting(rng.normal(0, 0.7, size), _spells(rng, rows, days, np.array(0.012)))

    counted = by_shop(0, 1, 1) > 0
    unrest = by_shop(0, 0.5, 1, 1) * np.where(counted, 1, 0.3)
    week = rng.normal(0, 0.15, (shops, 7))[shop] + rng.normal(0, 0.04, (rows, 7))
    week = (week * by_shop(0, 0, 1, 2))[:, weekday(dates)]
    jumps = rng.normal(0, 0.6, size) * (rng.random(size) < 0.004)
    drift = (rng.normal(0, 0.025, size) * unrest + jumps).cumsum(axis=1)
    # A whole shop's season begins or ends, and one day brings a crowd or a large order.
    drift += (rng.normal(0, 0.5, (shops, days)) * (rng.random((shops, days)) < 0.008)).cumsum(1)[
        shop
    ]
    lift += rng.exponential(0.7, size) * (rng.random(size) < 0.012 * unrest)
    busy = rng.uniform(np.log(0.6), np.log(250), (shops, 1))[shop]
    slow = rng.uniform(np.log(0.15), np.log(5), (shops, 1))[shop]
    usual = np.exp(np.where(counted * by_shop(0, 0, 1), slow, busy) + rng.normal(0, 0.5, (rows, 1)))
    mean = usual * np.exp(week + lift + drift + rng.normal(0, 0.14, size) * unrest)
    mean *= _spells(rng, rows, days, (counted * by_shop(0, 0.004, 0.015))[:, 0], _GAP_DAYS) < 0
    # Some shoppers take several.
    extra = by_shop(0.001, 0.001, 0.3, 0.8)
    bought = rng.poisson(rng.gamma(mean / extra, extra))
    units = np.where(counted, bought, np.rint(mean)).astype(np.int64)
    # Even a steady item has a single odd day, on which it does not arrive or a coach stops.
    is_odd = ~counted & (rng.random(size) < 0.02)
    units = np.where(is_odd, units * rng.choice([0, 0, 1, 3, 4], size) // 2, units)

    opened = by_shop(0, 0, 1) * rng.integers(0, days - 14, shops)[shop, None]
    listed = np.maximum(opened, (rng.random((rows, 1)) < 0.1) * rng.integers(0, days, (rows, 1)))
    units *= ages < np.where(rng.random((rows, 1)) < 0.03, rng.integers(0, days, (rows, 1)), days)
    row, day = np.nonzero((ages >= listed) & (weekday(dates) != by_shop(-1, -1, -1, -1, 6)))

    ids = pl.DataFrame({"store_id": shop[row], "item_id": row}).cast(pl.String)
    is_flagged, shelf = by_shop(0, 1, 1)[row, 0] > 0, (usual * by_shop(0, 0, 1, 2))[row, 0]
    sales = ids.with_columns(
        date=pl.Series(dates[day], dtype=pl.Int32).cast(pl.Date),
        units=units[row, day],
        price=(4 * price[row, day]).round(2),
        promo=is_flagged & (promotions[row, day] >= 0),
        display_capacity=np.ceil(shelf + usual[row, 0] * display[row, day]),
    )

    # Some shops ring up each day in a few receipts, others all day long, others send one total.
    shapes = rng.dirichlet(np.full(len(_HOURS), 8), shops)
    shapes *= rng.random(shapes.shape) < rng.choice([0.15, 0.5, 1, 1], (shops, 1))
    shapes[:, 5] += 0.01
    timed = np.flatnonzero(by_shop(0, 1, 1)[row, 0])
    # In some noisy ones, shoppers come earlier on one day and later on another.
    early = rng.normal(0, 1, (shops, days)) * rng.choice([0, 0.25, 0.5], (shops, 1))
    tilt = early[shop[row[timed]], day[timed], None] * counted[row[timed]]
    shares = shapes[shop[row[timed]]] * np.exp(tilt * np.linspace(1, -1, len(_HOURS)))
    shares /= shares.sum(axis=1, keepdims=True)
    hourly = rng.multinomial(units[row, day][timed], shares)
    evenly = np.rint(units[row, day][timed, None] * shares.cumsum(axis=1)).astype(np.int64)
    is_even = (~counted & (by_shop(0, 1, 1, 1, 1) > 0))[row[timed]]
    hourly = np.where(is_even, np.diff(evenly, axis=1, prepend=0), hourly)
    sale, hour = np.nonzero(hourly)
    at = dates[day[timed[sale]]] * DAY + _HOURS[hour] * HOUR + rng.integers(1, HOUR, len(sale))
    lines = ids[timed[sale]].with_columns(
        ts=at.astype("datetime64[ms]"), quantity=hourly[sale, hour]
    )
    return History(sales=sales, lines=lines.sort("ts"))
