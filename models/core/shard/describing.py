"""Recommendations: orders with the forecast behind them."""

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.forecasting.forecast import Forecast
from shelfcast.models.core.shard.outbox import instants_or_null, rounded
from shelfcast.models.core.state.prices import PROMO_TYPES


def describe(
    world: World, rows: Array, forecast: Forecast, orders: pl.DataFrame, model: str
) -> pl.DataFrame:
    """`orders` has one for each row."""
    stores = world.rows.store[rows]
    ahead = orders["next_delivery_date"].to_physical().to_numpy() - world.stores.today[stores]
    # Days past the forecast's last are taken to be like it.
    days = np.arange(min(ahead.max(initial=0), HORIZON_DAYS))[:, None]
    weights = np.where(days < HORIZON_DAYS - 1, days < ahead, np.maximum(ahead - days, 0))
    demand = forecast.daily.T[: len(days)] * weights.astype(np.float32)
    causes = {
        "from_uplift": forecast.uplift,
        "from_chain_sales": forecast.chain,
        "from_own_sales": forecast.own,
        "from_display": forecast.display,
        "from_promotion": forecast.promotion,
        "from_calendar": forecast.calendar,
    }
    totals = [demand.sum(axis=0)]
    for multiplier in causes.values():
        demand /= multiplier if isinstance(multiplier, float) else multiplier.T[: len(days)]
        totals.append(demand.sum(axis=0))
    price, promo = world.prices.in_force(rows)
    columns = {
        "as_of": world.stores.as_of[stores],
        "sales_through": instants_or_null(world.stores.sales_through(stores)),
        "baseline": rounded(forecast.baseline),
        "correction": rounded((totals[1] + 1e-9) / (totals[3] + 1e-9)),
        "price": rounded(price, 4),
        "promo_type": PROMO_TYPES.gather(promo),
        "from_baseline": rounded(totals[-1]),
        **{name: rounded(totals[i] - totals[i + 1]) for i, name in enumerate(causes)},
    }
    described = orders.hstack(pl.DataFrame(world.ids(rows) | columns))
    return described.with_columns(model=pl.lit(model))
