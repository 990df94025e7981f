"""Which order is next, when it freezes, and when it and the one after it arrive."""

from dataclasses import dataclass

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import MINUTE, STEP, weekday

FREEZE_MARGIN = 5 * MINUTE
# How far past the lead time a delivery is looked for: two weekly ones, and one missed.
SEARCH_DAYS = 24
USUAL_GAP_DAYS = 7


@dataclass(frozen=True)
class Deliveries:
    """Days count from the store's today. Where `possible` is false, nothing can be delivered
    within the search, and the days are those that would apply but for the calendar."""

    order_day: Array
    first: Array
    second: Array
    possible: Array


def freeze_time(cutoff: Array) -> Array:
    """The last grid point that leaves the margin before a cutoff."""
    freeze: Array = (cutoff - FREEZE_MARGIN) // STEP * STEP
    return freeze


def next_deliveries(
    today: Array, earliest: Array, lead: Array, order_days: Array, undeliverable: Array
) -> Deliveries:
    """The first two deliveries from `earliest` days ahead.

    `order_days` has bit 0 for Monday. `undeliverable[row, k]` is about the day `earliest + k`.
    An order that would arrive on such a day is skipped, and the one before it covers the gap.
    """
    ahead = np.arange(SEARCH_DAYS)
    by_weekday = (np.arange(7)[:, None] + ahead) % 7
    bits = (1 << by_weekday).astype(np.uint8)[weekday(today + earliest - lead)]
    planned = (bits & order_days.astype(np.uint8)[:, None]) != 0
    arriving = planned & ~undeliverable
    possible = arriving.any(axis=1)
    first = np.where(possible, arriving.argmax(axis=1), planned.argmax(axis=1))
    arriving[np.arange(len(first)), first] = False
    second = np.where(arriving.any(axis=1), arriving.argmax(axis=1), first + USUAL_GAP_DAYS)
    return Deliveries(earliest + first - lead, earliest + first, earliest + second, possible)
