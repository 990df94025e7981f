"""Publishes an events file or a history folder to the input topics."""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

from shelfcast.models.core.clock import DAY, NEVER
from shelfcast.models.core.log.events import Events, wire_form
from shelfcast.models.core.log.parsing import parse
from shelfcast.models.offline.events_file import Batch, read_batches
from shelfcast.models.offline.history.events import history_events, share_of_history
from shelfcast.models.offline.history.folder import open_history
from shelfcast.models.offline.mapping.files import FileReader
from shelfcast.models.offline.mapping.topics import MappedTopic
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.events import INPUT_TOPICS
from shelfcast.schemas.fields import MAX_MESSAGE_BYTES
from shelfcast.streams.kafka.clients import plain_errors
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.kafka.feed_writer import FeedWriter
from shelfcast.streams.kafka.topics import create_topics
from shelfcast.streams.settings import Settings

_CATALOG_TYPES = INPUT_TOPICS["catalog"]
# Each stretch is confirmed before the next begins. A running ingest merges what it finds in the
# topics, and cannot wait for what is still in this producer's queue.
_STRETCH = 3 * DAY


class Sender:
    """Each store's events of a topic stay in order."""

    def __init__(self, cluster: Cluster) -> None:
        self._topics = cluster.settings.topics
        create_topics(cluster, self._topics.feeds)
        self._writer = FeedWriter(cluster)
        plain = {name: feed for name, feed in self._topics.feeds.items() if isinstance(feed, tuple)}
        self._topic_of = {kind: topic for topic, kinds in plain.items() for kind in kinds}
        self.sent: Counter[str] = Counter()
        self.invalid = 0

    def send(self, events: Events) -> None:
        if mapped := events.tables.keys() - self._topic_of.keys():
            raise ShelfcastError(
                f"The mapping takes over the topic of {min(mapped)} events, so these cannot be "
                "sent to it as they are. Give its feed a topic of its own."
            )
        for stretch in _stretches(events):
            for kinds in (_CATALOG_TYPES, stretch.tables.keys() - _CATALOG_TYPES):
                for kind in stretch.tables.keys() & kinds:
                    frame = stretch.tables[kind]
                    self._write(self._topic_of[kind], wire_form(kind, frame), frame["store_id"])
                self._writer.confirm()

    def send_as_they_are(self, topic: MappedTopic, batch: Batch) -> None:
        """The service maps them, and so keeps the original of any that it refuses."""
        name, mapped = (
            self._topics.prefix + topic.name,
            topic.read(batch.messages, "", batch.line_numbers),
        )
        stores = pl.repeat(None, len(batch.messages), dtype=pl.String, eager=True)
        for frame in mapped.events.tables.values():
            stores.scatter(mapped.messages[frame["seq"].to_numpy()], frame["store_id"])
        # A table's changes stay in order on one partition: a row may move to another store.
        keys = stores.clear(len(stores)) if topic.is_debezium else stores
        self._write(
            name,
            pl.Series([each[: MAX_MESSAGE_BYTES + 1] for each in batch.messages], dtype=pl.Binary),
            keys,
        )
        self._writer.confirm()
        self.invalid += mapped.letters.height

    def send_invalid(self, lines: pl.Series) -> None:
        """They go out as they are, so that the service refuses them and keeps the dead letter."""
        self.invalid += len(lines)
        named = pl.Series([line.decode(errors="replace") for line in lines], dtype=pl.String)
        kinds = named.str.extract(r'"type"\s*:\s*"(\w+)"')
        # A topic of one type would accept a line whose only fault is that it names none.
        topics = kinds.replace_strict(self._topic_of, default=self._topics.context)
        for line, topic in zip(lines, topics, strict=True):
            self._writer.write(topic, line[: MAX_MESSAGE_BYTES + 1])
            self.sent[topic] += 1
        self._writer.confirm()

    def _write(self, topic: str, values: pl.Series, store_ids: pl.Series) -> None:
        self._writer.write_all(topic, values.to_list(), store_ids.to_list())
        self.sent[topic] += len(values)


def _stretches(events: Events) -> Iterator[Events]:
    if not events:
        return
    order = pl.concat(frame.select("seq", "occurred_at") for frame in events.tables.values())
    seq, times = order.sort("seq").to_numpy().T
    # The least of three neighbours, so that one stray date does not end the cutting.
    steady = np.minimum(times, np.minimum(np.roll(times, -1), np.roll(times, -2)))
    stretch = np.maximum.accumulate(steady) // _STRETCH
    yield from events.split_at(seq[np.flatnonzero(np.diff(stretch, prepend=NEVER))][1:])


@plain_errors()
def send_source(
    source: Path,
    start: datetime | None,
    until: datetime | None,
    on_progress: Callable[[float], None],
    feed: str | None = None,
) -> Sender:
    """Blocks until the brokers hold every message. Returns the sender, for its counts."""
    if (start or until) and not source.is_dir():
        raise ShelfcastError("--from and --until cut a history folder. A file is sent whole.")
    settings = Settings.load()
    topic = FileReader(source, settings.mapping, feed).topic
    sender = Sender(Cluster(settings))
    if source.is_dir():
        with open_history(source) as parts:
            for events in history_events(parts, start, until):
                sender.send(events)
                on_progress(share_of_history(parts.outline, events))
        return sender
    for batch in read_batches(source):
        if topic:
            sender.send_as_they_are(topic, batch)
        else:
            events, letters = parse(batch.messages, source.name, batch.line_numbers)
            sender.send(events)
            if letters.height:
                sender.send_invalid(letters["payload"])
        on_progress(batch.bytes_read / max(source.stat().st_size, 1))
    return sender
