"""Serves a model bundle."""

from pathlib import Path
from statistics import NormalDist

import numpy as np

from shelfcast.models.demand.observation import Observation
from shelfcast.models.forecasting.forecast import LEVELS, Forecast


class Forecaster:
    name = "baseline"

    @classmethod
    def load(cls, path: Path | None = None) -> "Forecaster":
        return cls()

    def predict(self, seen: Observation) -> Forecast:
        promotion = np.maximum(seen.plan.price_ratio, 0.3) ** -2
        display = ((1 + seen.plan.display) / (1 + seen.past.display[:, 1:2])) ** 0.2
        daily = seen.baseline[:, None] * seen.weekday_factor * promotion * display * seen.is_open
        daily[:, 0] *= np.maximum(1 - seen.elapsed, 0)
        mean = daily.cumsum(axis=1)[..., None]
        scores = np.array([NormalDist().inv_cdf(level) for level in LEVELS], np.float32)
        quantiles = np.maximum(mean + scores * np.sqrt(mean + 0.04 * mean**2), 0)
        one = np.ones_like(daily)
        return Forecast(
            quantiles, daily, seen.baseline, seen.weekday_factor, promotion, display, one, one
        )
