"""Turns a stream of events into log records, with ticks that follow the data's own time."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import (
    DAY,
    DEFAULT_ZONE,
    FOREVER,
    HOUR,
    LATE_SALE_DAYS,
    MINUTE,
    NEVER,
    STEP,
    utc_offsets,
)
from shelfcast.models.core.log.events import ADDITIVE_TYPES, Events
from shelfcast.models.core.log.letters import no_letters, refuse
from shelfcast.models.core.log.record import Record, Tick

CLOCK_SKEW = 10 * MINUTE
# The furthest that one unconfirmed sale moves the clock: past a night, short of two.
LONE_SALE_REACH = 40 * HOUR
# How far past the last sale other events move the clock. It is well inside the lateness horizon.
OTHER_EVENT_REACH = 7 * DAY
# Data this fresh, with no backlog behind it, is a live feed.
LIVE_WITHIN = 36 * HOUR
WIDEST_ZONE = 14 * HOUR
_HORIZON = LATE_SALE_DAYS * DAY
# The sales that vote on a jump lie these many sixteenths into the ones that follow it.
_VOTING_SALES = 2_048
_VOTERS = np.array([2, 4, 6, 9, 12])
# A shorter jump is put to several votes, since it is not known how long a wrong till goes on.
_SHORT_JUMP = HOUR
_SHORT_VOTES = (8, 32, 128, 512, _VOTING_SALES)


@dataclass
class Pacer:
    """Its fields are its whole state, and are plain JSON.

    `mode` is `service` on Kafka, `replay` for an events file (orders become final as they would
    have), or `history` (none do).
    """

    mode: Literal["service", "replay", "history"] = "service"
    shadow: bool = False
    zones: dict[str, str] = field(default_factory=dict)
    sales_clock: int = NEVER
    clock: int = NEVER
    last_sales: list[int] = field(default_factory=list)
    live: bool = False

    def learn_zones(self, events: Events) -> None:
        if (stores := events.tables.get("store")) is not None:
            latest = stores.sort("occurred_at", maintain_order=True)
            self.zones.update(latest.select("store_id", "time_zone").iter_rows())

    def utc_times(self, frame: pl.DataFrame) -> Array:
        """When each event occurred, by the zones known so far."""
        times: Array = frame["occurred_at"].to_numpy()
        if not frame["occurred_at_local"].any():
            return times
        # Only the stores in hand, so that a great many others cost nothing.
        known = {s: self.zones[s] for s in frame["store_id"].unique().to_list() if s in self.zones}
        names = sorted({DEFAULT_ZONE, *known.values()})
        numbers = {store: names.index(zone) for store, zone in known.items()}
        zones = frame["store_id"].replace_strict(
            numbers, default=names.index(DEFAULT_ZONE), return_dtype=pl.Int64
        )
        offsets = utc_offsets(names, zones.to_numpy(), times, on_wall_clock=True)
        if self.zones and (for_all := frame["store_id"].is_null().to_numpy()).any():
            # A wall-clock time for every store has come once it has come for the first of them.
            names, own = sorted(set(self.zones.values())), times[for_all]
            each = np.repeat(np.arange(len(names)), len(own))
            found = utc_offsets(names, each, np.tile(own, len(names)), on_wall_clock=True)
            offsets[for_all] = found.reshape(len(names), -1).max(axis=0)
        return np.where(frame["occurred_at_local"].to_numpy(), times - offsets, times)

    def pace(self, events: Events, wall: int) -> tuple[list[Record], pl.DataFrame]:
        """Records for a batch in order of arrival, and dead letters for events in the future."""
        self.learn_zones(events)
        tables, times, letters = {}, {}, []
        for kind, frame in events.tables.items():
            at = self.utc_times(frame)
            future = self._in_the_future(kind, frame, at - wall)
            if future.any():
                reason = "occurred_at: Input is in the future; check the sender's clock and zone"
                letters.append(refuse(kind, frame.filter(future), reason))
                frame, at = frame.filter(~future), at[~future]
            if frame.height:
                tables[kind], times[kind] = frame, np.minimum(at, wall)
        records = self._cut(Events(tables), times, wall) if tables else []
        return records, pl.concat(letters) if letters else no_letters()

    def idle(self, wall: int) -> Record | None:
        """A tick by the wall clock, on a live feed only. Call it only when there is no backlog."""
        self.live = self.live or wall - self.sales_clock < LIVE_WITHIN
        return self.advance(wall, wall) if self.live else None

    def advance(self, at: int, wall: int | None = None) -> Record:
        """A tick to `at`, from a caller who knows that no earlier event is still to come."""
        self.clock = at
        if self.sales_clock != NEVER:
            self.sales_clock = max(self.sales_clock, at)
        return Record(tick=self._tick(at, wall))

    def _tick(self, at: int, wall: int | None) -> Tick:
        if self.mode == "replay":
            return Tick(at, at, simulated=True, shadow=self.shadow)
        return Tick(at, wall if self.live and self.mode == "service" else None, shadow=self.shadow)

    def _in_the_future(self, kind: str, frame: pl.DataFrame, lead: Array) -> Array:
        allowed = CLOCK_SKEW if kind in ADDITIVE_TYPES else DAY
        future: Array = lead > allowed
        if future.any():
            known = frame["store_id"].is_in(list(self.zones)).fill_null(False)
            zone_unknown = (frame["occurred_at_local"] & ~known).to_numpy()
            future = lead > allowed + zone_unknown * WIDEST_ZONE
        return future

    def _cut(self, events: Events, times: dict[str, Array], wall: int) -> list[Record]:
        seq = np.concatenate([frame["seq"].to_numpy() for frame in events.tables.values()])
        order = np.argsort(seq, kind="stable")
        is_sale = np.concatenate([np.full(len(at), kind == "sale") for kind, at in times.items()])
        before = self.clock
        clock = self._follow(np.concatenate(list(times.values()))[order], is_sale[order])

        # Only final orders need the finer grid.
        step = STEP if self.mode == "replay" or self.live else HOUR
        cuts = np.flatnonzero(np.diff(clock // step, prepend=before // step))
        head, *pieces = events.split_at(seq[order][cuts])
        records = [Record(head)] if head else []
        for piece, at in zip(pieces, clock[cuts].tolist(), strict=True):
            records.append(Record(piece, self._tick(at, wall)))
        if self.clock != (clock[cuts[-1]] if len(cuts) else before):
            records.append(Record(tick=self._tick(self.clock, wall)))
        self.live = self.live or wall - self.sales_clock < STEP
        return records

    def _follow(self, times: Array, is_sale: Array) -> Array:
        """The clock as each event arrives."""
        clock_before, sales_before = self.clock, self.sales_clock
        by_sales = np.concatenate([[sales_before], self._follow_sales(times[is_sale])])
        by_sales = by_sales[np.cumsum(is_sale)]
        agreed = _agreed(times)
        in_reach = agreed <= by_sales + OTHER_EVENT_REACH
        # Nothing follows the last two to confirm them.
        reached = max(clock_before, by_sales[-1], agreed[:-2][in_reach[:-2]].max(initial=NEVER))
        in_reach[-2:] &= agreed[-2:] <= reached + LONE_SALE_REACH
        in_reach |= by_sales == NEVER
        wanted = np.maximum(by_sales, np.where(~is_sale & in_reach, agreed, NEVER))

        # The first sale sets the clock afresh, and so does a return to much older sales.
        previous = np.concatenate([[sales_before], by_sales[:-1]])
        restarts = np.flatnonzero((by_sales < previous) | (previous == NEVER) & (by_sales > NEVER))
        if not (len(restarts) and restarts[0] == 0):
            wanted[0] = max(wanted[0], clock_before)
        clock = np.concatenate([np.maximum.accumulate(run) for run in np.split(wanted, restarts)])
        self.clock = int(clock[-1])
        return clock

    def _follow_sales(self, times: Array) -> Array:
        """The sales clock at each sale. Three in a row must agree before it jumps either way."""
        clock = np.empty(len(times), np.int64)
        confirmed = _agreed(times)[: max(len(times) - 2, 0)]
        newest = -_agreed(-times)[: len(confirmed)]
        confirmed = np.where(
            _is_outvoted(times, self.sales_clock)[: len(confirmed)], NEVER, confirmed
        )
        start = 0
        while start < len(confirmed):
            running = np.maximum(np.maximum.accumulate(confirmed[start:]), self.sales_clock)
            # A feed that goes store by store starts again from its first day.
            older = (newest[start:] < running - _HORIZON) & (confirmed[start:] > NEVER)
            drops = np.flatnonzero(older)
            end = start + (drops[0] if len(drops) else len(running))
            clock[start:end] = running[: end - start]
            self.sales_clock = int(confirmed[end] if len(drops) else running[-1])
            start = end

        known = [*self.last_sales, *times[-4:].tolist()]
        for index in range(len(confirmed), len(times)):
            place = len(known) - len(times) + index
            at = min(known[place:])
            if self.sales_clock != NEVER and at - self.sales_clock > LONE_SALE_REACH:
                before = known[max(place - 2, 0) : place]
                # In a feed this sparse, the step is a usual one.
                usual = len(before) == 2 and at - self.sales_clock <= 2 * (before[1] - before[0])
                if not (usual and before[1] <= self.sales_clock):
                    at = min([at, *before])
            clock[index] = self.sales_clock = max(self.sales_clock, at)
        self.last_sales = known[-2:]
        return clock


def _is_outvoted(times: Array, clock: int) -> Array:
    """Sales ahead of most that follow them, as from a till with the wrong date or zone."""
    outvoted = np.zeros(len(times), bool)
    places = np.flatnonzero(times - np.minimum.accumulate(times[::-1])[::-1] > _SHORT_JUMP)
    own, following = times[places, None], len(times) - 1 - places[:, None]
    for sales in _SHORT_VOTES if len(places) else ():
        voters = times[places[:, None] + np.minimum(following, sales) * _VOTERS // 16]
        # Late sales are behind too, but only a feed that was interrupted goes on where it was.
        before = np.where(places >= sales, times[np.maximum(places - sales, 0)], clock)[:, None]
        against = (voters < own - _SHORT_JUMP) & (voters >= before - _SHORT_JUMP)
        if sales == _VOTING_SALES:
            against |= voters < own - LONE_SALE_REACH
        outvoted[places] |= against.mean(axis=1) > 0.5
    return outvoted


def _agreed(times: Array) -> Array:
    """Each time, or an earlier one among the next two."""
    padded = np.concatenate([times, [FOREVER, FOREVER]]).astype(np.int64)
    agreed: Array = np.minimum(times, np.minimum(padded[1:-1], padded[2:]))
    return agreed
