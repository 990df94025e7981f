"""The distribution of each day's demand alone. The model itself forecasts running totals."""

from statistics import NormalDist

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.forecasting.forecast import LEVELS, Forecast, level_index
from shelfcast.models.core.forecasting.lags import running_sum

# The share of outcomes that each of the model's quantiles stands for.
_WEIGHTS = np.diff([0, *(LEVELS[1:] + LEVELS[:-1]) / 2, 1]).astype(np.float32)
# What each further day ahead adds to a day's variance, as a share of its squared mean.
_VARIANCE_PER_DAY = 0.004
_ALL = slice(None)
_TINY = np.float32(1e-6)


def single_days(
    forecast: Forecast, line_size: Array, places: Array | slice = _ALL
) -> dict[str, Array]:
    """`mean`, `p50` and `p80`, each [places, HORIZON_DAYS]. Today's are of what is left of it.

    Later days are gamma distributed. Their variance is that of counting purchases, plus the
    share of the squared mean that the model gives its first window of about a day.
    """
    # With rows last, numpy works along long lines.
    rows = np.arange(len(forecast.daily))[places]
    mean = np.maximum(forecast.daily.T.take(rows, axis=1), 0)
    totals = running_sum(mean.copy())
    window = np.minimum((totals < totals[-1] / (2 * len(mean))).sum(axis=0), len(mean) - 1)
    total = totals[window, np.arange(len(rows))] + _TINY
    variance = (forecast.quantiles[rows, window] - total[:, None]) ** 2 @ _WEIGHTS
    counting = np.minimum(np.where(np.isnan(line_size), np.float32(1), line_size), variance / total)
    shocks = (variance / total - counting) / total
    ahead = np.arange(len(mean), dtype=np.float32)[:, None]
    ninth = (counting / (mean + _TINY) + shocks + _VARIANCE_PER_DAY * ahead) / 9

    def quantile(level: float) -> Array:
        """By Wilson and Hilferty's cube."""
        root = np.maximum(1 - ninth + np.float32(NormalDist().inv_cdf(level)) * np.sqrt(ninth), 0)
        units: Array = mean * root * root * root
        units[0] = forecast.quantiles[rows, 0, level_index(level)]
        return units.T

    return {"mean": mean.T, "p50": quantile(0.5), "p80": quantile(0.8)}
