"""The pool: sums the shards' evidence per item, and writes each shard the others' totals."""

import time
from collections.abc import Mapping

from shelfcast.models.core.demand.pool import Pool
from shelfcast.models.core.log.record import Record
from shelfcast.streams.kafka import store_log
from shelfcast.streams.kafka.clients import Writer
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.kafka.outputs import from_batch
from shelfcast.streams.roles import metrics
from shelfcast.streams.roles.agent import Delivery, run_agent
from shelfcast.streams.roles.health import Health
from shelfcast.streams.roles.topic_watcher import TopicWatcher

# Shards close an hour at nearly the same moment; a short wait makes that one update.
_GATHER_SECONDS = 0.8


class PoolWorker:
    """Has no checkpoint: it reads the evidence topic from its start, silent until the end."""

    rest_seconds = _GATHER_SECONDS / 4

    def __init__(self, cluster: Cluster, health: Health) -> None:
        self._cluster, self._health, self._settings = cluster, health, cluster.settings
        self._writer = Writer(self._settings)
        self._topic = self._settings.topics.evidence
        self._watcher = TopicWatcher(cluster, self._topic)
        self._pool = Pool(self._settings.shards)
        self._next: dict[int, int] = {}
        self._replay_until = 0
        self._changed_at: float | None = None

    def keep_only(self, partitions: set[int]) -> None:
        self._next, self._changed_at = {}, None
        self._pool = Pool(self._settings.shards)

    def take(self, partition: int) -> None:
        key = (self._topic, partition)
        self._next[partition] = self._cluster.starts([key])[key]
        self._replay_until = self._cluster.ends([key])[key]

    def next_offsets(self) -> dict[int, int]:
        return dict(self._next)

    def handle(self, delivery: Delivery) -> None:
        self._pool.receive(int(delivery.key or b""), from_batch(delivery.value)[1])
        self._next[delivery.partition] = delivery.offset + 1
        self._changed_at = self._changed_at or time.monotonic()
        self._health.beat()

    def work(self, ends: Mapping[int, int]) -> bool:
        lag = self._watcher.lag(self._next, ends)
        metrics.LAG.labels("pool").set(lag)
        self._health.ready = self._watcher.connected
        if self._health.ready and not lag:
            self._health.beat()
        replayed = all(offset >= self._replay_until for offset in self._next.values())
        if replayed and self._changed_at and time.monotonic() - self._changed_at > _GATHER_SECONDS:
            self._changed_at = None
            for shard, totals in self._pool.take_totals().items():
                store_log.append_to(self._writer, self._settings, shard, Record(chain=totals))
            self._writer.confirm()
        return False

    def save(self) -> None:
        """The evidence topic is all that a successor needs."""


def run(cluster: Cluster, health: Health) -> None:
    settings = cluster.settings
    run_agent("pool", settings.topics.evidence, PoolWorker(cluster, health), settings, health)
