"""Each store-item's next 14 days, published once a day and on a material change.

Like the drafts, this follows the scoring schedule, and nothing that `apply` does reads it.
"""

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.forecasting.forecast import Forecast
from shelfcast.models.core.forecasting.single_days import single_days
from shelfcast.models.core.state.columns import Column, Columns

# A day's mean is remembered in steps of 4% of itself plus one unit. Three steps are material.
_STEPS_PER_LOG, _MATERIAL_STEPS = 25, 3


class DailyForecasts(Columns):
    day = Column("day", np.int32, fill=-1)
    steps = Column("steps", np.uint8, HORIZON_DAYS)

    def publish(self, world: World, rows: Array, forecast: Forecast) -> pl.DataFrame | None:
        """Those of these new forecasts that go out. It remembers them."""
        today, sold = world.today_of(rows), np.maximum(world.ledger.demand_today(rows), 0) / 1000
        logs = np.log1p(np.maximum(forecast.daily, 0))
        logs[:, 0] = np.log1p(np.maximum(forecast.daily[:, 0], 0) + sold)
        # The steps wrap around, and so does their difference.
        steps = (logs * _STEPS_PER_LOG).astype(np.int32).astype(np.uint8)
        moved = np.abs(
            (steps.T - self.steps.take(rows, axis=0).T).view(np.int8), dtype=np.int16, order="C"
        )
        news = np.flatnonzero((self.day[rows] != today) | (moved.max(axis=0) >= _MATERIAL_STEPS))
        if not len(news):
            return None
        rows, today = rows[news], today[news]
        self.day[rows], self.steps[rows] = today, steps[news]
        days = single_days(forecast, world.baseline.line_size(rows), news)
        for units in days.values():
            units[:, 0] += sold[news]
        lists = {name: units.astype(np.float64, "C").round(3) for name, units in days.items()}
        return pl.DataFrame(
            world.ids(rows) | {"as_of": world.as_of(rows), "first_day": today} | lists
        )
