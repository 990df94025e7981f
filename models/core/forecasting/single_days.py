"""The distribution of each day's demand alone. The model itself forecasts running totals."""

from statistics import NormalDist

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.forecasting.forecast import LEVELS, Forecast, level_index

# The share of outcomes that each of the model's quantiles stands for.
_WEIGHTS = np.diff([0, *(LEVELS[1:] + LEVELS[:-1]) / 2, 1]).astype(np.float32)
# What each further day ahead adds to a day's variance, as a share of its squared mean.
_VARIANCE_PER_DAY = 0.004
_TINY = np.float32(1e-6)


def single_days(forecast: Forecast, line_size: Array) -> dict[str, Array]:
    """`mean`, `p50` and `p80`, each [rows, HORIZON_DAYS]. Today's are of what is left of it.

    Later days are gamma distributed. Their variance is that of counting purchases, plus the
    share of the squared mean that the model gives its first window of about a day.
    """
    mean = np.maximum(forecast.daily, 0)
    totals, rows = mean.cumsum(axis=1), np.arange(len(mean))
    window = (totals >= mean.mean(axis=1, keepdims=True) / 2).argmax(axis=1)
    total = totals[rows, window] + _TINY
    variance = (forecast.quantiles[rows, window] - total[:, None]) ** 2 @ _WEIGHTS
    counting = np.minimum(np.nan_to_num(line_size, nan=1), variance / total)
    shocks = (variance / total - counting) / total
    ahead = np.arange(mean.shape[1], dtype=np.float32)
    ninth = (counting[:, None] / (mean + _TINY) + shocks[:, None] + _VARIANCE_PER_DAY * ahead) / 9

    def quantile(level: float) -> Array:
        """By Wilson and Hilferty's cube."""
        score = np.float32(NormalDist().inv_cdf(level))
        units: Array = mean * np.maximum(1 - ninth + score * np.sqrt(ninth), 0) ** 3
        units[:, 0] = forecast.quantiles[:, 0, level_index(level)]
        return units

    return {"mean": mean, "p50": quantile(0.5), "p80": quantile(0.8)}
