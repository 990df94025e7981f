"""Ingest: validates the feeds in batches and writes them to the store log in order of time.

Every worker joins one group. The one that is given the catalog's first partition reads all
partitions, and the others stand by.
"""

import gc
import logging
import time
from dataclasses import dataclass

import numpy as np
import polars as pl
from confluent_kafka import Consumer, KafkaException, Message, TopicPartition

from shelfcast.models.core.clock import DAY, NEVER, STEP
from shelfcast.models.core.log.pacer import Pacer
from shelfcast.models.core.log.parsing import sales_scanner
from shelfcast.streams.kafka import store_log
from shelfcast.streams.kafka.clients import (
    KafkaUnavailableError,
    Writer,
    new_consumer,
    next_offsets,
    without_errors,
)
from shelfcast.streams.kafka.cluster import Cluster, Partition
from shelfcast.streams.kafka.outputs import publish
from shelfcast.streams.kafka.resuming import resume_points
from shelfcast.streams.registry import Unframer
from shelfcast.streams.roles import merging, metrics
from shelfcast.streams.roles.decoding import RefusalWatch, decode
from shelfcast.streams.roles.health import Health
from shelfcast.streams.roles.transactions import OpenTransactions

logger = logging.getLogger(__name__)

_BATCH_MESSAGES = 8_000
_BATCH_SECONDS = 0.08
# Records are batches already, so they need not wait for more.
_WRITER = {"linger.ms": 2}
# With this many unread messages a backlog begins, and with this few it is over.
_BACKLOG_BEGINS, _BACKLOG_ENDS = 2 * _BATCH_MESSAGES, _BATCH_MESSAGES // 8
# Reading further ahead than this only takes memory.
_CONSUMER = {"enable.partition.eof": True, "queued.min.messages": 2 * _BATCH_MESSAGES}
_COMMIT_SECONDS = 1
_IDLE_TICK_SECONDS = 5
# What a restart repeats must stay inside the horizon in which the ledger recognises repeats.
_COMMIT_SPAN = 3 * DAY


def _wall() -> int:
    return time.time_ns() // 1_000_000


@dataclass(frozen=True)
class Survey:
    """`ends` covers what the feeds held at `wall`, and events up to `top` need wait for no more.

    Open transactions keep `hidden` more messages from being read.
    """

    ends: dict[Partition, int]
    top: int
    wall: int
    hidden: int


