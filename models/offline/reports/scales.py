"""How values are read and labelled, and how far an axis reaches."""

import math
from collections.abc import Iterable
from datetime import date, datetime
from typing import Any

import numpy as np

# Up to this many values, each this many times the rest, run off a chart instead of flattening it.
_MOST_OUTLIERS, _OUTLIER_RATIO, _FEWEST_OTHERS = 3, 5, 3
# A slow item's single sale is many times its forecast, and still no outlier.
_SMALLEST_OUTLIER = 20


def format_number(value: float) -> str:
    """About three significant digits, with whole numbers in full."""
    if value == round(value) or abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:.3g}"


def plain(value: Any) -> Any:
    """A float, a date, a time on the clock that it is given in, or None for a gap."""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[ms]").item()
    if isinstance(value, datetime):
        return value.replace(tzinfo=None)
    if value is None or isinstance(value, date):
        return value
    return float(value) if math.isfinite(value) else None


def reach_without_outliers(values: Iterable[float]) -> float | None:
    """The largest size among the ordinary values, if there are outliers beyond it."""
    sizes = sorted((abs(value) for value in values if value), reverse=True)
    for count in range(min(_MOST_OUTLIERS, len(sizes) - _FEWEST_OTHERS), 0, -1):
        if sizes[count - 1] > max(_OUTLIER_RATIO * sizes[count], _SMALLEST_OUTLIER):
            return sizes[count]
    return None
