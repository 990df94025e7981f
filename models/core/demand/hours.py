"""A day's shape: the share of its demand that falls in each local hour."""

import numpy as np

from shelfcast.models.core.arrays import Array

HOURS = np.arange(24, dtype=np.float32)
# Until a store has shown its own: open from 7 to 22, busiest at noon and after work.
_TYPICAL = np.array(
    [*[0.05] * 7, 2, 4, 6, 7, 8, 8, 7, 6, 7, 8, 9, 8, 6, 4, 2, 0.2, 0.1], np.float32
)
TYPICAL_SHAPE = _TYPICAL / _TYPICAL.sum()
# What a weekday's past hours keep of their weight each week: a memory of about a month.
WEEKDAY_DECAY = 0.75


def before(hour: Array) -> Array:
    """[..., 24]: how much of each hour lies before `hour`."""
    part: Array = np.minimum(np.maximum(hour[..., None] - HOURS, 0), 1)
    return part


def share_before(shape: Array, hour: Array) -> Array:
    share: Array = np.einsum("...h,...h->...", shape, before(hour))
    return share


def shrunk_shape(counts: Array, prior: Array, strength: float) -> Array:
    """Hourly purchases as shares, with `prior` worth `strength` purchases."""
    blend = counts + np.float32(strength) * prior
    shape: Array = blend / blend.sum(axis=-1, keepdims=True)
    return shape
