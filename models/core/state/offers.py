"""What counts as a price cut, and against which price. Released bundles were trained on both."""

import math

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.state.loops import masked_median

# A cut this deep, in logs, counts as a promotion even when nobody called it one.
DEAL_CUT = 0.07
# The same, as the share of the regular price that a price must be below.
DEAL_RATIO = math.exp(-DEAL_CUT)
REFERENCE_DAYS = 42


def reference_price(recent: Array, promoted: Array) -> Array:
    """What shoppers are used to paying, from [rows, periods] over REFERENCE_DAYS. NaN if unknown.

    The median unpromoted price follows inflation and lasting cuts within three weeks. A promotion
    that has outlasted the window has become the usual price too.
    """
    priced = recent > 0
    plain = priced & ~promoted
    habit = priced.all(axis=1, keepdims=True) & ~plain.any(axis=1, keepdims=True)
    usual = masked_median(recent, plain | habit)
    return np.where(usual > 0, usual, np.nan)
