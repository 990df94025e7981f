"""Rules that tell a broken feed from a real change in demand.

Days are newest first. The rules take single numbers as well as arrays, so that the compiled
`judge_stores` and the check of a history share them. The limits are judgements, which
docs/events.md states.
"""

from typing import Annotated, Any

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HISTORY_DAYS
from shelfcast.models.core.kernels import (
    Flags,
    FlagTable,
    Floats,
    FloatTable,
    Int32s,
    Int32Table,
    Ints,
    IntTable,
    Of,
    OutFloats,
    OutInts,
    OutTable,
    kernel,
    step,
)
from shelfcast.models.core.state.codes import FeedStatus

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
# So many days of low traffic in a row are a real change.
_LASTING_DAYS = 4
# The last minute of a day that came as a total.
DAY_END = 24 * 60
# What `judge_stores` finds, the gravest first.
FINDINGS = np.array(
    [FeedStatus.SILENT, FeedStatus.CLOSED, FeedStatus.LUMPED, FeedStatus.LOW_TRAFFIC, FeedStatus.OK]
)


@step
def is_low_traffic(lines: Any, usual: Any) -> Any:
    """Far fewer lines than usual, as when a till is offline. `clear_lasting` comes next."""
    low = (lines > 0) & (lines < LOW_TRAFFIC_SHARE * usual)
    return low & ((usual - lines) ** 2 > _STANDARD_ERRORS**2 * _BASKET_LINES * usual)


@step
def clear_lasting(low: Array, lines: Array, usual: Array, first_whole: int) -> None:
    """Clears those of one store's low days that are not low beside a run of days around them,
    since the usual is weeks behind a change of season. A day with no report breaks no run."""
    for day in range(len(low)):
        alike = 1
        for way in (-1, 1):
            other = day + way
            while low[day] and alike < _LASTING_DAYS and first_whole <= other < len(low):
                if lines[other] > 0 and usual[other] > 0:
                    if is_low_traffic(lines[day], usual[day] * lines[other] / usual[other]):
                        break
                    alike += 1
                other += way
        low[day] &= alike < _LASTING_DAYS


@step
def is_lumped(surplus: Any, units_before: Any, usual_before: Any) -> Any:
    """Whether a day's units above the usual are the sales of an empty day before it."""
    empty = (units_before < _EMPTY_SHARE * usual_before) & (usual_before >= _TELLING_UNITS)
    return empty & (surplus > _LUMPED_SHARE * usual_before)


@step
def sold_nothing(lines: Any, thousandths: Any, typical_lines: Any, typical_units: Any) -> Any:
    """Whether a whole day was reported with no sale, in a store that must then have been shut."""
    busy = (typical_lines >= _BUSY_LINES) & (typical_units >= _BUSY_UNITS)
    return (lines > 0) & (thousandths == 0) & busy


@step
def _is_cut_short(lines: int, usual: float, share_seen: float) -> bool:
    """A day whose reports stopped while shoppers would still have come."""
    rest = 1 - share_seen
    return (
        rest > _MISSING_SHARE and rest * usual > _MISSING_LINES and lines < usual * (1 - rest / 2)
    )


@step
def _see_days(
    shapes: Array, weekday: int, until: Array, lines: Array, ends: Array, seen: Array
) -> None:
    """The share of each day's trade that usually lies before its hour `until`. `shapes` holds a
    week's hours, and `ends` is room for their running totals."""
    for start in range(0, len(shapes), 24):
        so_far = np.float32(0)
        for cell in range(start, start + 24):
            so_far += shapes[cell]
            ends[cell] = so_far
    for day in range(HISTORY_DAYS):
        hour = min(int(until[day]), 23)
        cell = weekday * 24 + hour
        seen[day] = (ends[cell] - shapes[cell] * max(hour + 1 - until[day], 0)) * (lines[day] > 0)
        weekday = weekday - 1 if weekday else 6


@step
def _is_silent(
    lines: Array, usual: Array, closed: Array, seen: Array, due: float, has_sold: bool
) -> bool:
    """By the trade that is missing since the last report. `due` is the share of today so far."""
    missed_lines = missed_share = 0.0
    missed_days = 0
    for day in range(HISTORY_DAYS):
        missed = max((1.0 if day else due) - seen[day], 0.0)
        missed_lines += missed * usual[day]
        missed_share += missed * (usual[day] > 0)
        missed_days += 1 if day and missed >= 1 and not closed[day] else 0
        if lines[day] > 0:
            break
    # With no usual day to go by, a whole open day without a sale is silence too.
    patience = 1
    for day in range(8):
        patience = 7 if usual[day] else patience
    gap = missed_lines > _MISSING_LINES and missed_share > _MISSING_SHARE
    return gap or missed_share > _MISSING_DAYS or (has_sold and missed_days >= patience)


