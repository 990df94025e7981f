"""Merges the feeds' partitions by event time, so that no tick runs ahead of a slow partition.

Each partition keeps its own order, so what has been released is always a prefix of it, and one
offset a partition says where to start again.
"""

from collections.abc import Collection, Mapping

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import FOREVER, NEVER
from shelfcast.models.core.log.events import Events
from shelfcast.streams.kafka.cluster import Partition

# Up to half this many odd times in a row neither hold a partition back nor pull it ahead.
_WINDOW = 9
# A lane this full stops reading until the others catch up.
LANE_EVENTS = 40_000
_LANE_BYTES = 64 * 2**20


class Lane:
    """The events of one partition that are read but not yet released. `seq` is the offset."""

    def __init__(self, start: int) -> None:
        self.read_to = start
        self._events = Events()
        self._offsets = self._times = self._recent = self.keys = np.empty(0, np.int64)

    def __len__(self) -> int:
        return len(self._offsets)

    @property
    def fullness(self) -> float:
        size = sum(frame.estimated_size() for frame in self._events.tables.values())
        return max(len(self) / LANE_EVENTS, size / _LANE_BYTES)

    @property
    def released_to(self) -> int:
        return int(self._offsets[0]) if len(self) else self.read_to

    @property
    def frontier(self) -> int:
        """The time that the partition has reached."""
        return int(np.sort(self._recent)[len(self._recent) // 2]) if len(self._recent) else NEVER

    def add(self, events: Events, times: Array) -> None:
        """`times` holds one value per event, table after table."""
        offsets = np.concatenate([frame["position"].to_numpy() for frame in events.tables.values()])
        order = np.argsort(offsets, kind="stable")
        self._offsets = np.concatenate([self._offsets, offsets[order]])
        self._times = np.concatenate([self._times, times[order]])
        self._recent = np.concatenate([self._recent, times[order[-_WINDOW:]]])[-_WINDOW:]
        numbered = {k: frame.with_columns(seq="position") for k, frame in events.tables.items()}
        self._events = _stack([self._events, Events(numbered)])

        # Only the last few keys can change, now that their successors are known.
        settled = max(len(self.keys) - _WINDOW, 0)
        fresh = self._times[settled:]
        ahead = sliding_window_view(np.append(fresh, np.full(_WINDOW - 1, FOREVER)), _WINDOW)
        likely = np.minimum(fresh, np.partition(ahead, _WINDOW // 2)[:, _WINDOW // 2])
        self.keys = np.maximum.accumulate(np.concatenate([self.keys[:settled], likely]))

    def take(self, watermark: int) -> Events:
        """Removes the events up to the watermark. Their `seq` is their merge key."""
        count = int(np.searchsorted(self.keys, watermark, side="right"))
        if not count:
            return Events()
        taken, self._events = self._events.split_at(self._offsets[[count - 1]] + 1)
        tables = {
            kind: frame.with_columns(seq=self.keys[self._offsets.searchsorted(frame["seq"])])
            for kind, frame in taken.tables.items()
        }
        self._offsets, self._times = self._offsets[count:], self._times[count:]
        self.keys = self.keys[count:]
        return Events(tables)


def watermark(behind: Collection[Lane]) -> int:
    """The time up to which nothing more is expected from the lanes that have unread messages."""
    if not behind:
        return FOREVER
    slowest = min(behind, key=lambda lane: lane.frontier)
    # A partition that is far out of order cannot be waited for without end.
    overflow = slowest.keys[len(slowest) // 2] if slowest.fullness >= 2 else NEVER
    return max(slowest.frontier, int(overflow))


def full_lanes(
    lanes: Mapping[Partition, Lane], behind: Collection[Partition], paused: Collection[Partition]
) -> set[Partition]:
    """Those to stop reading. The slowest never is: all the others wait for it."""
    slowest = min(behind, key=lambda key: lanes[key].frontier, default=None)
    return {
        key
        for key, lane in lanes.items()
        if lane.fullness > (0.5 if key in paused else 1) and key != slowest
    }


def release(lanes: Collection[Lane], up_to: int, longest_span: int) -> Events:
    """The next events in order of time, spanning at most `longest_span` milliseconds."""
    first = min((int(lane.keys[0]) for lane in lanes if len(lane)), default=NEVER)
    events = _stack([lane.take(min(up_to, first + longest_span)) for lane in lanes])
    keys = [frame["seq"].to_numpy() for frame in events.tables.values()]
    return events.sorted_by(np.concatenate(keys)) if keys else events


def _stack(batches: list[Events]) -> Events:
    kinds = dict.fromkeys(kind for batch in batches for kind in batch.tables)
    return Events(
        {
            kind: pl.concat(batch.tables[kind] for batch in batches if kind in batch.tables)
            for kind in kinds
        }
    )
