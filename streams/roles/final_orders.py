"""Publishes a shard's final orders: never late unless held, and each with one content.

Lateness depends on the clock, so a replay could judge otherwise than the first time. What the
topic already holds therefore stands. Two workers that both believe they own the shard agree too:

1. An order goes out unheld only while it has `_LEAD_SECONDS` left, and the writer gives up sooner.
2. An order is held as late only after a look at the topic that began after its cutoff.
3. In between, the worker waits.
"""

import json
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import NEVER
from shelfcast.models.core.log.pacer import CLOCK_SKEW
from shelfcast.models.core.log.record import Tick
from shelfcast.models.core.log.routing import shard_of
from shelfcast.models.core.shard.finals import as_issued_at
from shelfcast.models.core.shard.outbox import STEPS_PER_OFFSET
from shelfcast.streams.kafka.clients import Writer
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.kafka.outputs import from_json, order_keys, order_messages
from shelfcast.streams.kafka.reading import PartitionReader
from shelfcast.streams.roles import metrics
from shelfcast.streams.roles.sender import Sender, handed_over
from shelfcast.streams.settings import Settings

_LEAD_SECONDS = 30
_DELIVERY_SECONDS = 25
_BATCH_MESSAGES = 10_000
_TABLE = "recommendations"


def _wall() -> int:
    return time.time_ns() // 1_000_000


class FinalsWriter:
    """A worker's. `copier` is the drafts' writer, and `sender` keeps its writes in order."""

    def __init__(self, settings: Settings, copier: Writer, sender: Sender) -> None:
        self._writer = Writer(settings, **{"message.timeout.ms": _DELIVERY_SECONDS * 1000})
        self._copier, self._topics, self._sender = copier, settings.topics, sender
        self.finish = sender.finish

    def send(self, orders: pl.DataFrame) -> None:
        self._sender.send(partial(self._write, handed_over(orders)))

    def copy(self, messages: list[bytes], keys: list[bytes]) -> None:
        topic = self._topics.recommendations
        self._sender.send(partial(self._copier.write_all, topic, messages, keys))

    def _write(self, orders: pl.DataFrame) -> None:
        """The topic that a successor trusts comes first, so the other never holds what it lacks."""
        written = []
        for part in order_messages(orders):
            self._writer.write_all(self._topics.final_orders, *part)
            written.append(part)
        self._writer.confirm()
        for part in written:
            self._copier.write_all(self._topics.recommendations, *part)


class FinalOrders:
    """Call `begin` and `end` around a record that may freeze orders, and `publish` in between."""

    def __init__(self, cluster: Cluster, writer: FinalsWriter, shard: int) -> None:
        self._cluster, self._writer, self._shard = cluster, writer, shard
        self._topics = cluster.settings.topics
        self._looked_at = self._written_at = NEVER
        # The messages found on the topic, and their ids by the offset of the record behind them.
        self._standing: dict[str, bytes] = {}
        self._by_offset: dict[int, list[str]] = {}
        self._offset = 0
        self._settled: list[pl.Series] = []

    def begin(self, offset: int, written_at: float, replaying: bool) -> None:
        self._offset, self._written_at, self._settled = offset, int(written_at * 1000), []
        if replaying and self._looked_at == NEVER:
            self._look()

    def publish(self, finals: pl.DataFrame, expiry: Array, tick: Tick) -> pl.DataFrame:
        """Returns the orders as the topic will hold them, unless this worker fails."""
        # Before the time is judged, so that these then wait behind nothing.
        self._writer.finish()
        wall = None if tick.simulated else self._judging_time(finals, tick)
        ids = finals["order_id"]
        self._settled.append(ids)
        repeats = np.zeros(len(ids), bool)
        if self._standing:
            repeats[:] = [order_id in self._standing for order_id in ids.to_list()]
        new = finals.filter(~repeats) if repeats.any() else finals
        if wall is not None:
            new = as_issued_at(wall, new, expiry[~repeats])
        self._writer.send(new)
        metrics.PUBLISHED.labels(_TABLE).inc(new.height)
        return (
            pl.concat([new, self._repeat(ids.filter(repeats).to_list())]) if repeats.any() else new
        )

    def end(self) -> pl.DataFrame | None:
        """Returns orders that this record gave under another release, and did not give now."""
        others = []
        if found := self._by_offset.pop(self._offset, []):
            settled = {order_id for ids in self._settled for order_id in ids}
            others = [order_id for order_id in found if order_id not in settled]
        orders = self._repeat(others) if others else None
        for order_id in found:
            del self._standing[order_id]
        return orders

    def _repeat(self, ids: list[str]) -> pl.DataFrame:
        """Their writer may have died before they reached the recommendations."""
        messages = [self._standing[order_id] for order_id in ids]
        orders = from_json(_TABLE, messages)
        self._writer.copy(messages, order_keys(orders))
        return orders

    def _judging_time(self, finals: pl.DataFrame, tick: Tick) -> int:
        """Now, once the topic has been read as far as is needed and no cutoff is imminent."""
        cutoffs = np.unique(finals["order_by"].dt.epoch("ms").to_numpy())
        # Ingest's clock counts too. What was late by it is late on every replay.
        cutoffs = cutoffs[cutoffs >= (tick.wall or 0)]
        while True:
            wall = _wall()
            closed = int(cutoffs[cutoffs < wall + _LEAD_SECONDS * 1000].max(initial=NEVER))
            if closed >= wall:
                time.sleep((closed + 1 - wall) / 1000)
            elif closed > self._looked_at:
                self._look()
            else:
                return max(wall, tick.wall or 0)

    def _look(self) -> None:
        """An order is written after the record that gave it, so older messages are not read."""
        self._looked_at = _wall()
        self._standing, by_offset = {}, defaultdict(list)
        for message in self._own_messages(self._written_at - CLOCK_SKEW):
            try:
                order = json.loads(message)
                order_id, offset = order["order_id"], order["version"] // STEPS_PER_OFFSET
            except (ValueError, KeyError, TypeError):
                continue  # Not written by Shelfcast.
            if offset >= self._offset and order_id not in self._standing:
                self._standing[order_id] = message
                by_offset[offset].append(order_id)
        self._by_offset = by_offset

    def _own_messages(self, since: int) -> Iterator[bytes]:
        cluster = self._cluster
        partitions = cluster.partitions([self._topics.final_orders])
        for partition, start in cluster.first_since(partitions, since).items():
            with PartitionReader(cluster, *partition) as reader:
                values = (message.value() or b"" for message in reader.read(start, reader.end))
                while batch := list(islice(values, _BATCH_MESSAGES)):
                    yield from (batch[place] for place in self._own(batch))

    def _own(self, messages: list[bytes]) -> list[int]:
        """The places of this shard's orders, among those of other shards and of strangers."""
        texts = pl.Series([message.decode(errors="replace") for message in messages])
        stores = texts.str.json_path_match("$.store_id")
        homes = shard_of(stores, self._cluster.settings.shards)
        own = stores.is_not_null().to_numpy() & (homes == self._shard)
        return [int(place) for place in np.flatnonzero(own)]
