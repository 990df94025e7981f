"""A bulk purchase that shows only in a day's total. Receipts are judged in `demand/bulk.py`."""

import math
from dataclasses import replace

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.observation import Observation, SoFar, observe
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.kernels import (
    Flags,
    FlagTable,
    Floats,
    FloatTable,
    OutFloats,
    OutTable,
    kernel,
)
from shelfcast.models.core.state.offers import DEAL_CUT

# Judgements. A spike is over this many times any plain day near it, plus this many purchases.
_TIMES, _PURCHASES, _NEAR_DAYS = 2, 4, 15
_LEAST_SELLING_DAYS = 5
# Above this, the other stores or the rest of this one were busy too.
_CROWD = 1.5


def without_spikes(world: World, seen: Observation) -> Observation:
    """A lone day that nothing explains counts as the busiest day near it. A second such day shows
    a surge or a regular customer, and both count in full."""
    in_totals = world.traffic.sent_totals(np.arange(len(world.stores)), 3)[seen.store]
    if not in_totals.any():
        return seen
    past, pooled, purchase = seen.past, seen.pooled, np.fmin(seen.line_size, 1)
    plain = (past.promo == 0) & (past.price_ratio > math.exp(-DEAL_CUT)) & ~past.on_ad
    if past.display.any():
        plain &= past.display <= past.display[:, -1:]
    sold, is_capped = seen.sold.copy(), np.zeros(len(purchase), np.float32)
    crowds = (pooled.sold, pooled.baseline, pooled.store_sold, pooled.store_baseline)
    _cap(
        seen.sold, plain, past.holiday, in_totals, seen.baseline, purchase, *crowds, sold, is_capped
    )
    capped, baseline = np.flatnonzero(is_capped), seen.baseline.copy()
    baseline[capped] = np.minimum(baseline[capped], _pace(sold[capped], seen.exposure[capped]))
    return replace(seen, sold=sold, baseline=baseline)


def today_without_spikes(world: World, rows: Array, today: SoFar) -> SoFar:
    """The same for a total of today. Few are large enough to need their past looked at."""
    room = _PURCHASES * np.fmin(today.line_size, 1)
    in_totals = world.traffic.sent_totals(world.rows.store[rows])
    large = np.flatnonzero(in_totals & (today.sold > world.baseline.usual_level(rows) + room))
    if not len(large):
        return today
    sold = today.sold.copy()
    sold[large] = without_spikes(world, observe(world, rows[large])).sold[:, 0]
    return replace(today, sold=sold)


def _pace(sold: Array, exposure: Array) -> Array:
    pace: Array = (sold[:, :29].sum(axis=1) + 0.3) / (exposure[:, :29].sum(axis=1) + 1e-3)
    return pace


@kernel
def _cap(
    sold: FloatTable,
    plain: FlagTable,
    holiday: FlagTable,
    in_totals: Flags,
    baseline: Floats,
    purchase: Floats,
    chain_sold: FloatTable,
    chain_usual: FloatTable,
    store_sold: FloatTable,
    store_usual: FloatTable,
    out: OutTable,
    is_capped: OutFloats,
) -> None:
    days = sold.shape[1]
    for row in range(len(sold)):
        room = _PURCHASES * purchase[row]
        for lag in range(days if in_totals[row] else 0):
            if sold[row, lag] <= baseline[row] + room or holiday[row, lag] or not plain[row, lag]:
                continue
            if lag < chain_sold.shape[1]:
                in_chain = chain_sold[row, lag] - _CROWD * chain_usual[row, lag]
                in_store = store_sold[row, lag] - sold[row, lag] - _CROWD * store_usual[row, lag]
                if max(in_chain, in_store) >= 5 * baseline[row]:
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
                out[row, lag], is_capped[row] = usual, 1
