"""What a store can do about its stock today: count it, or mark it down."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.forecasting.forecast import level_index
from shelfcast.models.core.kernels import Flags, Floats, FloatTable, OutFloats, kernel
from shelfcast.models.core.ordering.rule import Terms

_P50, _P80, _P95 = (level_index(level) for level in (0.5, 0.8, 0.95))
_P80_SCORE = 0.8416
# A newsvendor loses about this share of the price for each unit of standard deviation.
_LOSS_PER_DEVIATION = 0.35
# Less than this many units at stake is worth nobody's time.
_LEAST_AT_STAKE, _LEAST_EXPIRING = 0.005, 0.5


def count_value(
    world: World,
    rows: Array,
    quantiles: Array,
    terms: Terms,
    stock: Array,
    doubt: Array,
    unbelieved: Array,
) -> Array:
    """What the coming orders would lose less if the stock were known.

    An order's loss grows with the spread of its need, to which the stock's doubt adds as a square.
    Where the records are not believed, the doubt is all the demand until the next delivery.
    """
    last_day = np.minimum(terms.next_delivery, HORIZON_DAYS) - 1
    need = quantiles[np.arange(len(rows)), last_day]
    median, high, highest = (need[:, level] for level in (_P50, _P80, _P95))
    spread = np.maximum(high - median, 0) / _P80_SCORE
    doubt = np.maximum(doubt, high * unbelieved)
    # Stock far beyond the need orders nothing either way, and what keeps is cheap to hold.
    ample = np.minimum(np.maximum(stock - highest, 0) / np.maximum(doubt, 1e-6), 10)
    spans = np.minimum(terms.shelf_life, HORIZON_DAYS) / (terms.next_delivery - terms.delivery)
    spans = np.maximum(spans, 1)
    matters = np.maximum(np.exp(-(ample**2) / 2) / np.sqrt(spans), unbelieved)
    at_stake = _LOSS_PER_DEVIATION * (np.sqrt(spread**2 + doubt**2) - spread) * matters
    at_stake *= at_stake > _LEAST_AT_STAKE
    price = world.catalog_field("unit_cost", rows) * (1 + terms.margin_over_cost)
    if len(uncosted := np.flatnonzero(~(price > 0) & (at_stake > 0))):
        price[uncosted] = np.nan_to_num(world.prices.in_force(rows[uncosted])[0], nan=1)
    # An error misleads every order until its stock has expired.
    value: Array = at_stake * np.fmax(price, 0) * spans
    return value


def expiring_units(
    daily: Array, stock: Array, in_date: Array, freshest: Array, restocked: Array
) -> Array:
    """What expires tonight or tomorrow night if demand is as expected. `restocked` says that
    fresher stock arrives by tomorrow. `daily` and `in_date` are [row, day]."""
    units = np.empty(len(stock), np.float32)
    _expiring(daily, stock, in_date, freshest, restocked, units)
    return units


@kernel
def _expiring(
    daily: FloatTable, stock: Floats, in_date: FloatTable, freshest: Floats, restocked: Flags,
    units: OutFloats,
) -> None:  # fmt: skip
    for row in range(len(stock)):
        today, tomorrow, share = max(daily[row, 0], 0), max(daily[row, 1], 0), freshest[row]
        picked, left = share * today, max(stock[row] - today, 0)
        kept = min(max(in_date[row, 0] - picked, 0), left)
        expiring = left - kept
        if restocked[row]:
            left = max(kept - tomorrow * (1 - share), 0)
        else:
            left, picked = max(kept - tomorrow, 0), picked + share * tomorrow
        expiring += left - min(max(in_date[row, 1] - picked, 0), left)
        units[row] = expiring if expiring >= _LEAST_EXPIRING else 0
