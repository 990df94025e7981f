"""Forecasts for rows."""

from collections.abc import Iterator

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.observation import Observation, observe
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.forecasting.drift import Drift
from shelfcast.models.core.forecasting.ensemble import Ensemble
from shelfcast.models.core.forecasting.forecast import Forecast, level_index
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.forecasting.uplift import with_uplift
from shelfcast.models.core.shard.outbox import Outbox
from shelfcast.models.core.state.columns import Column, Columns, Per
from shelfcast.models.core.state.part import Part

# Large enough to spread numpy's cost per call, small enough to keep temporaries near the cache.
CHUNK_ROWS = 16_384
_P50, _P80 = level_index(0.5), level_index(0.8)


def in_chunks(rows: Array) -> Iterator[Array]:
    for start in range(0, len(rows), CHUNK_ROWS):
        yield rows[start : start + CHUNK_ROWS]


class Expectations(Columns):
    """What was forecast at midnight for the day, kept for the `closed_days` table."""

    planned = Column("planned", np.float32, fill=np.nan)
    expected = Column("expected", np.float32, fill=np.nan)
    p50 = Column("p50", np.float32, fill=np.nan)
    p80 = Column("p80", np.float32, fill=np.nan)
    uncorrected_p80 = Column("uncorrected_p80", np.float32, fill=np.nan)
    outside_forecast = Column("outside_forecast", np.float32, fill=np.nan)


class Scoring(Part):
    def __init__(self, world: World, outbox: Outbox, learn_online: bool) -> None:
        self._world, self._outbox, self._learn_online = world, outbox, learn_online
        self.forecaster: Forecaster | None = None
        self.expectations = Expectations("expectations", Per.STORE_ITEM)
        self.ensemble = Ensemble(world, self._expected)
        self.drift = Drift(world)

    def _expected(self, rows: Array) -> Array:
        return self.expectations.expected.take(rows)

    @property
    def model_name(self) -> str:
        return self.forecaster.name if self.forecaster else ""

    def forecast(self, rows: Array) -> Forecast:
        assert self.forecaster, "a shard with no model only keeps the ledger"
        hearing = self.ensemble.hear(self.forecaster, rows, observe(self._world, rows))
        return with_uplift(self._world, rows, self.ensemble.forecast(hearing, self._learn_online))

    def open_day(self, rows: Array, with_model: bool) -> None:
        """Learn from the day that closed, and freeze what is expected of the new one."""
        frozen, ensemble = self.expectations, self.ensemble
        ensemble.memory.learn(rows)
        yesterday = frozen.expected[rows]
        for name in frozen.declared:
            frozen[name][rows] = np.nan
        if not (self.forecaster and with_model and (self._learn_online or self._outbox.enabled)):
            return
        for chunk, expected in zip(in_chunks(rows), in_chunks(yesterday), strict=True):
            seen = observe(self._world, chunk)
            hearing = ensemble.hear(self.forecaster, chunk, seen)
            forecast = raw = ensemble.forecast(hearing, learnt=False)
            if self._learn_online:
                self._watch(chunk, seen, expected)
                ensemble.learn(self.forecaster, chunk, seen, hearing)
                forecast = ensemble.forecast(hearing)
            frozen.expected[chunk] = forecast.daily[:, 0]
            frozen.planned[chunk] = forecast.daily[:, 0] / (forecast.own * forecast.chain)[:, 0]
            frozen.p50[chunk], frozen.p80[chunk] = forecast.quantiles[:, 0, [_P50, _P80]].T
            frozen.uncorrected_p80[chunk] = raw.quantiles[:, 0, _P80]
            frozen.outside_forecast[chunk] = ensemble.outside.ahead(chunk)[0][0]

    def _watch(self, rows: Array, seen: Observation, expected: Array) -> None:
        """`expected` is yesterday's forecast, and NaN where there was none."""
        exposure = seen.exposure[:, 1] * ~np.isnan(expected)
        sold, expected = seen.sold[:, 1] * (exposure > 0), np.nan_to_num(expected) * exposure
        self._outbox.add("alerts", self.drift.learn(rows, seen.today, sold, expected))
