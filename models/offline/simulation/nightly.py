"""Shelfcast as a nightly job would run it."""

from dataclasses import replace

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HOUR
from shelfcast.models.core.demand.hours import share_before
from shelfcast.models.core.forecasting.forecast import Forecast
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.offline.simulation.market import Market
from shelfcast.models.offline.simulation.shelves import SimulatedShelves
from shelfcast.models.offline.simulation.streamed import Streamed


class Nightly(Streamed):
    """Orders at the cutoff from the stock as it then stands, but with midnight's forecast."""

    def __init__(self, market: Market, forecaster: Forecaster) -> None:
        shard = Shard(forecaster, learn_online=False)
        super().__init__(market, shard)
        self._moment, self._afresh = 0, shard.scoring.forecast
        shard.scoring.forecast = self._forecast  # type: ignore[method-assign]

    def decide(self, day: int, moment: int, shelves: SimulatedShelves) -> None:
        self._moment = moment
        super().decide(day, moment, shelves)
        if moment == 0:
            self._at_midnight = self._afresh(np.arange(len(self._shard.world.rows)))

    def _forecast(self, rows: Array) -> Forecast:
        if self._moment == 0:
            return self._afresh(rows)
        whole = self._at_midnight.of(rows)
        hour = np.full(len(rows), self._moment / HOUR, np.float32)
        daily = whole.daily.copy()
        daily[:, 0] *= 1 - share_before(self._shard.world.hours.shape(rows), hour)
        mean, rest = (each.cumsum(axis=1)[..., None] for each in (whole.daily, daily))
        spread = (whole.quantiles - mean) * np.sqrt(np.maximum(rest, 0) / (mean + 1e-6))
        return replace(whole, daily=daily, quantiles=np.maximum(rest + spread, 0))
