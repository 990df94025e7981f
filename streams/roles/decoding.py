"""Kafka messages to events, a topic at a time, and the watch on how many are refused."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import polars as pl
from confluent_kafka import Message

from shelfcast.models.core.alerts import alerts
from shelfcast.models.core.log.events import Events
from shelfcast.models.core.log.parsing import parse
from shelfcast.models.offline.mapping.samples import with_sample
from shelfcast.models.offline.mapping.topics import MappedTopic
from shelfcast.streams.kafka.clients import KafkaUnavailableError
from shelfcast.streams.kafka.cluster import Partition
from shelfcast.streams.registry import RegistryUnavailable, Unframer, UnreadableMessage

# The types that a topic carries as they are, or its mapping.
Feed = tuple[str, ...] | MappedTopic

_WINDOW_MESSAGES = 1_000
_ALARMING_COUNT = 20
_ALARMING_SHARE = 0.1


@dataclass(frozen=True)
class Decoded:
    topic: str
    messages: int
    events: dict[Partition, Events]
    letters: pl.DataFrame
    # Of a mapped topic, the first letter's reason with the value at fault.
    example: str | None = None


def decode(
    messages: Sequence[Message], feeds: Mapping[str, Feed], unframer: Unframer | None
) -> Iterator[Decoded]:
    # Messages arrive in long runs from one partition, so only `map` touches each of them.
    grouped: dict[str, dict[int, list[Message]]] = defaultdict(lambda: defaultdict(list))
    for topic, of_topic in groupby(messages, Message.topic):
        for number, run in groupby(of_topic, Message.partition):
            grouped[topic or ""][number or 0].extend(run)
    for topic, runs in grouped.items():
        yield _decode_topic(topic, runs, feeds[topic], unframer)


def _decode_topic(
    topic: str, runs: dict[int, list[Message]], feed: Feed, unframer: Unframer | None
) -> Decoded:
    messages = [message for run in runs.values() for message in run]
    sizes = [len(run) for run in runs.values()]
    values = [value or b"" for value in map(Message.value, messages)]
    offsets = np.fromiter(map(Message.offset, messages), np.int64, len(messages))
    names = pl.Series("origin", [f"{topic}:{number}" for number in runs])
    origins = names.gather(np.repeat(np.arange(len(runs)), sizes))

    plain, unreadable = unframe(values, topic, unframer)
    cuts, example = np.cumsum(sizes)[:-1], None
    if isinstance(feed, MappedTopic):
        mapped = feed.read(plain, origins, offsets, values if unframer else None)
        events, letters, cuts = mapped.events, mapped.letters, mapped.messages.searchsorted(cuts)
        for number, reason, value in mapped.faults.head(1).rows():
            example = unreadable.get(number) or with_sample(reason, value, plain[number])
    else:
        events, letters = parse(plain, origins, offsets, feed)
    if unreadable:
        # These failed again as JSON, but the registry's reason is the telling one.
        places = list(unreadable)
        told = {"origin": origins[places], "position": offsets[places]}
        reasons = pl.DataFrame(told | {"reason": list(unreadable.values())})
        letters = letters.update(reasons, on=["origin", "position"])
    pieces = zip(runs, events.split_at(cuts), strict=True)
    return Decoded(topic, len(messages), {(topic, n): e for n, e in pieces if e}, letters, example)


def unframe(
    values: list[bytes], topic: str, unframer: Unframer | None
) -> tuple[list[bytes], dict[int, str]]:
    """The messages as JSON, and why some could not be made so."""
    if unframer is None:
        return values, {}
    plain, unreadable = list(values), {}
    try:
        unframer.look_up(values, topic)
        for index, value in enumerate(values):
            try:
                plain[index] = unframer.unframe(value, topic)
            except UnreadableMessage as error:
                unreadable[index] = str(error)
    except RegistryUnavailable as error:
        raise KafkaUnavailableError(str(error)) from None
    return plain, unreadable


class RefusalWatch:
    """Raises one alert when a feed's share of dead letters jumps, and none until it recovers."""

    def __init__(self, topic: str) -> None:
        self._topic = topic
        self._read = self._refused = 0
        self._alarmed = False

    def observe(self, messages: int, letters: pl.DataFrame, wall: int) -> pl.DataFrame | None:
        self._read += messages
        self._refused += letters.height
        read, refused = self._read, self._refused
        high = refused >= max(_ALARMING_COUNT, _ALARMING_SHARE * read)
        newly = high and not self._alarmed and letters.height > 0
        self._alarmed |= newly
        if read >= _WINDOW_MESSAGES:
            self._read, self._refused, self._alarmed = 0, 0, high and self._alarmed
        if not newly:
            return None
        message = (
            f"{refused:,} of the last {read:,} messages on {self._topic} were refused, "
            f"such as for: {letters['reason'].mode()[0]}. See `shelfcast dead-letters`."
        )
        return alerts("dead_letters", pl.DataFrame({"at": [wall], "message": [message]}))
