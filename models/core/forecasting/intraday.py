"""The light step that keeps the daily voices live. Its constants were chosen on hourly sales."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.demand.observation import Observation
from shelfcast.models.core.forecasting.briefing import Briefing

_DAYS = np.arange(HORIZON_DAYS, dtype=np.float32)[:, None]
# How much today's sales say about today and each day after.
FADE = 0.6**_DAYS
_OF_OWN, _OF_CHAIN, _LASTS = 0.4, 0.2, 0.7**_DAYS
_LARGEST_LOG = 1.2


def reaction(seen: Observation, brief: Briefing, expected: Array) -> Array:
    """[HORIZON_DAYS, rows]: a multiplier from how today's sales, here and in the other stores,
    compare with what was `expected` at midnight. No later price changes that. It is 1 for NaN."""
    pooled, times_usual = seen.pooled, expected / (brief.baseline * brief.weekday_factor[0])
    prior = 0.3 * expected + brief.purchase
    own = np.log((seen.sold[:, 0] + prior) / (expected * seen.exposure[:, 0] + prior))
    prior = expected + brief.purchase
    chain = np.log((pooled.sold[:, 0] + prior) / (pooled.baseline[:, 0] * times_usual + prior))
    logs = np.nan_to_num(_OF_OWN * own + _OF_CHAIN * chain).clip(-_LARGEST_LOG, _LARGEST_LOG)
    factor: Array = np.exp(logs.astype(np.float32) * _LASTS)
    return factor


def say_left(seen: Observation) -> Array:
    """[HORIZON_DAYS, rows]: the network reads today's sales better, so the others give way."""
    say: Array = 1 - np.float32(0.97) * seen.exposure[:, 0].astype(np.float32) * FADE
    return say
