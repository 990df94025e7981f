"""The sink: copies the output topics to ClickHouse in large inserts.

While ClickHouse is down it holds one batch and reads no further; the rest waits in Kafka.
"""

import gc
import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

import polars as pl
import pyarrow as pa
from confluent_kafka import Consumer, KafkaException, Message, TopicPartition

from shelfcast.streams.kafka.clients import new_consumer, next_offsets, without_errors
from shelfcast.streams.kafka.cluster import Cluster, Partition
from shelfcast.streams.kafka.letters import whole_letters
from shelfcast.streams.kafka.outputs import json_rows, open_batch, to_json
from shelfcast.streams.kafka.resuming import resume_points
from shelfcast.streams.roles import metrics
from shelfcast.streams.roles.health import Health
from shelfcast.streams.settings import Topics
from shelfcast.streams.warehouse.client import Warehouse
from shelfcast.streams.warehouse.errors import WarehouseFailed, WarehouseUnavailable
from shelfcast.streams.warehouse.settings import WarehouseSettings

logger = logging.getLogger(__name__)

_BATCH_BYTES = 256 * 2**20
_BATCH_SECONDS = 1
# With more unread messages than this, a batch gathers for that long.
_BACKLOG_MESSAGES, _BACKLOG_SECONDS = 100_000, 5
# Enough messages to outweigh a scan's fixed cost, and few enough to stay in the processor's cache.
_PARSED_BYTES = 8 * 2**20
_LONGEST_RETRY_SECONDS = 5
_UNREADABLE = (
    pl.exceptions.PolarsError,
    pa.ArrowException,
    ValueError,
    KeyError,
    TypeError,
    OSError,
)

# A table's name, and rows for it.
Rows = tuple[str, pa.Table]


def to_tables(topics: Topics, values: dict[str, list[bytes]]) -> Iterator[Rows]:
    """The rows in messages by topic. What Shelfcast cannot have written is left out."""
    for topic, messages in values.items():
        for run in [[each] for each in messages] if topic == topics.tables else [messages]:
            yield from _read(topics, topic, run)


def _read(topics: Topics, topic: str, messages: Sequence[bytes]) -> list[Rows]:
    try:
        if topic == topics.tables:
            return [open_batch(messages[0])]
        table = next(table for table, name in topics.json_outputs.items() if name == topic)
        return [(table, json_rows(table, messages))]
    except _UNREADABLE:
        if len(messages) == 1:
            logger.warning("Skipped a message that Shelfcast did not write on %s", topic)
            return []
    middle = len(messages) // 2
    return _read(topics, topic, messages[:middle]) + _read(topics, topic, messages[middle:])


