"""Compiled loops over each row's hours and days. Whole tables are read by `rows`."""

import numpy as np

from shelfcast.models.core.kernels import (
    ByteTable,
    Floats,
    FloatTable,
    HalfTable,
    Int32Table,
    Ints,
    OutFloats,
    OutTable,
    kernel,
    step,
)

FULL = 255
_ZERO, _ONE = np.float32(0), np.float32(1)


@step
def _before(instant: np.float32, hour: int) -> np.float32:
    return min(max(instant - np.float32(hour), _ZERO), _ONE)


@step
def _hidden(part: int, sold: int) -> np.float32:
    """Sales that arrived late prove that the shelf was not empty after all."""
    return _ZERO if (part == FULL) & (sold > 0) else np.float32(part) / np.float32(FULL)


@kernel
def find_visible(rows: Ints, hidden: ByteTable, by_hour: Int32Table, out: OutTable) -> None:
    for n in range(len(rows)):
        for hour in range(24):
            out[n, hour] = 1 - _hidden(hidden[rows[n], hour], by_hour[rows[n], hour])


@kernel
def share_today(
    rows: Ints,
    shape: HalfTable,
    halves: Floats,
    hidden: ByteTable,
    by_hour: Int32Table,
    places: Ints,
    observed: Floats,
    now: Floats,
    marked: Ints,
    markdowns: FloatTable,
    exposure: OutFloats,
    elapsed: OutFloats,
) -> None:
    """`observed` and `now` are hours of the day, and `places` the rows' places in them. `markdowns`
    holds a part of each hour, and `marked` are the rows' places there."""
    weights = np.empty(shape.shape[1], np.float32)
    for n in range(len(rows)):
        row, place, cheap = np.uint64(rows[n]), np.uint64(places[n]), np.uint64(marked[n])
        for hour in range(24):
            weights[hour] = halves[shape[row, hour]]
        total = seen = so_far = _ZERO
        until, passed = observed[place], now[place]
        for hour in range(len(weights)):
            visible = _before(until, hour) - _hidden(hidden[row, hour], by_hour[row, hour])
            total += weights[hour]
            seen += weights[hour] * max(visible, _ZERO) * (_ONE - markdowns[cheap, hour])
            so_far += weights[hour] * _before(passed, hour)
        # Half-precision shares do not add up to exactly 1.
        exposure[n], elapsed[n] = seen / total, so_far / total


@kernel
def share_between(
    rows: Ints, shape: HalfTable, halves: Floats, start: Floats, end: Floats, out: OutFloats
) -> None:
    """Of each row's usual day. It is negative if the hour `end` comes before `start`."""
    for n in range(len(rows)):
        share = _ZERO
        for hour in range(24):
            part = _before(end[n], hour) - _before(start[n], hour)
            share += halves[shape[rows[n], hour]] * part
        out[n] = share


@kernel
def share_recent(
    rows: Ints,
    shape: FloatTable,
    by_hour: Int32Table,
    start: Floats,
    until: Floats,
    last_sale: Floats,
    out: OutTable,
) -> None:
    """[4, rows]: thousandths sold in the hours from `start` to `until`, and the share of a day
    that lies in those, before `until`, and after `last_sale`."""
    for n in range(len(rows)):
        units = recent = so_far = since = _ZERO
        sold, weights = by_hour[rows[n]], shape[n]
        for hour in range(len(weights)):
            part = _before(until[n], hour) - _before(start[n], hour)
            units += np.float32(sold[hour]) if part > 0 else _ZERO
            recent += weights[hour] * part
            so_far += weights[hour] * _before(until[n], hour)
            since += weights[hour] * (_ONE - _before(last_sale[n], hour))
        out[0, n], out[1, n], out[2, n], out[3, n] = units, recent, so_far, since


@kernel
def read_days(
    rows: Ints,
    demand: Int32Table,
    seen: ByteTable,
    reported: FloatTable,
    places: Ints,
    age: Ints,
    sold: OutTable,
    exposure: OutTable,
) -> None:
    """Each day's units and exposure, in lag order. Days further back than `age` are unknown."""
    for n in range(len(rows)):
        units, stocked, of_store = demand[rows[n]], seen[rows[n]], reported[places[n]]
        for lag in range(len(units)):
            share = np.float32(stocked[lag]) * of_store[lag] if lag <= age[n] else _ZERO
            exposure[n, lag] = share
            sold[n, lag] = np.float32(units[lag]) if (units[lag] > 0) & (share > 0) else _ZERO
