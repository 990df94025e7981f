"""Watches a topic from a thread of its own, for what Faust's consumer would not report."""

import logging
import threading
import time
from collections.abc import Mapping

from confluent_kafka import KafkaException

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.kafka.topics import START_AGAIN, check_shard_count
from shelfcast.streams.roles.process import exit_for

logger = logging.getLogger(__name__)

_LOOK_SECONDS = 2


class TopicWatcher:
    """Ends the process if the topic is replaced, or the number of shards changes."""

    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._cluster, self._topic = cluster, topic
        self.topic_id = cluster.topic_id(topic)
        self.connected = True
        self._ends: dict[int, int] = {}
        threading.Thread(target=self._watch, daemon=True).start()

    def lag(self, next_offsets: Mapping[int, int], fetched_ends: Mapping[int, int]) -> int:
        """Also counts messages that a stuck consumer has not heard of."""
        return sum(
            max(self._ends.get(number, 0), fetched_ends.get(number, 0), offset) - offset
            for number, offset in next_offsets.items()
        )

    def _look(self) -> None:
        check_shard_count(self._cluster)
        if self._cluster.topic_id(self._topic) != self.topic_id:
            raise ShelfcastError(
                f"Topic {self._topic} was deleted while the service ran. {START_AGAIN}"
            )
        ends = self._cluster.ends(self._cluster.partitions([self._topic]))
        self._ends = {number: end for (_, number), end in ends.items()}

    def _watch(self) -> None:
        while True:
            try:
                self._look()
                self.connected = True
            except KafkaException as error:
                logger.warning("Kafka does not answer: %s", error)
                self.connected = False
            except Exception as error:
                exit_for(error)
            time.sleep(_LOOK_SECONDS)