class Sink:
    def __init__(self, cluster: Cluster, health: Health) -> None:
        self._cluster, self._health = cluster, health
        self._topics = cluster.settings.topics
        self._warehouse: Warehouse | None = None
        self._joined = self._migrated = False
        self._lag = 0
        self._read_to: dict[Partition, int] = {}
        self._gaps: list[bytes] = []
        self._consumer = new_consumer(cluster.settings, "sink")
        names = [*self._topics.json_outputs.values(), self._topics.tables]
        self._partitions = cluster.partitions(names)
        self._consumer.subscribe(names, self._on_assign, lambda *_: self._read_to.clear())

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._joined = True
        if own := [(each.topic, each.partition) for each in partitions]:
            advice = "ClickHouse lacks those rows."
            gaps = resume_points(self._cluster, consumer, own, "sink_gap", advice)[1]
            self._gaps += to_json("alerts", gaps)

    def run(self) -> None:
        self._store([])
        self._report_lag()
        while not self._health.stopping.is_set():
            tables = self._gather()
            read_to = dict(self._read_to)
            if tables is not None and self._store(tables):
                self._commit(read_to)
            # One process at a time can open an embedded database, and queries need their turn.
            if self._warehouse and self._warehouse.is_wanted:
                self._disconnect()
            self._health.ready = self._report_lag() and self._joined
            if self._health.ready:
                self._health.beat()
        self._consumer.close()
        self._disconnect()

    def _disconnect(self) -> None:
        if self._warehouse:
            self._warehouse.close()
        self._warehouse = None

    def _gather(self) -> list[Rows] | None:
        """A second's rows, or None if no message came. In a backlog it takes more, so that
        ClickHouse has fewer parts to merge."""
        # During an upgrade, a table's messages can differ in their columns.
        parts: dict[tuple[str, pa.Schema], list[pa.Table]] = defaultdict(list)
        seconds = _BACKLOG_SECONDS if self._lag > _BACKLOG_MESSAGES else _BATCH_SECONDS
        size, deadline = 0, time.monotonic() + seconds
        if not (values := self._take(deadline)):
            return None
        while values:
            for table, rows in to_tables(self._topics, values):
                if rows.num_rows:
                    parts[table, rows.schema].append(rows)
                    size += rows.get_total_buffer_size()
            values = self._take(deadline) if size < _BATCH_BYTES else {}
        return [(table, pa.concat_tables(alike)) for (table, _), alike in parts.items()]

    def _take(self, deadline: float) -> dict[str, list[bytes]]:
        """Messages by topic: as many as are parsed at once, or what comes within a second."""
        values: dict[str, list[bytes]] = defaultdict(list)
        size, deadline = 0, min(deadline, time.monotonic() + _BATCH_SECONDS)
        while size < _PARSED_BYTES and time.monotonic() < deadline:
            # Few at a time, because a message of the tables topic can hold a megabyte.
            messages = without_errors(self._consumer.consume(100, 0.1))
            self._read_to |= next_offsets(messages)
            for topic, run in groupby(messages, Message.topic):
                if topic == self._topics.dead_letters:
                    fresh = whole_letters(self._cluster, list(run))
                else:
                    fresh = [value or b"" for value in map(Message.value, run)]
                values[topic or ""] += fresh
                size += sum(map(len, fresh))
        if self._gaps:
            values[self._topics.json_outputs["alerts"]] += self._gaps
            self._gaps = []
        return values

    def _store(self, tables: list[Rows]) -> bool:
        """Blocks until ClickHouse holds the rows. False if the role is stopped first."""
        pause = 0.25
        # Past Kafka's poll interval the group drops this worker, and the batch is read again.
        while True:
            try:
                self._insert(tables)
                return True
            except (WarehouseUnavailable, WarehouseFailed) as error:
                metrics.INSERT_FAILURES.labels(tables[0][0] if tables else "").inc()
                logger.warning("Will try again: %s", error)
            self._health.ready = False
            self._health.beat()
            self._report_lag()
            if self._health.stopping.wait(pause):
                return False
            pause = min(2 * pause, _LONGEST_RETRY_SECONDS)

    def _insert(self, tables: list[Rows]) -> None:
        if self._warehouse is None:
            self._warehouse = Warehouse.connect(WarehouseSettings())
        if not self._migrated:
            self._warehouse.migrate()
            self._migrated = True
        while tables:
            table, rows = tables[0]
            self._warehouse.insert_arrow(table, rows)
            metrics.INSERTED.labels(table).inc(rows.num_rows)
            del tables[0]

    def _commit(self, read_to: dict[Partition, int]) -> None:
        offsets = [TopicPartition(*partition, offset) for partition, offset in read_to.items()]
        try:
            self._consumer.commit(offsets=offsets, asynchronous=False)
        except KafkaException as error:
            logger.warning("Offsets are not committed, so rows may be repeated: %s", error)

    def _report_lag(self) -> bool:
        try:
            self._lag = self._cluster.lag("sink", self._partitions, self._consumer)
        except KafkaException as error:
            logger.warning("Kafka does not answer: %s", error)
            return False
        metrics.LAG.labels("sink").set(self._lag)
        return True


def run(cluster: Cluster, health: Health) -> None:
    # Loading numba makes a great many objects, next to none of them garbage.
    gc.freeze()
    gc.set_threshold(100_000)
    Sink(cluster, health).run()
