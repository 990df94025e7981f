"""Runs every shard and the pool in one process, over history."""

from collections.abc import Callable

import polars as pl

from shelfcast.models.core.clock import DAY, EVIDENCE_DAYS, FOREVER
from shelfcast.models.core.demand.pool import Pool
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.log.events import Events
from shelfcast.models.core.log.pacer import Pacer
from shelfcast.models.core.log.record import Record
from shelfcast.models.core.log.routing import route
from shelfcast.models.core.shard.shard import Shard

# Earlier days only fill the ledger. These also teach the online corrections.
MODEL_DAYS = 2 * EVIDENCE_DAYS


class Builder:
    """No order becomes final. `on_output` gets each table's rows, versioned from `first_offset`."""

    def __init__(
        self,
        shards: int,
        forecaster: Forecaster,
        until: int,
        first_offset: int,
        on_output: Callable[[str, pl.DataFrame], None],
    ) -> None:
        self.pacer = Pacer("history")
        self.shards = [Shard() for _ in range(shards)]
        # The latest of each shard and day: what the service's pool starts from.
        self.evidence: dict[tuple[int, int], pl.DataFrame] = {}
        self._forecaster, self._on_output = forecaster, on_output
        self._model_from = until - MODEL_DAYS * DAY
        self._pool = Pool(shards)
        for shard in self.shards:
            shard.apply(Record(), first_offset)

    def feed(self, events: Events) -> None:
        records, _ = self.pacer.pace(events, FOREVER)
        for record in records:
            self.apply(record)
        self.drain()

    def apply(self, record: Record) -> None:
        recent = record.tick is not None and record.tick.at >= self._model_from
        for shard, part in zip(self.shards, route(record, len(self.shards)), strict=True):
            if recent:
                shard.scoring.forecaster = self._forecaster
            shard.apply(part)
        if recent and len(self.shards) > 1:
            self._share_evidence()

    def _share_evidence(self) -> None:
        for number, shard in enumerate(self.shards):
            evidence = shard.take_evidence()
            self._pool.receive(number, evidence)
            for (day,), frame in evidence.group_by("day"):
                self.evidence[number, day] = frame
        for number, totals in self._pool.take_totals().items():
            self.shards[number].apply(Record(chain=totals))

    def drain(self) -> None:
        for shard in self.shards:
            for table, frame in shard.drain().items():
                # Alerts are for someone to act on, and these would be about the past.
                if table != "alerts":
                    self._on_output(table, frame)
