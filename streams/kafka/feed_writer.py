"""Writes events to the input topics, which a retailer may have made compacted."""

from collections.abc import Iterable
from typing import Any

from xxhash import xxh3_128_hexdigest, xxh32_intdigest

from shelfcast.streams.kafka.clients import Writer
from shelfcast.streams.kafka.cluster import Cluster

# A dead letter that is sent again may be as long as the retailer's own topic allows.
_LONGEST_BYTES = 2 * 2**20


class FeedWriter:
    """The key is a hash of the message, so compaction can drop nothing but an exact repeat.

    A key made of ids would not do: updates of an item merge by field, and each one counts.
    The store chooses the partition, so each store's events of a topic stay in order.
    """

    def __init__(self, cluster: Cluster, **overrides: Any) -> None:
        self._partition_counts = cluster.partition_counts()
        self._writer = Writer(
            cluster.settings, **{"message.max.bytes": _LONGEST_BYTES}, **overrides
        )

    def write(self, topic: str, value: bytes, store_id: str | None = None) -> None:
        partition = xxh32_intdigest((store_id or "").encode()) % self._partition_counts.get(
            topic, 1
        )
        self._writer.write(topic, value, xxh3_128_hexdigest(value).encode(), partition=partition)

    def write_all(
        self, topic: str, values: Iterable[bytes], store_ids: Iterable[str | None]
    ) -> None:
        for value, store_id in zip(values, store_ids, strict=True):
            self.write(topic, value, store_id)

    def confirm(self) -> None:
        self._writer.confirm()
