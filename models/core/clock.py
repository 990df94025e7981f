"""Time in the core: instants are epoch milliseconds, days are local dates since 1970-01-01."""

from datetime import UTC, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from shelfcast.models.core.arrays import Array

MINUTE = 60_000
HOUR = 60 * MINUTE
DAY = 24 * HOUR
# Every midnight, change of clocks and order freeze lies on this grid.
STEP = 15 * MINUTE
NEVER = -(2**62)
FOREVER = 2**62
DEFAULT_ZONE = "UTC"

HISTORY_DAYS = 57  # today and eight weeks
HORIZON_DAYS = 15  # today and two weeks
EVIDENCE_DAYS = 8  # today and one week
LATE_SALE_DAYS = 28
LATE_STOCK_DAYS = 7

_LAST_STEP = int(datetime(2200, 1, 1, tzinfo=UTC).timestamp()) * 1000 // STEP
_FEW_DAYS = 16


def weekday(days: Array) -> Array:
    """Monday is 0."""
    weekdays: Array = (days + 3) % 7
    return weekdays


@lru_cache(maxsize=1 << 16)
def _offset(zone: str, step: int, on_wall_clock: bool) -> int:
    moment = datetime.fromtimestamp(step * STEP // 1000, UTC)
    info = ZoneInfo(zone)
    offset = (moment.replace(tzinfo=info) if on_wall_clock else moment.astimezone(info)).utcoffset()
    return int(offset.total_seconds()) * 1000 if offset else 0


@lru_cache(maxsize=1 << 10)
def _steady_offsets(names: tuple[str, ...], days: range, on_wall_clock: bool) -> Array | None:
    """Each zone's offset, if it is the same at the start of all those days."""
    steps = [min(max(day * DAY // STEP, 0), _LAST_STEP) for day in days]
    found = [{_offset(zone, step, on_wall_clock) for step in steps} for zone in names]
    return np.array([min(each) for each in found]) if max(map(len, found)) == 1 else None


def utc_offsets(names: list[str], zones: Array, times: Array, on_wall_clock: bool = False) -> Array:
    """Local time minus UTC at each time; `zones` indexes `names`.

    A wall-clock time that happens twice is read as the first.
    """
    if not times.size:
        return np.zeros(times.shape, np.int64)
    days = range(int(times.min()) // DAY, int(times.max()) // DAY + 2)
    if len(days) <= _FEW_DAYS + times.size // 1000:
        steady = _steady_offsets(tuple(names), days, on_wall_clock)
        if steady is not None:
            return steady.take(zones)
    pairs = np.minimum(np.maximum(times // STEP, 0), _LAST_STEP) * len(names) + zones
    lowest, highest = int(pairs.min()), int(pairs.max())
    # Where there are fewer possible pairs than times, looking all up is quicker than sorting.
    if highest - lowest < pairs.size // 8:
        distinct, which = np.arange(lowest, highest + 1), pairs - lowest
    else:
        distinct, which = np.unique(pairs, return_inverse=True)
    offsets = [
        _offset(names[pair % len(names)], pair // len(names), on_wall_clock)
        for pair in distinct.tolist()
    ]
    found: Array = np.array(offsets, np.int64)[which].reshape(pairs.shape)
    return found
