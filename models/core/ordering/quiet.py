"""Runs of no sales, and what they say about the shelf."""

from dataclasses import dataclass, replace

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY, HISTORY_DAYS, HOUR, NEVER
from shelfcast.models.core.demand.day_shares import FULL
from shelfcast.models.core.demand.traffic import Verdict
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.kernels import (
    HALVES,
    ByteTable,
    Floats,
    FloatTable,
    HalfTable,
    Int32Table,
    Ints,
    OutFloats,
    kernel,
    step,
)
from shelfcast.models.core.state.columns import Column, Columns, Per
from shelfcast.models.core.state.part import Part

# A run's surprise is minus the logarithm of its chance with stock on the shelf. Past this, one in
# a thousand, it is too long to be chance.
UNLIKELY = 7.0
# A day's purchases are taken to be negative binomial with this shape, since demand has slow days.
_SHAPE = 4
_KNOWN_DAYS = 3


class _Habits(Columns):
    # The surprise of a whole day with no sale, going by how often the item has had one.
    blank_day = Column("blank_day", np.float16)


@dataclass(frozen=True)
class Judged:
    """The verdict on some rows' stores, and each row's place in it."""

    verdict: Verdict
    places: Array
    # By place, like the verdict.
    sends_totals: Array
    midnight: Array  # today's start, by the store's present offset from UTC
    # Of today. While no item sells, as when the feed lags or the doors shut early, none is missed.
    selling_until: Array

    def of(self, which: Array) -> "Judged":
        return replace(self, places=self.places[which])


def judge(world: World, rows: Array) -> Judged:
    verdict, places = world.judge(rows)
    stores = np.empty(len(verdict.status), np.intp)
    stores[places] = world.rows.store[rows]
    now = world.stores.as_of[stores]
    offset = world.stores.to_local(stores, now) - now
    midnight = world.stores.today[stores].astype(np.int64) * DAY - offset
    last_sale = world.stores.hour_of(stores, world.stores.clocks.last_sale[stores])
    last_sale[world.traffic.sent_totals(stores)] = 24
    until = np.minimum(verdict.observed_hour, last_sale)
    return Judged(verdict, places, world.traffic.sent_totals(stores, 4), midnight, until)


class Quiet(Part):
    def __init__(self, world: World) -> None:
        self._world = world
        self.habits = _Habits("quiet_habits", Per.STORE_ITEM)

    def fix_habits(self, rows: Array, judged: Judged) -> None:
        """From the days up to each row's last sale, so that a run does not excuse itself."""
        world = self._world
        age = world.today_of(rows) - world.ledger.first_day(rows)
        known, blank = np.empty((2, len(rows)), np.float32)
        days = (world.ledger.sales.demand, world.shelves.shelf.seen, judged.verdict.exposure)
        _count_blank_days(*days, rows, judged.places, age, FULL // 2, known, blank)
        surprise = np.log((known + 1) / (blank + 0.5))
        # Where times of day are known, one that has sold every day is judged by its pace alone.
        surprise[~judged.sends_totals[judged.places] & (blank == 0)] = 1000
        self.habits.blank_day[rows] = surprise * (known >= _KNOWN_DAYS)

    def surprise(self, rows: Array, since: Array, judged: Judged) -> Array:
        """Of no sale from `since` until now, over the hours that the store has reported."""
        world, verdict, found = self._world, judged.verdict, np.empty(len(rows), np.float32)
        size = np.where(judged.sends_totals[judged.places], 1, world.baseline.line_size(rows))
        _surprise(
            world.hours.of_row.shape.view(np.uint16), HALVES, rows, since,
            world.baseline.usual_level(rows) / np.maximum(size, 1e-3), self.habits.blank_day[rows],
            judged.places, judged.midnight, judged.selling_until, verdict.exposure, found,
        )  # fmt: skip
        return found


@kernel
def _count_blank_days(
    sold: Int32Table, seen: ByteTable, reported: FloatTable, rows: Ints, places: Ints, age: Ints,
    half: int, known: OutFloats, blank: OutFloats,
) -> None:  # fmt: skip
    for at in range(len(rows)):
        row, place, end, last_sale = rows[at], places[at], min(age[at] + 1, HISTORY_DAYS), 0
        while last_sale < end and sold[row, last_sale] <= 0:
            last_sale += 1
        selling = empty = np.int32(0)
        for day in range(last_sale, end):
            lag = np.uint64(day)
            counts, has_sold = reported[place, lag] > 0.5, sold[row, lag] > 0
            selling += counts & has_sold
            empty += counts & ~has_sold & (seen[row, lag] > half)
        known[at], blank[at] = selling + empty, empty


@step
def _share(shape: Array, halves: Array, row: int, start: float, end: float) -> float:
    """Of a day's demand, between two hours."""
    share = 0.0
    for hour in range(int(start), min(int(end) + 1, 24)):
        share += halves[shape[row, hour]] * max(min(end, hour + 1) - max(start, hour), 0)
    return share


@step
def _of_part(share: float, purchases: float, blank_day: float) -> float:
    """The surprise of no sale in this share of one day."""
    if share <= 0:
        return 0
    return float(
        min(_SHAPE * np.log(np.float32(1 + purchases * share / _SHAPE)), blank_day * share)
    )


@kernel
def _surprise(
    shape: HalfTable, halves: Floats, rows: Ints, since: Ints, purchases: Floats, blank_day: Floats,
    places: Ints, midnight: Ints, selling_until: Floats, reported: FloatTable, found: OutFloats,
) -> None:  # fmt: skip
    for at in range(len(rows)):
        row, place, pace, blank = rows[at], places[at], purchases[at], blank_day[at]
        found[at] = 0
        if since[at] == NEVER or not pace > 0 or blank <= 0:
            continue
        end = float(selling_until[place])
        start = max(since[at] - midnight[place], (1 - HISTORY_DAYS) * DAY) / HOUR
        today = _share(shape, halves, row, min(max(start, 0), 24), end) * reported[place, 0]
        surprise = _of_part(today, pace, blank)
        if start < 0:
            lag, between = min(int(np.ceil(-start / 24)), HISTORY_DAYS - 1), 0.0
            first_day = reported[place, lag] - _share(shape, halves, row, 0.0, start + 24 * lag)
            for day in range(1, lag):
                between += reported[place, day]
            surprise += _of_part(first_day, pace, blank)
            surprise += between * _of_part(1.0, pace, blank) if between else 0
        found[at] = surprise
