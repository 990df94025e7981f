"""The light step that keeps the daily voices live. Its constants were chosen on hourly sales."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.demand.observation import Observation
from shelfcast.models.core.forecasting.briefing import Briefing

_DAYS = np.arange(HORIZON_DAYS, dtype=np.float32)[:, None]
# How much today's sales say about today and each day after.
FADE = 0.6**_DAYS
# A store's own surprise counts for less, and for fewer days, as the other stores tell more.
_OF_OWN_ALONE, _OF_OWN, _OF_CHAIN = 0.4, 0.2, 0.45
_LASTS, _OWN_LASTS = 0.65**_DAYS, 0.2**_DAYS
_LARGEST_LOG = 1.2


def reaction(seen: Observation, brief: Briefing, expected: Array) -> Array:
    """[HORIZON_DAYS, rows]: a multiplier from how today's sales, here and in the other stores,
    compare with what was `expected` at midnight. No later price changes that. It is 1 for NaN."""
    pooled, times_usual = seen.pooled, expected / (brief.baseline * brief.weekday_factor[0])
    prior = 0.3 * expected + brief.purchase
    own = np.log((seen.sold[:, 0] + prior) / (expected * seen.exposure[:, 0] + prior))
    prior, elsewhere = expected + brief.purchase, pooled.baseline[:, 0] * times_usual
    chain = np.log((pooled.sold[:, 0] + prior) / (elsewhere + prior))
    told = elsewhere / (elsewhere + prior)
    lasting, passing = (
        np.nan_to_num(logs).clip(-_LARGEST_LOG, _LARGEST_LOG).astype(np.float32)
        for logs in (_OF_OWN_ALONE * (1 - told) * own + _OF_CHAIN * chain, _OF_OWN * told * own)
    )
    factor: Array = np.exp(lasting * _LASTS + passing * _OWN_LASTS)
    return factor


def say_left(seen: Observation) -> Array:
    """[HORIZON_DAYS, rows]: the network reads today's sales better, so the others give way."""
    say: Array = 1 - np.float32(0.97) * seen.exposure[:, 0].astype(np.float32) * FADE
    return say
