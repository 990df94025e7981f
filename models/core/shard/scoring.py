"""Forecasts for rows: the heavy step when it is due, and the light step on top of it."""

from collections.abc import Iterator

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.observation import Observation, SoFar, observe, observe_today
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.forecasting.base_forecast import BaseForecast, BaseForecasts
from shelfcast.models.core.forecasting.drift import Drift
from shelfcast.models.core.forecasting.ensemble import Ensemble
from shelfcast.models.core.forecasting.expectations import Expectations
from shelfcast.models.core.forecasting.forecast import Forecast
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.forecasting.heavy_step import HeavyStep
from shelfcast.models.core.forecasting.spikes import today_without_spikes
from shelfcast.models.core.forecasting.stamps import stamps
from shelfcast.models.core.forecasting.uplift import with_uplift
from shelfcast.models.core.shard.outbox import Outbox
from shelfcast.models.core.state.columns import Per
from shelfcast.models.core.state.part import Part

# Large enough to spread numpy's cost per call, small enough to keep temporaries near the cache.
CHUNK_ROWS = 16_384


def in_chunks(rows: Array) -> Iterator[Array]:
    for start in range(0, len(rows), CHUNK_ROWS):
        yield rows[start : start + CHUNK_ROWS]


class Scoring(Part):
    """Only ticks store a base forecast. A row whose own is out of date gets a new one whenever it
    is scored, which is not kept, so no forecast depends on when any other was asked for."""

    def __init__(self, world: World, outbox: Outbox, learn_online: bool) -> None:
        self._world, self._outbox, self._learn_online = world, outbox, learn_online
        self.forecaster: Forecaster | None = None
        self.expectations = Expectations(world)
        self.bases = BaseForecasts("base_forecasts", Per.STORE_ITEM)
        self.ensemble = Ensemble(world)
        self.drift = Drift(world)

    @property
    def model_name(self) -> str:
        return self.forecaster.name if self.forecaster else ""

    def forecast(self, rows: Array) -> Forecast:
        return self.light_step(rows, self.base(rows), self.today(rows))

    def base(self, rows: Array) -> BaseForecast:
        base, places = self.bases.read(rows), np.flatnonzero(self.are_outdated(rows))
        if len(places):
            base.put(places, self._new_base(rows[places]))
        return base

    def today(self, rows: Array) -> SoFar:
        today = observe_today(self._world, rows, self.expectations.chain_over_own(rows))
        return today_without_spikes(self._world, rows, today)

    def heavy_step(self, rows: Array, seen: Observation) -> HeavyStep:
        return HeavyStep(self.ensemble, self._model, rows, seen)

    def light_step(self, rows: Array, base: BaseForecast, today: SoFar) -> Forecast:
        return with_uplift(self._world, rows, self._model.intraday.apply(base, today))

    def outdate(self, rows: Array) -> None:
        """Their plan or their past has changed."""
        self.bases.stamp[rows] = 0

    def are_outdated(self, rows: Array) -> Array:
        differs: Array = self.bases.stamp[rows] != stamps(self._world, rows, self.model_name)
        return differs

    def renew(self, rows: Array | None = None) -> None:
        """Store a new base forecast for those of `rows`, by default of all, that need one."""
        rows = np.arange(len(self.bases)) if rows is None else rows
        for chunk in in_chunks(rows[self.are_outdated(rows)]):
            self._keep(chunk, self._new_base(chunk))

    @property
    def _model(self) -> Forecaster:
        assert self.forecaster, "a shard with no model only keeps the ledger"
        return self.forecaster

    def _new_base(self, rows: Array) -> BaseForecast:
        return self.heavy_step(rows, observe(self._world, rows)).base(self._learn_online)

    def _keep(self, rows: Array, base: BaseForecast) -> None:
        self.bases.write(rows, base, stamps(self._world, rows, self.model_name))

    def open_day(self, rows: Array, with_model: bool) -> None:
        """Learn from the day that closed, and freeze what is expected of the new one."""
        frozen, ensemble = self.expectations, self.ensemble
        ensemble.memory.learn(rows)
        yesterday = frozen.of_row.expected[rows]
        frozen.clear(rows)
        if not (self.forecaster and with_model and (self._learn_online or self._outbox.enabled)):
            return
        for chunk, expected in zip(in_chunks(rows), in_chunks(yesterday), strict=True):
            seen = observe(self._world, chunk)
            heavy = self.heavy_step(chunk, seen)
            if self._learn_online:
                self._watch(chunk, seen, expected)
                ensemble.learn(self.forecaster, chunk, seen, heavy.as_planned())
            base, outside = heavy.base(self._learn_online), ensemble.outside.ahead(chunk)[0][0]
            self._keep(chunk, base)
            frozen.freeze(chunk, base, heavy.uncorrected_today(), outside)

    def _watch(self, rows: Array, seen: Observation, expected: Array) -> None:
        """`expected` is yesterday's forecast, and NaN where there was none."""
        exposure = seen.exposure[:, 1] * ~np.isnan(expected)
        sold, expected = seen.sold[:, 1] * (exposure > 0), np.nan_to_num(expected) * exposure
        self._outbox.add("alerts", self.drift.learn(rows, seen.today, sold, expected))
