"""Finds some rows' spans without reading those of the whole shard."""

from typing import Annotated

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.kernels import (
    Flags,
    Int32s,
    Ints,
    Of,
    OutInt32s,
    OutInts,
    OutIntTable,
    kernel,
)

_Layers = Annotated[Array, Of(np.uint32)]


class SpanIndex:
    """Each owner's last span, and each span's earlier one. It follows a table that only grows."""

    def __init__(self) -> None:
        self._last, self._earlier, self._linked = np.empty(0, np.int32), np.empty(0, np.int32), 0

    def find(self, owner: Array, cancelled: Array, owners: int, rows: Array) -> tuple[Array, Array]:
        """The live spans of `rows`, row by row in the table's order, and each one's place there."""
        if not len(owner):
            return np.empty(0, np.intp), np.empty(0, np.intp)
        self._last, self._earlier = (
            _with_room(self._last, owners),
            _with_room(self._earlier, len(owner)),
        )
        if self._linked < len(owner):
            _link(owner, self._linked, self._last, self._earlier)
            self._linked = len(owner)
        room = len(rows) * (2 + 2 * len(owner) // owners)
        while True:
            spans, places = np.empty((2, room), np.int64)
            found = _follow(rows, self._last, self._earlier, cancelled, spans, places)
            if found <= room:
                return spans[room - found :], places[room - found :]
            room = found


def _with_room(links: Array, size: int) -> Array:
    if len(links) >= size:
        return links
    return np.append(links, np.full(size + size // 16 - len(links), -1, np.int32))


@kernel
def _link(owner: Int32s, start: int, last: OutInt32s, earlier: OutInt32s) -> None:
    for span in range(start, len(owner)):
        earlier[span], last[owner[span]] = last[owner[span]], span


@kernel
def _follow(
    rows: Ints, last: Int32s, earlier: Int32s, cancelled: Flags, spans: OutInts, places: OutInts
) -> int:
    """Fills from the end as far as there is room, and returns how many there are."""
    free = len(spans)
    for place in range(len(rows) - 1, -1, -1):
        span = last[rows[place]]
        while span >= 0:
            if not cancelled[span]:
                free -= 1
                if free >= 0:
                    spans[free], places[free] = span, place
            span = earlier[span]
    return len(spans) - free


@kernel
def find_edges(start: Ints, end: Ints, owner: Int32s, first: int, last: int, out: OutInts) -> int:
    """Lists the owners of the spans that begin or end after `first` and by `last`, and returns
    how many there are."""
    count = 0
    for span in range(len(owner)):
        if first < start[span] <= last or first < end[span] <= last:
            out[count], count = owner[span], count + 1
    return count


@kernel
def paint(
    spans: Ints,
    places: Ints,
    origin: Ints,
    layer: _Layers,
    start: Ints,
    stated_at: Ints,
    first_day: Int32s,
    end_day: Int32s,
    showing: OutIntTable,
    heads: OutInts,
) -> int:
    """Gives each row and layer a line of `showing`, which has the span that started last on each
    day from `origin`. `heads` gets the place in `spans` of its first. Returns the lines' number."""
    lines = first_line = 0
    for n in range(len(spans)):
        span, zero = spans[n], origin[places[n]]
        if n and places[n] != places[n - 1]:
            first_line = lines
        first, end = max(first_day[span] - zero, 0), min(end_day[span] - zero, showing.shape[1])
        if first >= end:
            continue
        line = first_line
        while line < lines and layer[spans[heads[line]]] != layer[span]:
            line += 1
        if line == lines:
            heads[line], lines = n, lines + 1
            for day in range(showing.shape[1]):
                showing[line, day] = -1
        for day in range(first, end):
            other = showing[line, day]
            if other < 0 or (start[span], stated_at[span]) >= (start[other], stated_at[other]):
                showing[line, day] = span
    return lines
