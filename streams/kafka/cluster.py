"""Questions to the brokers: which topics exist, where partitions end, who is in a group.

When a broker has just died, the client can answer with a placeholder and no error. None leaves
this module: the question is asked again, and in the end it raises.
"""

import time
from collections.abc import Callable, Collection, Iterable
from contextlib import closing, suppress
from typing import Any, TypeVar

from confluent_kafka import (
    OFFSET_END,
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
)
from confluent_kafka import TopicPartition as KafkaPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.kafka.clients import (
    KafkaUnavailableError,
    client_config,
    committed_offsets,
    new_consumer,
)
from shelfcast.streams.settings import Settings

T = TypeVar("T")
Partition = tuple[str, int]
_FIRST_TRY_SECONDS = 3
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
    KafkaError._TRANSPORT,
    KafkaError._TIMED_OUT,
)


def _no_answer(about: str) -> KafkaException:
    return KafkaException(KafkaError(KafkaError.LEADER_NOT_AVAILABLE, f"no answer about {about}"))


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

        def greet(seconds: float) -> None:
            reply = self.admin.describe_cluster(request_timeout=seconds)
            while not reply.done():
                self.admin.poll(0.01)
                self._check_security()
            reply.result()

        try:
            self._patiently(greet)
        except KafkaException:
            cause = self._errors[0].str() if self._errors else "no answer"
            raise KafkaUnavailableError(
                f"Cannot reach Kafka at {address}: {cause}. Start a broker, or set "
                "SHELFCAST_KAFKA_BOOTSTRAP and SHELFCAST_KAFKA_SECURITY_PROTOCOL."
            ) from None

    def _check_security(self) -> None:
        for error in self._errors:
            untrusted = "certificate verify failed" in error.str()
            if untrusted or error.code() == KafkaError._AUTHENTICATION:
                oauth = self.settings.uses_oauth
                account = "OAUTH_*" if oauth else "USERNAME, _PASSWORD and _SASL_MECHANISM"
                names = "CA_FILE" if untrusted else account
                raise ShelfcastError(
                    f"No secure connection to Kafka at {self.settings.kafka_bootstrap}: "
                    f"{error.str()}. Check SHELFCAST_KAFKA_{names}."
                )

    def partition_counts(self) -> dict[str, int]:
        own = self.settings.topics

        def ask(seconds: float) -> dict[str, int]:
            topics = self.admin.list_topics(timeout=seconds).topics
            counts = {name: len(topic.partitions) for name, topic in topics.items()}
            for name in (*own.model_dump(exclude={"prefix"}).values(), *own.feeds):
                if counts.get(name) == 0:
                    raise _no_answer(f"topic {name}")
            return counts

        return self._patiently(ask)

    def partitions(self, topics: Iterable[str]) -> list[Partition]:
        counts = self.partition_counts()
        return [(topic, number) for topic in topics for number in range(counts.get(topic, 0))]

    def topic_id(self, topic: str) -> str:
        """Changes when a topic is deleted and created again. Empty if there is no such topic."""
        try:
            return str(
                self.ask(self.admin.describe_topics, TopicCollection([topic]))[topic].topic_id
            )
        except KafkaException as error:
            if error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                return ""
            raise

    def starts(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.earliest())  # type: ignore[no-untyped-call]

    def ends(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        """The offset after the last message that a reader of committed data can see."""
        return self._offsets(partitions, OffsetSpec.latest())  # type: ignore[no-untyped-call]

    def written_ends(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        """The same, but past open transactions and what waits behind them."""
        latest = OffsetSpec.latest()  # type: ignore[no-untyped-call]
        return self._offsets(partitions, latest, IsolationLevel.READ_UNCOMMITTED)

    def first_since(self, partitions: Iterable[Partition], at: int) -> dict[Partition, int]:
        """The first offset with a timestamp from `at` on, for the partitions that have one."""
        spec = OffsetSpec.for_timestamp(max(at, 0))
        found = self._offsets(partitions, spec, lowest=OFFSET_END)
        return {partition: offset for partition, offset in found.items() if offset != OFFSET_END}

    def _offsets(
        self,
        partitions: Iterable[Partition],
        spec: OffsetSpec,
        isolation: IsolationLevel = IsolationLevel.READ_COMMITTED,
        lowest: int = 0,
    ) -> dict[Partition, int]:
        asked = {KafkaPartition(*partition): spec for partition in partitions}

        def ask(seconds: float) -> dict[Partition, int]:
            answers = _results(
                self.admin.list_offsets(asked, isolation_level=isolation, request_timeout=seconds)
            )
            for at, answer in answers.items():
                if answer.offset < lowest:
                    raise _no_answer(f"{at.topic}:{at.partition}")
            return {(at.topic, at.partition): answer.offset for at, answer in answers.items()}

        return self._patiently(ask) if asked else {}

    def lag(
        self, role: str, partitions: Collection[Partition], member: Consumer | None = None
    ) -> int:
        """How many offsets lie between the role's committed ones and the last ones written.

        A caller that asks often gives its own consumer, as a `member` of that group.
        """
        if member is None:
            with closing(new_consumer(self.settings, role)) as onlooker:
                return self.lag(role, partitions, onlooker)
        done = committed_offsets(member, partitions, self.timeout)
        starts, ends = self.starts(partitions), self.written_ends(partitions)
        return sum(end - max(starts[key], done[key]) for key, end in ends.items())

    def members(self, role: str) -> int:
        """How many workers of a role are running, or died less than a session timeout ago."""
        answers = self.ask(self.admin.describe_consumer_groups, [self.settings.topics.group(role)])
        return sum(len(answer.members) for answer in answers.values())

    def forget_offsets(self, role: str) -> None:
        self.ask(self.admin.delete_consumer_groups, [self.settings.topics.group(role)])

    def ask(self, request: Callable[..., Any], about: Any) -> dict[Any, Any]:
        """The results of one of `admin`'s requests, which must be safe to repeat."""
        return self._patiently(lambda seconds: _results(request(about, request_timeout=seconds)))

    def _patiently(self, ask: Callable[[float], T]) -> T:
        """Asks again while leadership is moving.

        The first tries are short: a question to a dead broker waits out all the time it is given.
        """
        started, spent = time.monotonic(), 0.0
        while True:
            try:
                return ask(min(max(spent, _FIRST_TRY_SECONDS), self.timeout - spent))
            except KafkaException as error:
                if error.args[0].code() not in _MOVING:
                    raise
                time.sleep(0.1)
                # The client does not notice a new leader until it fetches metadata.
                with suppress(KafkaException):
                    self.admin.list_topics(timeout=min(self.timeout, 1))
                if (spent := time.monotonic() - started) > self.timeout - 0.1:
                    raise


def _results(replies: dict[Any, Any]) -> dict[Any, Any]:
    """A group that does not exist gives none."""
    try:
        return {subject: reply.result() for subject, reply in replies.items()}
    except KafkaException as error:
        if error.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND:
            return {}
        raise
