"""Rules that tell a broken feed from a real change in demand.

Arrays are [stores, days], newest first.
"""

import numpy as np

from shelfcast.models.core.arrays import Array

LOW_TRAFFIC_SHARE = 0.6
# Lines come in baskets, so their count varies about this many times more than a Poisson count.
_BASKET_LINES = 8
_MISSING_LINES = 40


def is_low_traffic(lines: Array, usual: Array) -> Array:
    """Far fewer lines than usual, as when a till is offline. Four such days in a row are real."""
    low = (lines > 0) & (lines < LOW_TRAFFIC_SHARE * usual)
    low &= (usual - lines) ** 2 > 9 * _BASKET_LINES * usual
    run = low[:, 3:] & low[:, 2:-1] & low[:, 1:-2] & low[:, :-3]
    lasting = np.zeros_like(low)
    for place in range(4):
        lasting[:, place : place + run.shape[1]] |= run
    found: Array = low & ~lasting
    return found


def is_lumped(units: Array, usual: Array, due: Array) -> Array:
    """A day that also holds the sales of an empty day before it. `due` is what is usual by now."""
    empty = (units < 0.1 * usual) & (usual >= 20)
    lumped = np.zeros_like(empty)
    lumped[:, :-1] = empty[:, 1:] & ((units - due)[:, :-1] > 0.6 * usual[:, 1:])
    return lumped


def is_cut_short(lines: Array, usual: Array, share_seen: Array) -> Array:
    """A day whose reports stopped while shoppers would still have come."""
    rest = 1 - share_seen
    found: Array = (
        (rest > 0.15) & (rest * usual > _MISSING_LINES) & (lines < usual * (1 - rest / 2))
    )
    return found


def is_silent(missed_lines: Array, missed_days: Array) -> Array:
    found: Array = (missed_lines > _MISSING_LINES) & (missed_days > 0.15) | (missed_days > 1.25)
    return found


def is_miskeyed(units: Array, line_size: Array, level: Array, whole_day: Array) -> Array:
    """A line far beyond any usual one, or its reversal. `line_size` is NaN for a new item."""
    limit = np.maximum(np.where(whole_day, 200, 40), np.maximum(25 * line_size, 3 * level))
    found: Array = np.abs(units) > np.where(
        np.isnan(limit), np.where(whole_day, np.inf, 5000), limit
    )
    return found
