"""What river learns while the service runs."""

import polars as pl

from shelfcast.models.arrays import Array
from shelfcast.models.demand.observation import Observation
from shelfcast.models.demand.world import World
from shelfcast.models.forecasting.forecast import Forecast
from shelfcast.models.state.columns import Part


class Online(Part):
    def __init__(self, world: World) -> None:
        self._world = world

    def grow(self, size: int) -> None:
        pass

    def correct(self, rows: Array, seen: Observation, forecast: Forecast) -> Forecast:
        return forecast

    def turn_day(self, rows: Array, seen: Observation, forecast: Forecast) -> pl.DataFrame | None:
        return None
