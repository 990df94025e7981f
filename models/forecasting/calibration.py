"""Keeps every quantile honest: each has a factor that follows how often demand exceeded it."""

import numpy as np

from shelfcast.models.arrays import Array
from shelfcast.models.clock import PLAN_DAYS
from shelfcast.models.demand.observation import Observation
from shelfcast.models.forecasting.forecast import LEVELS, Forecast
from shelfcast.models.state.columns import Column, Columns, Part

# The lengths in days of the windows that are checked. Days in between are interpolated.
SPANS = (1, 3, 7)
_SHARES = np.array([np.interp(np.arange(PLAN_DAYS), (0, 1.5, 4), unit) for unit in np.eye(3)]).T
# Outer quantiles are missed rarely, so each miss must count for more.
_PACES = 0.07 / np.sqrt(LEVELS * (1 - LEVELS))
_LARGEST_LOG = 0.3
_FEW_ROWS = 30
_LEAST_SEEN = 0.7


class _Windows(Columns):
    # One open window per span. Its quantiles are stored as shares of `scale`.
    opened = Column(np.int32, len(SPANS), -1)
    scale = Column(np.float32, len(SPANS))
    quantiles = Column(np.float16, len(SPANS) * len(LEVELS))
    open_days = Column(np.uint8, len(SPANS))


class _Logs(Columns):
    log = Column(np.float64, len(LEVELS))


class Calibration(Part):
    """Online quantile regression with river's quantile loss and one weight per level and span."""

    def __init__(self) -> None:
        self.windows = _Windows()
        self.factors = _Logs(len(SPANS))

    def apply(self, quantiles: Array, daily_factor: Array) -> Array:
        """Scale each day's addition to each quantile. Neither levels nor days can then cross."""
        by_level = quantiles.T
        steps = by_level.copy(order="C")
        steps[:, 1:] -= by_level[:, :-1]
        steps *= np.exp(_SHARES @ self.factors.log).T.astype(np.float32)[..., None]
        steps *= daily_factor.T
        np.maximum(steps[0], 0, out=steps[0])
        for level in range(1, len(LEVELS)):
            np.maximum(steps[level], steps[level - 1], out=steps[level])
        for day in range(1, PLAN_DAYS):
            steps[:, day] += steps[:, day - 1]
        return steps.T

    def freeze(self, rows: Array, seen: Observation, forecast: Forecast) -> None:
        """Rows take turns to open the longer windows, so that some close every day."""
        windows = self.windows
        frozen = windows.quantiles.reshape(-1, len(SPANS), len(LEVELS))
        turn = ((seen.store_key ^ seen.item_key >> np.uint64(1)) % 21).astype(np.int32) + seen.today
        for place, span in enumerate(SPANS):
            due = np.flatnonzero(turn % span == 0)
            quantiles = forecast.quantiles[due, span - 1]
            scale = quantiles[:, -1] + 1e-6
            windows.opened[rows[due], place] = seen.today[due]
            windows.scale[rows[due], place] = scale
            windows.open_days[rows[due], place] = seen.is_open[due, :span].sum(axis=1)
            frozen[rows[due], place] = quantiles / scale[:, None]

    def learn(self, rows: Array, seen: Observation, share: float) -> None:
        """From the windows that closed last midnight, if shelves were stocked for most of them."""
        from river import optim  # A second of scipy, which only midnight needs.

        windows = self.windows
        frozen = windows.quantiles.reshape(-1, len(SPANS), len(LEVELS))
        for place, span in enumerate(SPANS):
            days, past = windows.open_days[rows, place], slice(1, span + 1)
            exposure = seen.exposure[:, past].sum(axis=1)
            closed = (windows.opened[rows, place] == seen.today - span) & (days > 0)
            closed = np.flatnonzero(closed & (exposure > _LEAST_SEEN * days))
            if not len(closed):
                continue
            # Busy windows are the ones that sell out, so leaving those out would bias the rest.
            demand = seen.sold[closed, past].sum(axis=1) * days[closed] / exposure[closed]
            quantiles = frozen[rows[closed], place] * windows.scale[rows[closed], place, None]
            # A quantile near 0 covers every empty window whatever its factor, and has no say.
            size = np.minimum(np.nan_to_num(seen.line_size[closed], nan=1), 1)[:, None]
            weights = np.minimum(quantiles / size, 3) * np.sqrt(1 + quantiles / size / 10) + 1e-9
            gradient = [
                np.average(optim.losses.Quantile(level).gradient(demand, q), weights=w)  # type: ignore[arg-type]
                for level, q, w in zip(LEVELS, quantiles.T, weights.T, strict=True)
            ]
            pace = share * len(closed) / (len(closed) + _FEW_ROWS * share) * min(3 / span, 1)
            logs = optim.SGD(pace).step(self.factors.log[place].copy(), _PACES * gradient)
            self.factors.log[place] = np.clip(logs, -_LARGEST_LOG, _LARGEST_LOG)  # type: ignore[arg-type]
