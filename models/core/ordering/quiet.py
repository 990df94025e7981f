"""Runs of no sales, and what they say about the shelf."""

from dataclasses import dataclass

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY, HISTORY_DAYS, NEVER
from shelfcast.models.core.demand.hours import share_before
from shelfcast.models.core.demand.shelves import FULL
from shelfcast.models.core.demand.traffic import Verdict
from shelfcast.models.core.demand.world import World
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

    def of(self, which: Array) -> "Judged":
        return Judged(self.verdict, self.places[which])


class Quiet(Part):
    def __init__(self, world: World) -> None:
        self._world = world
        self.habits = _Habits("quiet_habits", Per.STORE_ITEM)

    def fix_habits(self, rows: Array, judged: Judged) -> None:
        """From the days up to each row's last sale, so that a run does not excuse itself."""
        world = self._world
        sold, age = (
            world.ledger.demand(rows) > 0,
            world.today_of(rows) - world.ledger.first_day(rows),
        )
        seen = (judged.verdict.exposure > 0.5)[judged.places]
        seen &= (world.shelves.seen(rows) > FULL // 2) | sold
        seen &= np.logical_or.accumulate(sold, axis=1) & (np.arange(HISTORY_DAYS) <= age[:, None])
        known, blank = seen.sum(axis=1), (seen & ~sold).sum(axis=1)
        surprise = np.log((known + 1) / (blank + 0.5))
        # Where times of day are known, one that has sold every day is judged by its pace alone.
        timed = ~world.traffic.sent_totals(world.rows.store[rows], 4)
        surprise[timed & (blank == 0)] = 1000
        self.habits.blank_day[rows] = surprise * (known >= _KNOWN_DAYS)

    def surprise(self, rows: Array, since: Array, judged: Judged) -> Array:
        """Of no sale from `since` until now, over the hours that the store has reported."""
        world, stores, verdict = self._world, self._world.rows.store[rows], judged.verdict
        level = world.baseline.usual_level(rows)
        size = np.where(world.traffic.sent_totals(stores, 4), 1, world.baseline.line_size(rows))
        purchases = np.nan_to_num(level / np.maximum(size, 1e-3)) * (since != NEVER)
        blank_day = self.habits.blank_day[rows].astype(np.float32)

        def of(share: Array | float) -> Array:
            by_pace = _SHAPE * np.log1p(purchases * share / _SHAPE)
            return np.asarray(np.minimum(by_pace, blank_day * share))

        now = world.as_of(rows)
        local = world.stores.to_local(stores, np.clip(since, now - HISTORY_DAYS * DAY, now))
        lag = np.clip(world.today_of(rows) - local // DAY, 0, HISTORY_DAYS - 1)
        shape, reported = world.hours.shape(rows), verdict.exposure
        start = share_before(shape, (local % DAY / DAY * 24).astype(np.float32))
        end = share_before(shape, verdict.observed_hour[judged.places])
        today = np.maximum(end - start * (lag == 0), 0) * reported[judged.places, 0]
        first_day = np.maximum(reported[judged.places, lag] - start, 0) * (lag > 0)
        between = (reported.cumsum(axis=1) - reported[:, :1])[judged.places, np.maximum(lag - 1, 0)]
        surprise: Array = of(today) + of(first_day) + between * of(1.0)
        return surprise
