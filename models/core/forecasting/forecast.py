"""A forecast for some store-items."""

from dataclasses import dataclass, replace

import numpy as np

from shelfcast.models.core.arrays import Array

LEVELS = np.array([0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.99])


def level_index(level: float) -> int:
    """The place in LEVELS of the nearest one."""
    return int(np.abs(LEVELS - level).argmin())


@dataclass(frozen=True)
class Forecast:
    # [rows, HORIZON_DAYS, LEVELS]: demand from `as_of` to the end of today, tomorrow and so on.
    quantiles: Array
    # [rows, HORIZON_DAYS]: expected demand on each day; today's is what is left of it.
    daily: Array
    # [rows]: units on an ordinary day.
    baseline: Array
    # [rows, HORIZON_DAYS], all positive: a whole open day's demand is the baseline times all five.
    calendar: Array
    promotion: Array
    display: Array
    own: Array
    chain: Array
    # A planner's, which lies on top of those five.
    uplift: Array | float = 1.0

    def of(self, places: Array) -> "Forecast":
        return replace(self, **{n: v[places] for n, v in vars(self).items() if np.ndim(v)})
