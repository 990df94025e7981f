"""What river learns while the service runs, from forecasts frozen at midnight.

The learners belong to the shard, not to a store-item, and step only in `turn_day`.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.observation import Observation
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.forecasting.calibration import Calibration
from shelfcast.models.core.forecasting.carry_over import CarryOver
from shelfcast.models.core.forecasting.drift import Drift
from shelfcast.models.core.forecasting.forecast import Forecast
from shelfcast.models.core.state.columns import Column, Columns, Per
from shelfcast.models.core.state.part import Part


class _Frozen(Columns):
    # The day that was last opened with a model, and what was expected of it before and after
    # carry-over.
    day = Column("day", np.int32, fill=-1)
    raw = Column("raw", np.float32)
    expected = Column("expected", np.float32)


class Online(Part):
    def __init__(self, world: World) -> None:
        self._world = world
        self.frozen = _Frozen("midnight_forecasts", Per.STORE_ITEM)
        self.carry_over = CarryOver()
        self.calibration = Calibration()
        self.drift = Drift(world)

    def correct(self, rows: Array, seen: Observation, forecast: Forecast) -> Forecast:
        """Changes no state."""
        factor = self.carry_over.factor(rows, seen)
        return replace(
            forecast,
            quantiles=self.calibration.apply(seen, forecast.quantiles, factor),
            daily=forecast.daily * factor,
            own=forecast.own * factor,
        )

    def turn_day(self, rows: Array, seen: Observation, forecast: Forecast) -> pl.DataFrame | None:
        """Just after midnight, with the uncorrected forecast: learn from the day that closed and
        freeze the new one. Returns drift alerts."""
        frozen = self.frozen
        exposure = seen.exposure[:, 1] * (frozen.day[rows] == seen.today - 1)
        sold = seen.sold[:, 1] * (exposure > 0)
        # A shard turns in parts, by time zone and chunk. Together they take one step a day.
        share = len(rows) / len(frozen)
        self.carry_over.learn(rows, seen, sold, frozen.raw[rows] * exposure, share)
        self.calibration.learn(rows, seen, share)
        alerts = self.drift.learn(rows, seen.today, sold, frozen.expected[rows] * exposure)

        corrected = self.correct(rows, seen, forecast)
        self.calibration.freeze(rows, seen, corrected)
        frozen.day[rows] = seen.today
        frozen.raw[rows], frozen.expected[rows] = forecast.daily[:, 0], corrected.daily[:, 0]
        return alerts
