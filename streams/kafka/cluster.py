"""Questions to the brokers: which topics exist, where partitions end, who is in a group."""

import time
from collections.abc import Callable, Collection, Iterable
from typing import Any

from confluent_kafka import (
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
)
from confluent_kafka import TopicPartition as KafkaPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.kafka.clients import KafkaUnavailableError, client_config
from shelfcast.streams.settings import Settings

Partition = tuple[str, int]
_MOVING = (
    KafkaError.NOT_COORDINATOR,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError._NOENT,
)


class Cluster:
    """Connects at once, and says why if it cannot."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.timeout = settings.kafka_timeout_seconds
        self._errors: list[KafkaError] = []
        config: dict[str, Any] = client_config(settings) | {"error_cb": self._note_error}
        try:
            self.admin = AdminClient(config)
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
        return self._offsets(partitions, OffsetSpec.earliest())  # type: ignore[no-untyped-call]

    def ends(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        """The offset after the last message that a reader of committed data can see."""
        return self._offsets(partitions, OffsetSpec.latest())  # type: ignore[no-untyped-call]

    def _offsets(self, partitions: Iterable[Partition], spec: OffsetSpec) -> dict[Partition, int]:
        asked = {KafkaPartition(*partition): spec for partition in partitions}
        if not asked:
            return {}
        committed = IsolationLevel.READ_COMMITTED
        answers = self._ask(self.admin.list_offsets, asked, isolation_level=committed)
        return {(at.topic, at.partition): answer.offset for at, answer in answers.items()}

    def lag(self, role: str, partitions: Collection[Partition]) -> int:
        """How many offsets lie between the role's committed ones and the partitions' ends."""
        group = ConsumerGroupTopicPartitions(self.settings.topics.group(role))
        (answer,) = self._ask(self.admin.list_consumer_group_offsets, [group]).values()
        done = {(at.topic, at.partition): at.offset for at in answer.topic_partitions}
        starts, ends = self.starts(partitions), self.ends(partitions)
        return sum(end - max(starts[key], done.get(key, 0)) for key, end in ends.items())

    def members(self, role: str) -> int:
        """How many workers of a role are running, or died less than a session timeout ago."""
        answers = self._ask(self.admin.describe_consumer_groups, [self.settings.topics.group(role)])
        return sum(len(answer.members) for answer in answers.values())

    def forget_offsets(self, role: str) -> None:
        self._ask(self.admin.delete_consumer_groups, [self.settings.topics.group(role)])

    def _ask(self, request: Callable[..., Any], about: Any, **options: Any) -> dict[Any, Any]:
        """Asks again while leadership is moving. A group that does not exist gives no answers."""
        deadline = time.monotonic() + self.timeout
        while True:
            replies = request(about, request_timeout=self.timeout, **options)
            try:
                return {subject: reply.result() for subject, reply in replies.items()}
            except KafkaException as error:
                code = error.args[0].code()
                if code == KafkaError.GROUP_ID_NOT_FOUND:
                    return {}
                if code not in _MOVING or time.monotonic() > deadline:
                    raise
            time.sleep(0.1)
            # The client does not notice a new leader until it fetches metadata.
            self.partition_counts()
