"""Rules that tell a broken feed from a real change in demand.

Arrays are [stores, days], newest first. The limits are judgements, which docs/events.md states.
"""

import numpy as np

from shelfcast.models.core.arrays import Array

LOW_TRAFFIC_SHARE = 0.6
# Lines come in baskets, so their count varies about this many times more than a Poisson count.
_BASKET_LINES = 8
_STANDARD_ERRORS = 3
# A gap matters once it is this many usual lines and this share of a day, or over a trading day.
_MISSING_LINES, _MISSING_SHARE, _MISSING_DAYS = 40, 0.15, 1.25
# A day is empty under this share of its usual units, if those are enough to tell. It is lumped
# into the next when that one has this share of them too many.
_EMPTY_SHARE, _TELLING_UNITS, _LUMPED_SHARE = 0.1, 20, 0.6
# A mis-keyed line is above all of: so many units, usual lines and usual days.
_ODD_UNITS, _ODD_DAY_TOTAL, _ODD_LINES, _ODD_DAYS = 40, 200, 25, 3
_ODD_UNITS_OF_NEW_ITEM = 5000
# With fewer lines, a day of nothing may be one item's doing. With fewer units, it may be chance.
_BUSY_LINES, _BUSY_UNITS = 2, 8


def is_low_traffic(lines: Array, usual: Array) -> Array:
    """Far fewer lines than usual, as when a till is offline. Four such days in a row are real."""
    low = (lines > 0) & (lines < LOW_TRAFFIC_SHARE * usual)
    low &= (usual - lines) ** 2 > _STANDARD_ERRORS**2 * _BASKET_LINES * usual
    run = low[:, 3:] & low[:, 2:-1] & low[:, 1:-2] & low[:, :-3]
    lasting = np.zeros_like(low)
    for place in range(4):
        lasting[:, place : place + run.shape[1]] |= run
    found: Array = low & ~lasting
    return found


def is_lumped(units: Array, usual: Array, due: Array) -> Array:
    """A day that also holds the sales of an empty day before it. `due` is what is usual by now."""
    empty = (units < _EMPTY_SHARE * usual) & (usual >= _TELLING_UNITS)
    lumped = np.zeros_like(empty)
    lumped[:, :-1] = empty[:, 1:] & ((units - due)[:, :-1] > _LUMPED_SHARE * usual[:, 1:])
    return lumped


def is_cut_short(lines: Array, usual: Array, share_seen: Array) -> Array:
    """A day whose reports stopped while shoppers would still have come."""
    rest = 1 - share_seen
    found: Array = (rest > _MISSING_SHARE) & (rest * usual > _MISSING_LINES)
    found &= lines < usual * (1 - rest / 2)
    return found


def never_sells_nothing(lines: Array, units: Array) -> Array:
    """Whether a store with this typical day must have been shut on a day without a sale."""
    busy: Array = (lines >= _BUSY_LINES) & (units >= _BUSY_UNITS)
    return busy


def is_silent(missed_lines: Array, missed_days: Array) -> Array:
    found: Array = (missed_lines > _MISSING_LINES) & (missed_days > _MISSING_SHARE)
    found |= missed_days > _MISSING_DAYS
    return found


def is_miskeyed(units: Array, line_size: Array, level: Array, whole_day: Array) -> Array:
    """A line far beyond any usual one, or its reversal. `line_size` is NaN for a new item."""
    usual = np.maximum(_ODD_LINES * line_size, _ODD_DAYS * level)
    limit = np.maximum(np.where(whole_day, _ODD_DAY_TOTAL, _ODD_UNITS), usual)
    found: Array = np.abs(units) > np.where(
        np.isnan(limit), np.where(whole_day, np.inf, _ODD_UNITS_OF_NEW_ITEM), limit
    )
    return found
