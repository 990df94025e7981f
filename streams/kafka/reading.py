"""Reads stretches of one partition, outside any consumer group."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Self

from confluent_kafka import KafkaException, Message, TopicPartition

from shelfcast.streams.kafka.clients import KafkaUnavailableError, new_consumer
from shelfcast.streams.kafka.cluster import Cluster

# Over a gap shorter than this, reading on is cheaper than a seek.
_SEEK_GAP = 64


class PartitionReader:
    """Sees the committed messages that the partition held when the reader was made."""

    def __init__(self, cluster: Cluster, topic: str, number: int = 0) -> None:
        self._partition = (topic, number)
        self._patience = cluster.settings.stall_seconds
        self.start = cluster.starts([self._partition])[self._partition]
        self.end = cluster.ends([self._partition])[self._partition]
        config = {"enable.partition.eof": True, "queued.max.messages.kbytes": 16 * 1024}
        self._consumer = new_consumer(cluster.settings, "reader", **config)

    def read(self, start: int, end: int) -> Iterator[Message]:
        if start >= end:
            return
        self._consumer.assign([TopicPartition(*self._partition, start)])
        deadline = time.monotonic() + self._patience
        while time.monotonic() < deadline:
            if (message := self._consumer.poll(0.2)) is None:
                continue
            deadline = time.monotonic() + self._patience
            error, offset = message.error(), message.offset() or 0
            if error is not None and error.code() != error._PARTITION_EOF:
                raise KafkaException(error)
            if error is None and offset < end:
                yield message
            if offset >= (end if error else end - 1):
                return
        raise KafkaUnavailableError(f"Topic {self._partition[0]} gives no answer. Check Kafka.")

    def at(self, offsets: Iterable[int]) -> Iterator[Message]:
        """The messages at these offsets, without the bulk of what lies between them."""
        runs: list[list[int]] = []
        for offset in sorted(offsets):
            if not runs or offset - runs[-1][-1] > _SEEK_GAP:
                runs.append([])
            runs[-1].append(offset)
        for run in runs:
            wanted = set(run)
            yield from (m for m in self.read(run[0], run[-1] + 1) if m.offset() in wanted)

    def last(self, wanted: Callable[[Message], bool]) -> Message | None:
        """The last such message, searched from the end in growing steps."""
        end, step = self.end, 2
        while end > self.start:
            start = max(self.start, end - step)
            if found := deque(filter(wanted, self.read(start, end)), maxlen=1):
                return found[0]
            end, step = start, step * 4
        return None

    def latest(self, key: bytes) -> bytes | None:
        """The key's last value."""
        message = self.last(lambda message: message.key() == key)
        return None if message is None else message.value()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._consumer.close()
