"""confluent-kafka clients, configured from the one set of settings."""

import logging
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import compress, groupby
from operator import not_
from typing import Any, Self

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.kafka.tokens import NoTokenNow, tokens_for
from shelfcast.streams.settings import Settings

# Kafka's default limit is just above this, and so is that of the strictest hosted service.
MAX_MESSAGE_BYTES = 1_000_000
MAX_VALUE_BYTES = 900_000
_COORDINATOR_MOVING = (KafkaError.NOT_COORDINATOR, KafkaError.COORDINATOR_NOT_AVAILABLE)
ACL_LIST = "docs/deploy.md lists the ACLs."
_NEEDED = {
    "TOPIC": "Read on the topics that it reads, Write on those that it writes, and for "
    "`bootstrap --replace` Delete on those that it replaces",
    "GROUP": "Read on the groups that begin with the topic prefix and 'shelfcast-', and for "
    "`bootstrap` Delete on 'shelfcast-ingest'",
    "TRANSACTIONAL": "Write on the transactional ids that begin with the topic prefix and "
    "'shelfcast-'",
}
_LIBRDKAFKA_LOG = logging.getLogger("librdkafka")
_LIBRDKAFKA_LOG.addHandler(logging.NullHandler())


class KafkaUnavailableError(ShelfcastError):
    """A fault that may pass by itself, so that a restart is worth trying."""


def denied(refusal: str, detail: str) -> ShelfcastError:
    """`refusal` is the name of Kafka's error, in either client's spelling."""
    needs = next((text for word, text in _NEEDED.items() if word in refusal.upper()), "more rights")
    return ShelfcastError(f"Kafka denies access: {detail}. The account needs {needs}. {ACL_LIST}")


def explained(error: KafkaException) -> ShelfcastError:
    fault = error.args[0]
    if "AUTHORIZATION_FAILED" in fault.name():
        return denied(fault.name(), fault.str())
    return KafkaUnavailableError(f"Kafka failed: {fault.str()}. Check the brokers and try again.")


@contextmanager
def plain_errors() -> Iterator[None]:
    """For commands: Kafka's failures become messages without a traceback."""
    try:
        yield
    except KafkaException as error:
        raise explained(error) from None


def client_config(settings: Settings) -> dict[str, Any]:
    """Holds secrets in the clear: never log it."""
    password, key_password = settings.kafka_password, settings.kafka_key_password
    optional = {
        "sasl.mechanism": settings.kafka_sasl_mechanism if settings.uses_sasl else None,
        "sasl.username": settings.kafka_username,
        "sasl.password": password and password.get_secret_value(),
        "ssl.ca.location": settings.kafka_ca_file,
        "ssl.certificate.location": settings.kafka_cert_file,
        "ssl.key.location": settings.kafka_key_file,
        "ssl.key.password": key_password and key_password.get_secret_value(),
    }
    return (
        _token_config(settings)
        | {
            "bootstrap.servers": settings.kafka_bootstrap,
            "security.protocol": settings.kafka_security_protocol,
            "client.id": "shelfcast",
            "reconnect.backoff.max.ms": 2000,
            # Cloud networks drop an idle connection without a word.
            "socket.keepalive.enable": True,
            "logger": _LIBRDKAFKA_LOG,
        }
        | {name: str(value) for name, value in optional.items() if value is not None}
    )


def _token_config(settings: Settings) -> dict[str, Any]:
    if not settings.uses_oauth:
        return {}
    tokens, extensions = tokens_for(settings.kafka_oauth), settings.kafka_oauth.extension_values
    try:
        tokens.current()  # Here a failure can say why. In the callback it is only a timeout.
    except NoTokenNow as error:
        raise KafkaUnavailableError(str(error)) from None
    return {"oauth_cb": lambda _: (*tokens.current(), "shelfcast", extensions)}


