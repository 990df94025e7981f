"""What a store can do about its stock today: count it, or mark it down."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.forecasting.forecast import Forecast, level_index
from shelfcast.models.core.ordering.rule import Terms
from shelfcast.models.core.state.codes import ItemStatus

_P50, _P80, _P95 = (level_index(level) for level in (0.5, 0.8, 0.95))
_P80_SCORE = 0.8416
# A newsvendor loses about this share of the price for each unit of standard deviation.
_LOSS_PER_DEVIATION = 0.35
# Less than this many units at stake is worth nobody's time.
_LEAST_AT_STAKE, _LEAST_EXPIRING = 0.005, 0.5


def count_value(
    world: World,
    rows: Array,
    forecast: Forecast,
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
    median, high, highest = forecast.quantiles[np.arange(len(rows)), last_day][
        :, [_P50, _P80, _P95]
    ].T
    spread = np.maximum(high - median, 0) / _P80_SCORE
    doubt = np.where(unbelieved, np.maximum(doubt, high), doubt)
    # Stock far beyond the need orders nothing either way, and what keeps is cheap to hold.
    ample = np.maximum(stock - highest, 0) / np.maximum(doubt, 1e-6)
    spans = np.minimum(terms.shelf_life, HORIZON_DAYS) / (terms.next_delivery - terms.delivery)
    matters = np.where(
        unbelieved, 1, np.exp(-(np.minimum(ample, 10) ** 2) / 2) / np.sqrt(spans.clip(1))
    )
    at_stake = _LOSS_PER_DEVIATION * (np.hypot(spread, doubt) - spread) * matters
    at_stake *= at_stake > _LEAST_AT_STAKE
    at_stake *= ~np.isin(
        world.catalog_field("status", rows), [ItemStatus.BLOCKED, ItemStatus.DELISTED]
    )
    price = world.catalog_field("unit_cost", rows) * (1 + terms.margin_over_cost)
    if len(uncosted := np.flatnonzero(~(price > 0))):
        price[uncosted] = np.nan_to_num(world.prices.in_force(rows[uncosted])[0], nan=1)
    # An error misleads every order until its stock has expired.
    value: Array = at_stake * price * spans.clip(1)
    return value


def expiring_units(
    forecast: Forecast, stock: Array, in_date: Array, freshest: Array, restocked: Array
) -> Array:
    """What expires tonight or tomorrow night if demand is as expected. `restocked` says that
    fresher stock arrives by tomorrow."""
    today, tomorrow = np.maximum(forecast.daily[:, :2].T, 0)
    picked = freshest * today
    left = np.maximum(stock - today, 0)
    kept = np.clip(in_date[0] - picked, 0, left)
    expiring = left - kept
    left = np.maximum(kept - tomorrow * (1 - freshest * restocked), 0)
    expiring += left - np.clip(in_date[1] - picked - freshest * tomorrow * ~restocked, 0, left)
    return np.where(expiring >= _LEAST_EXPIRING, expiring, 0)
