"""A file of messages, read as they are or through the mapping of their topic."""

from pathlib import Path

import numpy as np
import polars as pl

from shelfcast.models.core.log.events import Events
from shelfcast.models.core.log.parsing import parse
from shelfcast.models.offline.events_file import Batch, read_batches
from shelfcast.models.offline.mapping.samples import with_sample
from shelfcast.models.offline.mapping.topics import MappedTopic, read_mapping
from shelfcast.schemas.errors import ShelfcastError


class FileReader:
    """A mapping is set once for all commands, so a folder or a file of events passes it by."""

    def __init__(self, source: Path, mapping: Path | None = None, feed: str | None = None) -> None:
        if feed and (mapping is None or source.is_dir()):
            raise ShelfcastError("--feed goes with --mapping and a file of messages.")
        self._name, self.topic = source.name, None
        if mapping and not source.is_dir() and (feed or not _holds_events(source, mapping)):
            self.topic = topic_of_file(mapping, source, feed)
        self.left_out = 0
        # By reason, the same with a value that was at fault.
        self.examples: dict[str, str] = {}

    def read(self, batch: Batch) -> tuple[Events, pl.DataFrame]:
        if self.topic is None:
            return parse(batch.messages, self._name, batch.line_numbers)
        mapped = self.topic.read(batch.messages, self._name, batch.line_numbers)
        used = len(np.unique(mapped.messages)) + mapped.faults.height
        self.left_out += len(batch.messages) - used
        for number, reason, value in mapped.faults.unique("reason", keep="first").rows():
            self.examples.setdefault(reason, with_sample(reason, value, batch.messages[number]))
        return mapped.events, mapped.letters


def _holds_events(file: Path, mapping: Path) -> bool:
    """Whether it starts with our own events, which no feed of the mapping takes."""
    first = next(read_batches(file), Batch([], [], 0)).messages[:100]
    if not first or not parse(first, "", range(len(first)))[0]:
        return False
    topics = read_mapping(mapping).values()
    return not any(topic.read(first, "", range(len(first))).events for topic in topics)


def topic_of_file(mapping: Path, file: Path | None, name: str | None) -> MappedTopic:
    """By the feed or topic that is named, else by the file's own name, else the only one."""
    topics = read_mapping(mapping)
    known = {feed.name: topic for topic in topics.values() for feed in topic.feeds} | topics
    wanted = name or (file.stem if file else "")
    if wanted in known:
        return known[wanted]
    if name is None and len(topics) == 1:
        return next(iter(topics.values()))
    raise ShelfcastError(
        f"{mapping} has no feed or topic {wanted!r}. Name one of {', '.join(known)}"
        + (" with --feed." if file else ".")
    )