class ActiveIngest:
    """One term of office: from the committed offsets until the next rebalance."""

    def __init__(self, cluster: Cluster, consumer: Consumer, writer: Writer) -> None:
        self._cluster, self._consumer, self._writer = cluster, consumer, writer
        self._settings, self._topics = cluster.settings, cluster.settings.topics
        self._feeds, self._catalogs = self._topics.feeds, self._topics.catalogs
        self._unframer = Unframer.from_env()
        self._watches = {topic: RefusalWatch(topic) for topic in self._feeds}
        self._saved_pacer = store_log.SavedPacer(cluster)
        saved = self._saved_pacer.load()
        self._pacer = saved or Pacer(live=store_log.is_live(cluster))
        self._pacer.mode, self._pacer.shadow = "service", self._settings.shadow
        self._committed_clock = self._pacer.clock
        self._committed_at = self._ticked_at = 0.0

        feeds, advice = cluster.partitions(self._feeds), "Send that period again."
        starts, gaps = resume_points(cluster, consumer, feeds, "feed_gap", advice)
        publish(writer, self._topics, "alerts", gaps)
        if not saved:
            # If the pacer's topic was lost, the catalog still has the stores' zones.
            starts |= cluster.starts(key for key in feeds if key[0] in self._catalogs)
        self._committed = starts
        self._lanes = {partition: merging.Lane(start) for partition, start in starts.items()}
        self._transactions = OpenTransactions()
        self._survey = self._look(NEVER)
        self._catalog_ends = {
            partition: end
            for partition, end in self._survey.ends.items()
            if partition[0] in self._catalogs
        }
        self._paused: set[Partition] = set()
        self.connected, self._backlog = True, False
        consumer.assign([TopicPartition(*partition, start) for partition, start in starts.items()])
        # Pausing outlives an assignment.
        consumer.resume([TopicPartition(*partition) for partition in starts])
        self._throttle()

    def step(self, messages: list[Message]) -> None:
        self._hold(messages)
        self._release()
        now = time.monotonic()
        due = now - self._committed_at > _COMMIT_SECONDS
        if due or any(self._lanes.values()):
            self._take_survey()
            self._release()
        if due:
            self.commit()
        self._throttle()
        self._writer.poll()

    def _hold(self, messages: list[Message]) -> None:
        wall = _wall()
        for batch in decode(without_errors(messages), self._feeds, self._unframer):
            metrics.MESSAGES.labels(batch.topic).inc(batch.messages)
            self._refuse(batch.letters)
            alert = self._watches[batch.topic].observe(batch.messages, batch.letters, wall)
            if alert is not None:
                publish(self._writer, self._topics, "alerts", alert)
            for partition, events in batch.events.items():
                self._pacer.learn_zones(events)
                times = np.concatenate(list(map(self._pacer.utc_times, events.tables.values())))
                latest = NEVER if batch.topic in self._catalogs else wall
                self._lanes[partition].add(events, np.minimum(times, latest))
        for partition, offset in next_offsets(messages).items():
            self._lanes[partition].read_to = max(self._lanes[partition].read_to, offset)

    def _refuse(self, letters: pl.DataFrame) -> None:
        metrics.DEAD_LETTERS.labels("ingest").inc(letters.height)
        publish(self._writer, self._topics, "dead_letters", letters)

    def _take_survey(self) -> None:
        top = max((int(lane.keys[-1]) for lane in self._lanes.values() if lane), default=NEVER)
        try:
            self._survey = self._look(top)
            self.connected = True
        except KafkaException as error:
            logger.warning("Kafka does not answer: %s", error)
            self.connected = False
            return
        for (topic, number), end in self._survey.ends.items():
            if end < self._lanes[topic, number].read_to:
                raise KafkaUnavailableError(f"Topic {topic} has shrunk; it will be read again.")

    def _look(self, top: int) -> Survey:
        wall = _wall()
        written = self._cluster.written_ends(self._lanes)
        ends = self._cluster.ends(self._lanes)
        publish(
            self._writer, self._topics, "alerts", self._transactions.observe(wall, written, ends)
        )
        hidden = sum(max(written[key] - end, 0) for key, end in ends.items())
        settled = self._transactions.settled(wall)
        return Survey(ends, min(top, settled) if hidden else top, settled, hidden)

    def _behind(self, ends: dict[Partition, int]) -> list[Partition]:
        return [key for key, end in ends.items() if self._lanes[key].read_to < end]

    @property
    def unread(self) -> int:
        ends = self._survey.ends
        return sum(ends[key] - self._lanes[key].read_to for key in self._behind(ends))

    def _release(self) -> None:
        """Writes the events that no unread message can precede."""
        lanes, survey = self._lanes.values(), self._survey
        behind = self._behind(survey.ends)
        safe = min(merging.watermark([self._lanes[key] for key in behind]), survey.top)
        unread = self.unread
        self._backlog = unread > (_BACKLOG_ENDS if self._backlog else _BACKLOG_BEGINS)
        # Events within the current step cause no turn of time, and so need not wait.
        while events := merging.release(lanes, max(safe, self._step_end()), _COMMIT_SPAN):
            records, letters = self._pacer.pace(events, _wall())
            self._refuse(letters)
            key = store_log.BACKLOG if self._backlog else None
            for record in records:
                store_log.append(self._writer, self._settings, record, key)
            if abs(self._pacer.clock - self._committed_clock) >= _COMMIT_SPAN:
                self.commit()
        held = sum(map(len, lanes))
        metrics.LAG.labels("ingest").set(unread + held + survey.hidden)
        if not unread + held and self.connected:
            self._tick(survey.wall)

    def _step_end(self) -> int:
        return (self._pacer.clock // STEP + 1) * STEP - 1

    def _tick(self, wall: int) -> None:
        """`wall` is an instant at which everything in the feeds is now known to be written."""
        now = time.monotonic()
        if now - self._ticked_at > _IDLE_TICK_SECONDS and wall > self._pacer.clock:
            self._ticked_at = now
            if record := self._pacer.idle(wall):
                store_log.append(self._writer, self._settings, record)

    def commit(self) -> None:
        # 1. The log holds every released event, and every dead letter is on its topic.
        self._writer.confirm()
        # 2. The zones and the clock that those events led to are saved, unless this worker has
        #    been replaced without knowing it: then Kafka refuses even its old offsets.
        saved = self._saved_pacer.holds(self._pacer)
        if not saved and (saved := self._commit_offsets(self._committed)):
            self._saved_pacer.save(self._pacer)
        # 3. Only then do the offsets move. If that fails, more is repeated and nothing is lost.
        if saved:
            self._commit_offsets({key: lane.released_to for key, lane in self._lanes.items()})
        self._committed_at, self._committed_clock = time.monotonic(), self._pacer.clock

    def _commit_offsets(self, offsets: dict[Partition, int]) -> bool:
        listed = [TopicPartition(*partition, offset) for partition, offset in offsets.items()]
        try:
            self._consumer.commit(offsets=listed, asynchronous=False)
        except KafkaException as error:
            logger.warning("Offsets are not committed: %s", error)
            return False
        self._committed = offsets
        return True

    def _throttle(self) -> None:
        if self._behind(self._catalog_ends):
            wanted = self._lanes.keys() - self._catalog_ends.keys()
        else:
            wanted = merging.full_lanes(self._lanes, self._behind(self._survey.ends), self._paused)
        if wanted != self._paused:
            self._consumer.pause([TopicPartition(*key) for key in wanted - self._paused])
            self._consumer.resume([TopicPartition(*key) for key in self._paused - wanted])
            self._paused = wanted


def run(cluster: Cluster, health: Health) -> None:
    sales_scanner(typed=False).read([b""])  # Compiled now, so that no sale waits for it.
    # Each batch makes a great many short-lived dicts, none of them in a cycle.
    gc.freeze()
    gc.set_threshold(1_000_000)
    settings = cluster.settings
    leader_partition = TopicPartition(settings.topics.catalog, 0)
    elections: list[bool | None] = []

    def on_assign(consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.assign([])
        elections.append(leader_partition in partitions)

    consumer = new_consumer(settings, "ingest", **_CONSUMER)
    writer = Writer(settings, **_WRITER)
    consumer.subscribe(list(settings.topics.feeds), on_assign, lambda *_: elections.append(None))
    active: ActiveIngest | None = None
    joined = False
    while not health.stopping.is_set():
        messages = consumer.consume(_BATCH_MESSAGES, _BATCH_SECONDS)
        if elections:
            # Whatever is in hand is dropped: the next term starts at the committed offsets.
            elected, elections[:] = elections[-1], []
            joined = elected is not None
            active = ActiveIngest(cluster, consumer, writer) if elected else None
            metrics.ACTIVE.labels("ingest").set(bool(elected))
            metrics.LAG.labels("ingest").set(active.unread if active else 0)
            if joined:
                logger.info("Active" if elected else "Standing by")
        elif active:
            active.step(messages)
        health.ready = active.connected if active else joined
        if health.ready:
            health.beat()
    if active:
        active.commit()
    consumer.close()