def new_consumer(settings: Settings, role: str, **overrides: Any) -> Consumer:
    """A consumer in the role's group that commits only when told to."""
    session_ms = int(settings.session_timeout_seconds * 1000)
    config = {
        "group.id": settings.topics.group(role),
        "enable.auto.commit": False,
        "auto.offset.reset": "earliest",
        "session.timeout.ms": session_ms,
        "heartbeat.interval.ms": min(1000, session_ms // 4),
        "fetch.wait.max.ms": 50,
        # So that a partition added to a feed is noticed soon.
        "topic.metadata.refresh.interval.ms": 15_000,
        # The default is a second's rest whenever the local queue is full.
        "fetch.queue.backoff.ms": 10,
    }
    return Consumer(client_config(settings) | config | overrides)


def committed_offsets(
    consumer: Consumer, partitions: Iterable[tuple[str, int]], seconds: float
) -> dict[tuple[str, int], int]:
    """Of the consumer's group, which it need not have joined. Negative where there is none.

    Never ask an AdminClient for these. If the group's coordinator has moved, librdkafka tells the
    client's own group, which an AdminClient lacks, and the process dies of signal 11.
    """
    asked, deadline = [TopicPartition(*key) for key in partitions], time.monotonic() + seconds
    while True:
        try:
            answers = consumer.committed(asked, seconds)
            if failure := next((at.error for at in answers if at.error), None):
                raise KafkaException(failure)
            return {(at.topic, at.partition): at.offset for at in answers}
        except KafkaException as error:
            if error.args[0].code() not in _COORDINATOR_MOVING or time.monotonic() > deadline:
                raise
        time.sleep(0.1)


def without_errors(messages: list[Message]) -> list[Message]:
    """Raises for an error among the messages, unless the consumer recovers from it unaided."""
    errors = list(map(Message.error, messages))
    if not any(errors):
        return messages
    for error in filter(None, errors):
        if error.code() not in (KafkaError._MAX_POLL_EXCEEDED, KafkaError._PARTITION_EOF):
            raise KafkaException(error)
    return list(compress(messages, map(not_, errors)))


def next_offsets(messages: list[Message]) -> dict[tuple[str, int], int]:
    """Per partition, the offset after these. Notices of its end also pass transaction markers."""
    offsets = {}
    for topic, of_topic in groupby(messages, Message.topic):
        for number, run in groupby(of_topic, Message.partition):
            (last,) = deque(run, maxlen=1)
            if topic is not None and number is not None:
                offsets[topic, number] = (last.offset() or 0) + (not last.error())
    return offsets


class Writer:
    """An idempotent producer that blocks when its queue is full and reports every lost message."""

    def __init__(self, settings: Settings, **overrides: Any) -> None:
        self._failure: KafkaError | None = None
        # Stays empty unless successes are reported too, which costs a call for each message.
        self.offsets: dict[bytes | None, int] = {}
        config = {
            "enable.idempotence": True,
            "partitioner": "murmur2_random",
            "compression.type": settings.kafka_compression,
            "linger.ms": 10,
            # librdkafka spins while a partition's next batch waits for the last one's receipt,
            # unless some request is waiting for its turn on the connection.
            "max.in.flight": 2,
            "message.max.bytes": MAX_MESSAGE_BYTES,
            "batch.size": MAX_VALUE_BYTES,
            "queue.buffering.max.kbytes": 128 * 1024,
            "message.timeout.ms": int(settings.stall_seconds * 1000),
            "delivery.report.only.error": True,
            "on_delivery": self._note_delivery,
        }
        self.producer = Producer(client_config(settings) | config | overrides)

    @classmethod
    def keeping_offsets(cls, settings: Settings, **overrides: Any) -> Self:
        """Notes in `offsets` where each key's last confirmed message went."""
        return cls(settings, **{"delivery.report.only.error": False}, **overrides)

    def _note_delivery(self, error: KafkaError | None, message: Message) -> None:
        if error is None:
            self.offsets[message.key()] = message.offset() or 0
        elif self._failure is None:
            self._failure = KafkaError(error.code(), f"{error.str()}, writing to {message.topic()}")

    def write(self, topic: str, value: bytes | None, key: bytes | None = None, **more: Any) -> None:
        while True:
            try:
                return self.producer.produce(topic, value, key, **more)
            except BufferError:
                self.poll(0.02)

    def write_all(self, topic: str, values: Iterable[bytes], keys: Iterable[bytes | None]) -> None:
        produce = self.producer.produce
        for value, key in zip(values, keys, strict=False):
            try:
                produce(topic, value, key)
            except BufferError:
                self.write(topic, value, key)
        # Only this frees the messages that have arrived, whose memory the next can then use.
        self.poll()

    def poll(self, seconds: float = 0) -> None:
        """Raises if any earlier message was lost."""
        self.producer.poll(seconds)
        if self._failure is not None:
            raise KafkaException(self._failure)

    def confirm(self) -> None:
        """Blocks until the brokers hold everything written so far."""
        while self.producer.flush(0.5):
            self.poll()
        self.poll()
