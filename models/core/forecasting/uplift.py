"""A planner's uplift lies on top of the forecast, which has seen sales with it divided out."""

from dataclasses import replace

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.forecasting.forecast import Forecast

# Every multiplier is positive, so that it can be divided out again.
_SMALLEST = 1e-6


def with_uplift(world: World, rows: Array, forecast: Forecast) -> Forecast:
    if (factors := world.uplifts.factors(rows, 0, HORIZON_DAYS)) is None:
        return forecast
    factors = np.maximum(factors, _SMALLEST)
    daily = forecast.daily * factors
    # Each window keeps its spread as a share of its mean, and may not fall below a shorter one.
    growth = (daily.cumsum(axis=1) + _SMALLEST) / (forecast.daily.cumsum(axis=1) + _SMALLEST)
    quantiles = np.maximum.accumulate(forecast.quantiles * growth[..., None], axis=1)
    return replace(forecast, quantiles=quantiles, daily=daily, uplift=factors)
