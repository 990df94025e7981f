"""Keeps every quantile honest: each has a factor that follows how often demand exceeded it."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.demand.observation import Observation
from shelfcast.models.core.forecasting.forecast import LEVELS, Forecast
from shelfcast.models.core.state.columns import Column, Columns, Per
from shelfcast.models.core.state.part import Part

# The lengths in days of the windows that are checked. Days in between are interpolated.
SPANS = (1, 3, 7)
_SHARES = np.array([np.interp(np.arange(HORIZON_DAYS), (0, 1.5, 4), unit) for unit in np.eye(3)]).T
_TURNS = 21  # Every span divides it.
# The numbers below are judgements. Outer quantiles are missed rarely, so each miss counts for more.
_PACES = 0.07 / np.sqrt(LEVELS * (1 - LEVELS))
# Slow, middling and fast movers, by purchases a day.
_CLASS_EDGES = (2, 12)
_CLASSES = 3
_LARGEST_LOG = 0.3  # Factors stay between 0.74 and 1.35.
_FULL_SAY_PURCHASES = 3
_FEW_ROWS = 30
_LEAST_SEEN = 0.7


class _Windows(Columns):
    # One open window per span. Its quantiles are stored as shares of `scale`.
    opened = Column("opened", np.int32, len(SPANS), -1)
    scale = Column("scale", np.float32, len(SPANS))
    quantiles = Column("quantiles", np.float16, len(SPANS) * len(LEVELS))
    open_days = Column("open_days", np.uint8, len(SPANS))


class _Logs(Columns):
    log = Column("log", np.float64, len(LEVELS))


class Calibration(Part):
    """Quantile regression with river's loss, and a weight per class, span and level."""

    def __init__(self) -> None:
        self.windows = _Windows("calibration_windows", Per.STORE_ITEM)
        self.factors = _Logs("calibration", size=_CLASSES * len(SPANS))

    @property
    def _logs(self) -> Array:
        return self.factors.log.reshape(_CLASSES, len(SPANS), len(LEVELS))

    def apply(self, seen: Observation, quantiles: Array, daily_factor: Array) -> Array:
        """Scale each day's addition to each quantile. Neither levels nor days can then cross."""
        by_level = quantiles.T
        steps = by_level.copy(order="C")
        steps[:, 1:] -= by_level[:, :-1]
        steps *= np.exp(_SHARES @ self._logs).T.astype(np.float32).take(_classes(seen), axis=2)
        steps *= daily_factor.T
        np.maximum(steps[0], 0, out=steps[0])
        for level in range(1, len(LEVELS)):
            np.maximum(steps[level], steps[level - 1], out=steps[level])
        for day in range(1, HORIZON_DAYS):
            steps[:, day] += steps[:, day - 1]
        return steps.T

    def freeze(self, rows: Array, seen: Observation, forecast: Forecast) -> None:
        """Rows take turns to open the longer windows, so that some close every day."""
        windows = self.windows
        frozen = windows.quantiles.reshape(-1, len(SPANS), len(LEVELS))
        key = seen.store_key ^ seen.item_key >> np.uint64(1)
        turn = (key % _TURNS).astype(np.int32) + seen.today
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
        windows, size, classes = self.windows, _purchase_size(seen), _classes(seen)
        frozen = windows.quantiles.reshape(-1, len(SPANS), len(LEVELS))
        for place, span in enumerate(SPANS):
            days, past = windows.open_days[rows, place], slice(1, span + 1)
            exposure = seen.exposure[:, past].sum(axis=1)
            usable = (windows.opened[rows, place] == seen.today - span) & (days > 0)
            usable &= exposure > _LEAST_SEEN * days
            for group in np.unique(classes[usable]):
                done = np.flatnonzero(usable & (classes == group))
                # Busy windows are the ones that sell out, so leaving those out would be a bias.
                demand = seen.sold[done, past].sum(axis=1) * days[done] / exposure[done]
                quantiles = frozen[rows[done], place] * windows.scale[rows[done], place, None]
                # A quantile near 0 covers every empty window whatever its factor, and has no say.
                weights = np.minimum(quantiles / size[done, None], _FULL_SAY_PURCHASES) + 1e-9
                pace = share * len(done) / (len(done) + _FEW_ROWS * share) * min(3 / span, 1)
                logs = self._logs[group, place]
                logs[:] = _stepped(logs, demand, quantiles, weights, pace)


def _purchase_size(seen: Observation) -> Array:
    size: Array = np.clip(np.nan_to_num(seen.line_size, nan=1), 1e-3, 1)
    return size


def _classes(seen: Observation) -> Array:
    return np.digitize(seen.baseline / _purchase_size(seen), _CLASS_EDGES)


def _stepped(logs: Array, demand: Array, quantiles: Array, weights: Array, pace: float) -> Array:
    from river import optim  # A second of scipy, which only midnight needs.

    gradient = [
        np.average(optim.losses.Quantile(level).gradient(demand, q), weights=w)
        for level, q, w in zip(LEVELS, quantiles.T, weights.T, strict=True)
    ]
    stepped: Array = np.asarray(optim.SGD(pace).step(logs.copy(), _PACES * gradient))
    return stepped.clip(-_LARGEST_LOG, _LARGEST_LOG)
