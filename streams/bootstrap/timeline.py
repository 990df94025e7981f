"""The ticks that every shard of a bootstrap gets, and those after which evidence is pooled."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY, DEFAULT_ZONE, HOUR, NEVER, utc_offsets
from shelfcast.models.core.log.events import Events
from shelfcast.models.core.log.pacer import Pacer
from shelfcast.models.core.log.record import Record, Tick
from shelfcast.models.core.shard.playback import MODEL_DAYS
from shelfcast.schemas.errors import ShelfcastError


@dataclass
class Sightings:
    """When one shard's events occur. Its history gives them in UTC and in order of time."""

    pacer: Pacer = field(default_factory=lambda: Pacer("history"))
    firsts_of_hours: list[int] = field(default_factory=list)

    def note(self, events: Events) -> None:
        times = np.sort(_column(events, "occurred_at"))
        self.firsts_of_hours += _firsts_of_hours(times).tolist()
        self.pacer.clock = int(times[-1])
        if (sales := events.tables.get("sale")) is not None:
            self.pacer.last_sales = [*self.pacer.last_sales, *sales["occurred_at"].tail(2)][-2:]


@dataclass(frozen=True)
class Timeline:
    """As ingest would, it ticks at the chain's first event of each hour. A last tick ends it.

    `turns` marks the ticks that pass some store's midnight. From `first_scored` on, the model runs.
    """

    ticks: Array
    turns: Array
    first_scored: int
    exchanges: list[int]
    # As it stands after the last tick.
    pacer: Pacer

    @staticmethod
    def of(sightings: Sequence[Sightings], end: int) -> "Timeline":
        pacers = [each.pacer for each in sightings]
        last_sales = sorted(at for pacer in pacers for at in pacer.last_sales)[-2:]
        if not last_sales:
            raise ShelfcastError("The history has no sales between --from and --until.")
        end = max(end, *(pacer.clock for pacer in pacers))
        zones = {store: zone for pacer in pacers for store, zone in pacer.zones.items()}
        firsts = np.sort([at for each in sightings for at in each.firsts_of_hours])
        ticks = np.append(_firsts_of_hours(firsts), end)

        turns = np.zeros(len(ticks), bool)
        for zone in {DEFAULT_ZONE, *zones.values()}:
            local = ticks + utc_offsets([zone], np.zeros(len(ticks), np.intp), ticks)
            turns[1:] |= np.diff(local // DAY) != 0
        first_scored = int(np.searchsorted(ticks, end - MODEL_DAYS * DAY))
        # Totals are absolute, and only a midnight learns from them. So it is enough to exchange
        # those that it would see, and those that it leaves of the day that it closes.
        needed = turns | np.append(turns[1:], True)
        needed[:first_scored], needed[first_scored] = False, True
        pacer = Pacer("history", zones=zones, sales_clock=end, clock=end, last_sales=last_sales)
        return Timeline(ticks, turns, first_scored, np.flatnonzero(needed).tolist(), pacer)

    def records(self, batches: Iterable[Events]) -> Iterator[tuple[int | None, Record]]:
        """One shard's log, and for each record that has a tick, the tick's number."""
        done = 0
        for events in batches:
            # Both rise together, so each can be sorted by itself.
            times, seq = (np.sort(_column(events, name)) for name in ("occurred_at", "seq"))
            due = int(np.searchsorted(self.ticks[:-1], times.max(initial=NEVER), "right"))
            head, *pieces = events.split_at(seq[np.searchsorted(times, self.ticks[done:due])])
            if head:
                yield None, Record(head)
            for number, piece in enumerate(pieces, done):
                yield number, Record(piece, Tick(int(self.ticks[number])))
            done = max(done, due)
        for number in range(done, len(self.ticks)):
            yield number, Record(tick=Tick(int(self.ticks[number])))


def _column(events: Events, name: str) -> Array:
    columns = [frame[name].to_numpy() for frame in events.tables.values()]
    return np.concatenate([np.empty(0, np.int64), *columns])


def _firsts_of_hours(times: Array) -> Array:
    firsts: Array = times[np.diff(times // HOUR, prepend=NEVER) != 0]
    return firsts
