"""When each coming delivery must be ordered. Pure and vectorised.

A table of cutoffs is [lane, delivery day from today], in minutes after today's midnight on the
store's wall clock. A lane is a store and a plan, which many of its items share.
"""

from dataclasses import dataclass

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import MINUTE, STEP, weekday
from shelfcast.models.core.state.calendar import AHEAD_DAYS

FREEZE_MARGIN = 5 * MINUTE
# How far past the lead time a delivery is looked for: two weekly ones, and one missed.
SEARCH_DAYS = 24
USUAL_GAP_DAYS = 7
DAY_MINUTES = 24 * 60
NO_DELIVERY = np.iinfo(np.int32).max
_DAYS = np.arange(AHEAD_DAYS, dtype=np.int32)


@dataclass(frozen=True)
class Deliveries:
    """Days count from the store's today. Where `possible` is false, nothing can be delivered
    within the search, and the days are those that would apply but for the calendar."""

    order_day: Array
    first: Array
    second: Array
    possible: Array


@dataclass(frozen=True)
class Weeks:
    """[lane, weekday of the delivery]. `lead` is -1 where none comes; `cutoff` is in minutes."""

    lead: Array
    cutoff: Array


@dataclass(frozen=True)
class Exceptions:
    """Days are dates. `order_day` and `cutoff` are -1 where they stay as planned."""

    lane: Array
    day: Array
    arrives: Array
    order_day: Array
    cutoff: Array
    cancelled: Array


def freeze_time(cutoff: Array) -> Array:
    """The last grid point that leaves the margin before a cutoff."""
    freeze: Array = (cutoff - FREEZE_MARGIN) // STEP * STEP
    return freeze


def weekly_cutoffs(today: Array, weeks: Weeks) -> Array:
    cells = (np.arange(len(today))[:, None], weekday(today[:, None] + _DAYS[:7]))
    lead, cutoff = (values[cells][:, _DAYS % 7] for values in (weeks.lead, weeks.cutoff))
    return np.where(lead < 0, NO_DELIVERY, (_DAYS - lead) * DAY_MINUTES + cutoff)


def with_exceptions(planned: Array, today: Array, weeks: Weeks, stated: Exceptions) -> Array:
    """A delivery that moves later keeps its cutoff, and one that moves earlier its lead time."""
    lanes, today = stated.lane, today[stated.lane]
    lead, cutoff = (values[lanes, weekday(stated.day)] for values in (weeks.lead, weeks.cutoff))
    usual_day = np.minimum(stated.day, stated.arrives) - lead
    minutes = (np.where(stated.order_day < 0, usual_day, stated.order_day) - today) * DAY_MINUTES
    minutes += np.where(stated.cutoff < 0, cutoff, stated.cutoff)
    old, new, cutoffs = stated.day - today, stated.arrives - today, planned.copy()
    gone = (old >= 0) & (old < AHEAD_DAYS)
    cutoffs[lanes[gone], old[gone]] = NO_DELIVERY
    comes = (lead >= 0) & ~stated.cancelled & (new >= 0) & (new < AHEAD_DAYS)
    np.minimum.at(cutoffs, (lanes[comes], new[comes]), minutes[comes].astype(cutoffs.dtype))
    return cutoffs


def on_open_days(cutoffs: Array, undeliverable: Array, moves: Array) -> Array:
    """A delivery on a day that can take none is skipped. In a lane that `moves`, it comes on the
    next day that can instead, with the same cutoff, unless another comes by then."""
    if moves.any():
        planned = cutoffs != NO_DELIVERY
        source = np.maximum.accumulate(np.where(planned, _DAYS, -1), axis=1)
        last_open = np.maximum.accumulate(np.where(undeliverable, -1, _DAYS), axis=1)
        waiting = np.zeros_like(planned)
        waiting[:, 1:] = source[:, 1:] > last_open[:, :-1]
        moved = np.take_along_axis(cutoffs, source, axis=1)
        cutoffs = np.where(waiting & moves[:, None], moved, cutoffs)
    return np.where(undeliverable, NO_DELIVERY, cutoffs)


def in_turn(cutoffs: Array) -> Array:
    """Orders freeze in the order of their deliveries, since each counts on those before it. One
    that would come after a later delivery's is brought forward."""
    return np.where(cutoffs == NO_DELIVERY, NO_DELIVERY, _lowest_from(cutoffs))


def first_from(wanted: Array) -> Array:
    """[lane, day]: the first wanted day from each day on. AHEAD_DAYS is none, and a last column."""
    days = np.full((len(wanted), AHEAD_DAYS + 1), AHEAD_DAYS)
    days[:, :-1] = np.where(wanted, _DAYS, AHEAD_DAYS)
    return _lowest_from(days)


def _lowest_from(values: Array) -> Array:
    return np.minimum.accumulate(values[:, ::-1], axis=1)[:, ::-1]
