"""Drives one shard over recorded events, as the service's ingest and updater would."""

from collections.abc import Iterable, Iterator
from typing import Literal

import polars as pl

from shelfcast.models.core.clock import FOREVER, NEVER
from shelfcast.models.core.log.events import Events
from shelfcast.models.core.log.pacer import Pacer
from shelfcast.models.core.shard.shard import Shard


class Playback:
    def __init__(self, shard: Shard, mode: Literal["replay", "history"] = "history") -> None:
        self.shard, self.pacer = shard, Pacer(mode)

    def feed(self, events: Events, wall: int = FOREVER) -> pl.DataFrame:
        """Apply a batch. Returns dead letters for events that are later than `wall`."""
        records, letters = self.pacer.pace(events, wall)
        for record in records:
            self.shard.apply(record)
        return letters

    def advance(self, at: int) -> None:
        self.shard.apply(self.pacer.advance(at))

    def play(self, batches: Iterable[Events], stops: Iterable[int]) -> Iterator[int]:
        """Yield each rising stop once the shard is there, having seen only events before it.

        `batches` are in order of time. Events after the last stop are not applied.
        """
        source, waiting = iter(batches), Events()
        for stop in stops:
            while True:
                due, waiting = self._split(waiting, stop)
                self.feed(due)
                batch = None if waiting else next(source, None)
                if batch is None:
                    break
                waiting = batch
            if self.pacer.clock != NEVER:
                self.advance(stop)
            yield stop

    def _split(self, events: Events, stop: int) -> tuple[Events, Events]:
        self.pacer.learn_zones(events)
        # Stores in several zones interleave differently by instant than by wall clock.
        early = {kind: self.pacer.utc_times(f) < stop for kind, f in events.tables.items()}
        due = Events.of({kind: f.filter(early[kind]) for kind, f in events.tables.items()})
        return due, Events.of({kind: f.filter(~early[kind]) for kind, f in events.tables.items()})
