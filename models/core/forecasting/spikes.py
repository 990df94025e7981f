"""A bulk purchase that shows only in a day's total. Receipts are judged in `demand/bulk.py`."""

from dataclasses import replace

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.observation import Observation
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.kernels import FlagTable, Floats, FloatTable, OutTable, kernel
from shelfcast.models.core.state.offers import DEAL_CUT

# Judgements. A spike is over this many times any plain day near it, plus this many purchases.
_TIMES, _PURCHASES, _NEAR_DAYS = 2, 4, 15
_LEAST_SELLING_DAYS = 5
# Above this, the other stores or the rest of this one were busy too.
_CROWD = 1.5


def without_spikes(world: World, seen: Observation) -> Observation:
    """A lone day that nothing explains counts as the busiest day near it. A second such day shows
    a surge or a regular customer, and both count in full."""
    rows = np.flatnonzero(world.traffic.sent_totals(np.arange(len(world.stores)), 3)[seen.store])
    if not len(rows):
        return seen
    past, pooled, sold = seen.past, seen.pooled, seen.sold.copy()
    plain = (past.promo == 0) & (past.price_ratio > np.exp(-DEAL_CUT)) & ~past.on_ad
    plain &= past.display <= past.display[:, -1:]
    suspect, week = np.zeros_like(plain), pooled.sold.shape[1]
    suspect[rows] = (plain & ~past.holiday)[rows]
    prior = 5 * seen.baseline[:, None]
    suspect[:, :week] &= pooled.sold < _CROWD * pooled.baseline + prior
    suspect[:, :week] &= pooled.store_sold - sold[:, :week] < _CROWD * pooled.store_baseline + prior
    _cap(seen.sold, plain, suspect, seen.baseline, np.fmin(seen.line_size, 1), sold)
    capped, baseline = np.flatnonzero((sold != seen.sold).any(axis=1)), seen.baseline.copy()
    baseline[capped] = np.minimum(baseline[capped], _pace(sold[capped], seen.exposure[capped]))
    return replace(seen, sold=sold, baseline=baseline)


def _pace(sold: Array, exposure: Array) -> Array:
    pace: Array = (sold[:, :29].sum(axis=1) + 0.3) / (exposure[:, :29].sum(axis=1) + 1e-3)
    return pace


@kernel
def _cap(
    sold: FloatTable,
    plain: FlagTable,
    suspect: FlagTable,
    baseline: Floats,
    purchase: Floats,
    out: OutTable,
) -> None:
    days = sold.shape[1]
    for row in range(len(sold)):
        room = _PURCHASES * purchase[row]
        for lag in range(days):
            if sold[row, lag] <= baseline[row] + room or not suspect[row, lag]:
                continue
            busiest, units, selling = 0.0, 0.0, 0
            for other in range(days):
                if other != lag and plain[row, other] and sold[row, other] > 0:
                    units, selling = units + sold[row, other], selling + 1
                    if abs(other - lag) <= _NEAR_DAYS:
                        busiest = max(busiest, sold[row, other])
                if _TIMES * busiest + room >= sold[row, lag]:
                    break
            # After a gap in supply, the days near it show nothing.
            usual = max(busiest, units / max(selling, 1))
            if selling >= _LEAST_SELLING_DAYS and sold[row, lag] > _TIMES * usual + room:
                out[row, lag] = usual
