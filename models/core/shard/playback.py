"""Drives shards over events in one process, as the service's ingest, updater and pool would."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

import polars as pl

from shelfcast.models.core.clock import DAY, EVIDENCE_DAYS, FOREVER, NEVER, STEP
from shelfcast.models.core.demand.pool import Pool
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.log.events import Events
from shelfcast.models.core.log.pacer import Pacer
from shelfcast.models.core.log.record import Record
from shelfcast.models.core.log.routing import route
from shelfcast.models.core.shard.shard import Shard

# In a warm-up, earlier days only fill the ledger. These also teach the online corrections.
MODEL_DAYS = 2 * EVIDENCE_DAYS


class Playback:
    """Orders become final in the mode `replay`, and never in `history`."""

    def __init__(
        self, shards: Shard | Sequence[Shard], mode: Literal["replay", "history"] = "history"
    ) -> None:
        self.shards = list(shards) if isinstance(shards, Sequence) else [shards]
        self.pacer = Pacer(mode)
        # The latest of each shard and day: what the service's pool starts from.
        self.evidence: dict[tuple[int, int], pl.DataFrame] = {}
        self._pool = Pool(len(self.shards))
        self._forecaster: Forecaster | None = None
        self._model_from = NEVER

    def warm_up(self, forecaster: Forecaster, until: int) -> None:
        """Give the shards a model, and run the pool, only from `MODEL_DAYS` before `until`."""
        self._forecaster, self._model_from = forecaster, until - MODEL_DAYS * DAY

    def feed(
        self,
        events: Events,
        wall: int = FOREVER,
        on_applied: Callable[[Record], None] = lambda record: None,
    ) -> pl.DataFrame:
        """Apply a batch. Returns dead letters for events that are later than `wall`."""
        records, letters = self.pacer.pace(events, wall)
        for place, record in enumerate(records, 1):
            self.apply(record, coming=records[place : place + DAY // STEP])
            on_applied(record)
        return letters

    def advance(self, at: int) -> None:
        self.apply(self.pacer.advance(at))

    def apply(
        self, record: Record, offset: int | None = None, coming: Sequence[Record] = ()
    ) -> None:
        """Give each shard its part. The pacer does not see it, so its events move no clock."""
        scored = record.tick is not None and record.tick.at >= self._model_from
        for shard, part in zip(self.shards, route(record, len(self.shards)), strict=True):
            if scored and self._forecaster:
                shard.scoring.forecaster = self._forecaster
            shard.apply(part, offset, coming=coming if part is record else ())
        if scored and len(self.shards) > 1:
            self._share_evidence()

    def drain(self) -> dict[str, pl.DataFrame]:
        """The outputs of all shards since the last call, by table."""
        tables: dict[str, list[pl.DataFrame]] = {}
        for shard in self.shards:
            for table, frame in shard.drain().items():
                tables.setdefault(table, []).append(frame)
        return {table: pl.concat(frames) for table, frames in tables.items()}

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

    def _share_evidence(self) -> None:
        for number, shard in enumerate(self.shards):
            evidence = shard.take_evidence()
            self._pool.receive(number, evidence)
            for (day,), frame in evidence.group_by("day"):
                self.evidence[number, day] = frame
        for number, totals in self._pool.take_totals().items():
            self.shards[number].apply(Record(chain=totals))

    def _split(self, events: Events, stop: int) -> tuple[Events, Events]:
        self.pacer.learn_zones(events)
        # Stores in several zones interleave differently by instant than by wall clock.
        early = {kind: self.pacer.utc_times(f) < stop for kind, f in events.tables.items()}
        due = Events.of({kind: f.filter(early[kind]) for kind, f in events.tables.items()})
        return due, Events.of({kind: f.filter(~early[kind]) for kind, f in events.tables.items()})
