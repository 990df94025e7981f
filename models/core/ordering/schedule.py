"""When each coming delivery must be ordered. Pure.

A table of cutoffs is [lane, delivery day from today], in minutes after today's midnight on the
store's wall clock. A lane is a store and a plan, which many of its items share.
"""

from dataclasses import dataclass

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import MINUTE, STEP
from shelfcast.models.core.kernels import (
    Flags,
    FlagTable,
    Int32Table,
    Ints,
    OutInt32Table,
    kernel,
)
from shelfcast.models.core.state.calendar import AHEAD_DAYS

FREEZE_MARGIN = 5 * MINUTE
# How far past the lead time a delivery is looked for: two weekly ones, and one missed.
SEARCH_DAYS = 24
USUAL_GAP_DAYS = 7
DAY_MINUTES = 24 * 60
NO_DELIVERY = 2**31 - 1
_DAYS = np.arange(AHEAD_DAYS, dtype=np.int32)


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


@kernel
def fill_cutoffs(
    today: Ints,
    undeliverable: FlagTable,
    plans: Ints,
    leads: Int32Table,
    times: Int32Table,
    moves: Flags,
    first_exception: Ints,
    end_exception: Ints,
    exceptions: Int32Table,
    weekly: OutInt32Table,
    cutoffs: OutInt32Table,
) -> None:
    """The first three are per lane, and the rest up to `exceptions` are the tables of `Plans`.
    `weekly` follows the weekly plan alone, and `cutoffs` the exceptions and the calendar too."""
    days = weekly.shape[1]
    for lane in range(len(plans)):
        plan, weekday = plans[lane], (today[lane] + 3) % 7
        for day in range(days):
            lead, time = leads[plan, weekday], times[plan, weekday]
            weekly[lane, day] = NO_DELIVERY if lead < 0 else (day - lead) * DAY_MINUTES + time
            cutoffs[lane, day] = weekly[lane, day]
            weekday = weekday + 1 if weekday < 6 else 0

        for entry in range(first_exception[plan], end_exception[plan]):
            day = exceptions[entry, 0] - today[lane]
            if 0 <= day < days:
                cutoffs[lane, day] = NO_DELIVERY
        for entry in range(first_exception[plan], end_exception[plan]):
            day = exceptions[entry, 1] - today[lane]
            if 0 <= day < days:
                minutes = (exceptions[entry, 2] - today[lane]) * DAY_MINUTES + exceptions[entry, 3]
                if minutes < cutoffs[lane, day]:
                    cutoffs[lane, day] = minutes

        # A delivery on a day that can take none is skipped. Where the plan `moves`, it comes on
        # the next day that can instead, with the same cutoff, unless another comes by then.
        waiting = NO_DELIVERY
        for day in range(days):
            if cutoffs[lane, day] != NO_DELIVERY or not moves[plan]:
                waiting = cutoffs[lane, day]
            if undeliverable[lane, day]:
                cutoffs[lane, day] = NO_DELIVERY
            else:
                cutoffs[lane, day], waiting = waiting, NO_DELIVERY

        # Orders freeze in the order of their deliveries, since each counts on those before it.
        # One that would come after a later delivery's is brought forward.
        earliest = NO_DELIVERY
        for day in range(days - 1, -1, -1):
            if cutoffs[lane, day] < earliest:
                earliest = cutoffs[lane, day]
            elif cutoffs[lane, day] != NO_DELIVERY:
                cutoffs[lane, day] = earliest


def first_from(wanted: Array) -> Array:
    """[lane, day]: the first wanted day from each day on. AHEAD_DAYS is none, and a last column."""
    days = np.full((len(wanted), AHEAD_DAYS + 1), AHEAD_DAYS)
    np.copyto(days[:, :-1], _DAYS, where=wanted)
    return np.minimum.accumulate(days[:, ::-1], axis=1)[:, ::-1]
