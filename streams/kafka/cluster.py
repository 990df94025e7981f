"""Questions to the brokers: which topics exist, where partitions end, who is in a group."""

import time
from collections.abc import Collection, Iterable

from confluent_kafka import (
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
)
from confluent_kafka import TopicPartition as KafkaPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.kafka.clients import KafkaUnavailableError, client_config
from shelfcast.streams.settings import Settings

Partition = tuple[str, int]
_OFFSET_TRIES = 5


class Cluster:
    """Connects at once, and says why if it cannot."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.timeout = settings.kafka_timeout_seconds
        self._errors: list[KafkaError] = []
        try:
            self.admin = AdminClient(client_config(settings) | {"error_cb": self._note_error})
        except KafkaException as error:
            raise ShelfcastError(
                f"The Kafka client refuses its settings: {error.args[0].str()}. "
                "Check the SHELFCAST_KAFKA_* variables."
            ) from None
        self._connect()

    def _note_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._errors[:] = [error]

    def _connect(self) -> None:
        address = self.settings.kafka_bootstrap
        reply = self.admin.describe_cluster(request_timeout=self.timeout)
        while not reply.done():
            self.admin.poll(0.01)
            for error in self._errors:
                untrusted = "certificate verify failed" in error.str()
                if untrusted or error.code() == KafkaError._AUTHENTICATION:
                    names = "CA_FILE" if untrusted else "USERNAME, _PASSWORD and _SASL_MECHANISM"
                    raise ShelfcastError(
                        f"No secure connection to Kafka at {address}: {error.str()}. "
                        f"Check SHELFCAST_KAFKA_{names}."
                    )
        if reply.exception():
            cause = self._errors[0].str() if self._errors else "no answer"
            raise KafkaUnavailableError(
                f"Cannot reach Kafka at {address}: {cause}. Start a broker, or set "
                "SHELFCAST_KAFKA_BOOTSTRAP and SHELFCAST_KAFKA_SECURITY_PROTOCOL."
            )

    def partition_counts(self) -> dict[str, int]:
        topics = self.admin.list_topics(timeout=self.timeout).topics
        return {name: len(topic.partitions) for name, topic in topics.items()}

    def partitions(self, topics: Iterable[str]) -> list[Partition]:
        counts = self.partition_counts()
        return [(topic, number) for topic in topics for number in range(counts.get(topic, 0))]

    def topic_id(self, topic: str) -> str:
        """Changes when a topic is deleted and created again. Empty if there is no such topic."""
        replies = self.admin.describe_topics(TopicCollection([topic]), request_timeout=self.timeout)
        try:
            return str(replies[topic].result().topic_id)
        except KafkaException as error:
            if error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                return ""
            raise

    def starts(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.earliest())

    def ends(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        """The offset after the last message that a reader of committed data can see."""
        return self._offsets(partitions, OffsetSpec.latest())

    def _offsets(self, partitions: Iterable[Partition], spec: OffsetSpec) -> dict[Partition, int]:
        asked = {KafkaPartition(*partition): spec for partition in partitions}
        for _ in range(_OFFSET_TRIES - 1):
            try:
                return self._list_offsets(asked)
            except KafkaException as error:
                if error.args[0].code() == KafkaError._TIMED_OUT:
                    raise
            # The client does not notice by itself that a partition has a new leader.
            time.sleep(0.1)
            self.partition_counts()
        return self._list_offsets(asked)

    def _list_offsets(self, asked: dict[KafkaPartition, OffsetSpec]) -> dict[Partition, int]:
        if not asked:
            return {}
        replies = self.admin.list_offsets(
            asked, isolation_level=IsolationLevel.READ_COMMITTED, request_timeout=self.timeout
        )
        return {(at.topic, at.partition): reply.result().offset for at, reply in replies.items()}

    def lag(self, role: str, partitions: Collection[Partition]) -> int:
        """How many offsets lie between the role's committed ones and the partitions' ends."""
        group = self.settings.topics.group(role)
        replies = self.admin.list_consumer_group_offsets(
            [ConsumerGroupTopicPartitions(group)], request_timeout=self.timeout
        )
        done = {
            (at.topic, at.partition): at.offset for at in replies[group].result().topic_partitions
        }
        starts, ends = self.starts(partitions), self.ends(partitions)
        return sum(end - max(starts[key], done.get(key, 0)) for key, end in ends.items())

    def members(self, role: str) -> int:
        """How many workers of a role are running, or died less than a session timeout ago."""
        group = self.settings.topics.group(role)
        reply = self.admin.describe_consumer_groups([group], request_timeout=self.timeout)[group]
        try:
            return len(reply.result().members)
        except KafkaException as error:
            if error.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND:
                return 0
            raise

    def forget_offsets(self, role: str) -> None:
        group = self.settings.topics.group(role)
        try:
            self.admin.delete_consumer_groups([group], request_timeout=self.timeout)[group].result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.GROUP_ID_NOT_FOUND:
                raise