@kernel
def judge_stores(
    stores: Ints,
    # Of every store.
    all_lines: Int32Table,
    thousandths: IntTable,
    last_minute: Annotated[Array, Of(np.int16, 2)],
    all_whole: FlagTable,
    all_usual_lines: FloatTable,
    all_usual_units: FloatTable,
    shape_today: FloatTable,
    shapes: FloatTable,
    typical_lines: Floats,
    typical_units: Floats,
    # Of `stores`.
    weekdays: Int32s,
    calendar_closed: FlagTable,
    is_open: Flags,
    has_sold: Flags,
    now: Floats,
    observed: OutFloats,
    exposure: OutTable,
    due_lines: OutFloats,
    findings: OutInts,
) -> None:
    """`observed` comes as the hour up to which the tills have reported, and is corrected."""
    ends, until = np.empty(shapes.shape[1], np.float32), np.empty(HISTORY_DAYS, np.float32)
    numbers, flags = np.empty((5, HISTORY_DAYS)), np.zeros((3, HISTORY_DAYS), np.bool_)
    seen, units, usual_lines, usual_units = numbers[0], numbers[1], numbers[2], numbers[3]
    expected, closed, low, lumped = numbers[4], flags[0], flags[1], flags[2]
    for n in range(len(stores)):
        store = stores[n]
        lines, whole = all_lines[store], all_whole[store]
        typical = typical_lines[store], typical_units[store]
        for day in range(HISTORY_DAYS):
            nothing = sold_nothing(lines[day], thousandths[store, day], *typical)
            is_over = day > 0 or last_minute[store, 0] == DAY_END
            closed[day] = calendar_closed[n, day] or (nothing and is_over)
            units[day], until[day] = (
                thousandths[store, day] / 1000,
                (last_minute[store, day] + 30) / 60,
            )
            usual_lines[day] = all_usual_lines[store, day] * ~closed[day]
            usual_units[day] = all_usual_units[store, day] * ~closed[day]
        until[0] = observed[n] = 24 if whole[0] else observed[n] * (lines[0] > 0)
        _see_days(shapes[store], weekdays[n], until, lines, ends, seen)

        for day in range(HISTORY_DAYS):
            is_part = day == 0 or _is_cut_short(lines[day], usual_lines[day], seen[day])
            share = seen[day] if is_part else 1.0
            exposure[n, day] = share if day else 1
            expected[day] = usual_lines[day] * share
            low[day] = is_low_traffic(lines[day], expected[day])
            if day + 1 < HISTORY_DAYS:
                surplus = units[day] - usual_units[day] * share
                lumped[day] = is_lumped(surplus, units[day + 1], usual_units[day + 1])
        clear_lasting(low, lines, expected, 1)
        for day in range(HISTORY_DAYS):
            low[day] &= ~whole[day]
            odd = closed[day] or low[day] or lumped[day] or (day > 0 and lumped[day - 1])
            exposure[n, day] *= lines[day] > 0 and not odd

        # A store that sends day totals owes nothing until its day is over.
        due = np.float32(0)
        for hour in range(0 if whole[1] or whole[2] or whole[3] else 24):
            due += shape_today[store, hour] * np.float32(min(max(now[n] - hour, 0), 1))
        due_lines[n] = usual_lines[0] * due
        silent = _is_silent(lines, usual_lines, closed, seen, float(due), has_sold[n])
        findings[n] = (
            0 if silent else 1 if not is_open[n] else 2 if lumped[0] else 3 if low[0] else 4
        )


def is_miskeyed(units: Array, line_size: Array, level: Array, whole_day: Array) -> Array:
    """A line far beyond any usual one, or its reversal. `line_size` is NaN for a new item."""
    if not (large := np.abs(units) > _ODD_UNITS).any():
        return np.asarray(large)
    usual = np.maximum(_ODD_LINES * line_size, _ODD_DAYS * level)
    limit = np.maximum(np.where(whole_day, _ODD_DAY_TOTAL, _ODD_UNITS), usual)
    found: Array = np.abs(units) > np.where(
        np.isnan(limit), np.where(whole_day, np.inf, _ODD_UNITS_OF_NEW_ITEM), limit
    )
    return found
