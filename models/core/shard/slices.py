"""Lets a large shard carry out a tick a few stores at a time, so that sales need not wait.

A store's clock stands until its turn comes, as if its tick had come later in the log. Each further
turn is a record too, so the state is still a function of the log alone.
"""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import MINUTE, NEVER
from shelfcast.models.core.log.record import Tick
from shelfcast.models.core.state.columns import Column, Columns
from shelfcast.models.core.state.part import Part

# What a store-item costs at the end of an hour, at a freeze and at midnight, and what one slice may
# cost: about a tenth of a second. They decide what a log means, so a change needs a new format.
HOUR_WORK, FREEZE_WORK, DAY_WORK = 1, 24, 48
# And on top of those, where its base forecast is out of date.
HEAVY_WORK = 24
SLICE_WORK = 2**18
# Well inside the 5 minutes from a freeze to its cutoff. A later tick first finishes the work.
LONGEST_WAIT = 2 * MINUTE


class _Unfinished(Columns):
    """The tick that some stores have yet to reach, and the time of the first that they missed."""

    since = Column("since", np.int64, fill=NEVER)
    at = Column("at", np.int64)
    wall = Column("wall", np.int64)
    simulated = Column("simulated", bool)
    shadow = Column("shadow", bool)
    # What those bring for the shard as a whole is done once, after the last slice.
    hour_ended = Column("hour_ended", bool)
    day_ended = Column("day_ended", bool)


class Slices(Part):
    def __init__(self) -> None:
        self.unfinished = _Unfinished("unfinished_tick", size=1)

    @property
    def tick(self) -> Tick | None:
        """The one that some stores have yet to reach."""
        table = self.unfinished
        if table.since[0] == NEVER:
            return None
        wall = None if table.wall[0] == NEVER else int(table.wall[0])
        return Tick(int(table.at[0]), wall, bool(table.simulated[0]), bool(table.shadow[0]))

    def put_off(self, tick: Tick) -> None:
        table = self.unfinished
        table.since[0] = table.since[0] if self.tick else tick.at
        table.at[0], table.wall[0] = tick.at, NEVER if tick.wall is None else tick.wall
        table.simulated[0], table.shadow[0] = tick.simulated, tick.shadow

    def finish(self) -> tuple[bool, bool]:
        """Returns whether an hour, and whether a day, ended in any of the slices."""
        table = self.unfinished
        ended = bool(table.hour_ended[0]), bool(table.day_ended[0])
        table.since[0], table.hour_ended[0], table.day_ended[0] = NEVER, False, False
        return ended

    def can_wait_for(self, tick: Tick) -> bool:
        """Whether the stores that are behind may go straight to this tick."""
        table = self.unfinished
        modes = (table.wall[0] == NEVER, table.simulated[0], table.shadow[0])
        same_mode = modes == (tick.wall is None, tick.simulated, tick.shadow)
        return same_mode and bool(0 <= tick.at - table.since[0] <= LONGEST_WAIT)


def all_if_light(work: Array) -> Array:
    """Which stores a tick itself moves. All of a worker's shards get it at once, so unless it is
    light it takes no slice."""
    chosen: Array = (work == 0) | (work.sum() <= SLICE_WORK)
    return chosen


def next_slice(work: Array) -> Array:
    """Those with no work, and the first others: one at least."""
    so_far = np.cumsum(work)
    chosen: Array = (work == 0) | (so_far <= SLICE_WORK) | (so_far == work)
    return chosen
