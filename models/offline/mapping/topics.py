"""A mapping file, and how it turns a topic's messages into events and dead letters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic import Field

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.log.events import Events, event_keys, field_schema
from shelfcast.models.core.log.letters import dead_letters, no_letters
from shelfcast.models.core.log.parsing import rules_of
from shelfcast.models.offline.mapping import debezium
from shelfcast.models.offline.mapping.articles import Articles
from shelfcast.models.offline.mapping.documents import Shape, decode
from shelfcast.models.offline.mapping.feeds import Feed, read_feed
from shelfcast.models.offline.mapping.records import read_events
from shelfcast.models.offline.mapping.rows import FAULT, Rows
from shelfcast.models.offline.mapping.rules import read_toml, validated
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.fields import MAX_MESSAGE_BYTES

MAX_FEEDS = 50
MAX_PATHS = 1_000
_MAX_COPIED_BYTES = 2 * MAX_MESSAGE_BYTES
_POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_Frames = list[tuple[str, pl.DataFrame]]


class _File(Articles):
    feeds: dict[str, dict[str, Any]] = Field(min_length=1, max_length=MAX_FEEDS)


@dataclass(frozen=True)
class Mapped:
    """A message gives events, or one dead letter, or nothing where its feeds leave it out."""

    events: Events
    # By `seq`, the number of each event's message.
    messages: Array
    letters: pl.DataFrame
    # For each letter, its `message`, its `reason` and the `value` at fault.
    faults: pl.DataFrame


class MappedTopic:
    """The feeds of one topic. Each sees every message."""

    def __init__(self, feeds: list[Feed]) -> None:
        self.feeds, self.name, self.file = feeds, feeds[0].options.topic, feeds[0].file
        self.types = tuple(dict.fromkeys(feed.kind for feed in feeds))
        self.is_debezium = feeds[0].options.debezium
        if any(feed.options.debezium != self.is_debezium for feed in feeds):
            raise ShelfcastError(f"{self.file}: the feeds of {self.name} differ in debezium.")
        shape = Shape()
        if self.is_debezium:
            debezium.add_envelope(shape)
        for feed in feeds:
            feed.add_paths(shape)
        if shape.entries or shape.size > MAX_PATHS:
            raise ShelfcastError(
                f"{self.file}: the feeds of {self.name} must read objects, and at most "
                f"{MAX_PATHS:,} of their keys."
            )
        self._shape = debezium.with_payload(shape) if self.is_debezium else shape

    def read(
        self,
        messages: Sequence[bytes],
        origin: str | pl.Series,
        positions: Sequence[int] | Array,
        originals: Sequence[bytes] | None = None,
    ) -> Mapped:
        """What one message gives never depends on the others.

        `originals` are the messages as they came, if that was not as JSON. Dead letters keep those.
        """
        raw = pl.Series("raw", messages, pl.Binary)
        envelopes = pl.DataFrame(
            {
                "origin": origin,
                "position": np.asarray(positions, np.int64),
                "raw": raw if originals is None else pl.Series(originals, dtype=pl.Binary),
            }
        )
        try:
            frames, faults = self._translate(raw)
        except _POLARS_ERRORS:
            frames, faults = self._translate_around_errors(raw)
        faults = faults.unique("message", keep="first", maintain_order=True).sort("message")
        events, numbers = _in_order(frames, faults, envelopes)
        letters = no_letters()
        if faults.height:
            only_type = pl.lit(self.types[0] if len(self.types) == 1 else None)
            failed = envelopes[faults["message"]].rename({"raw": "payload"})
            letters = dead_letters(failed.with_columns(faults["reason"], type=only_type))
        return Mapped(events, numbers, letters, faults)

    def _translate_around_errors(self, raw: pl.Series) -> tuple[_Frames, pl.DataFrame]:
        """Some values make an SQL function fail for its whole column. Halving finds them."""

        def errors(start: int, end: int) -> dict[int, str]:
            try:
                self._translate(raw[start:end])
            except _POLARS_ERRORS:
                if end - start > 1:
                    return errors(start, (start + end) // 2) | errors((start + end) // 2, end)
                return {start: f"message: Input makes an SQL expression fail ({self.file.name})"}
            return {}

        found = errors(0, len(raw))
        frames, faults = self._translate(
            _blanked(raw, pl.int_range(len(raw), eager=True).is_in(list(found)))
        )
        return frames, pl.concat([faults, _faults(found)])

    def _translate(self, raw: pl.Series) -> tuple[_Frames, pl.DataFrame]:
        """Each feed's events, and faults in the order in which they were found."""
        # An empty message is a tombstone, which only tells Kafka to forget a key.
        documents, unread = decode(_blanked(raw, raw.bin.size() == 0), self._shape)
        if self.is_debezium:
            documents = debezium.unwrapped(documents)
        faults = [_faults({number: f"message: {reason}" for number, reason in unread.items()})]
        frames = []
        read: Callable[[Feed, Rows], pl.DataFrame] = (
            debezium.read_changes if self.is_debezium else read_events
        )
        for feed in self.feeds:
            rows = Rows.at(raw, documents, feed.base()).only(documents.is_not_null())
            frame = read(feed, rows)
            frames.append((feed.kind, frame))
            found = pl.concat([pl.DataFrame(schema=FAULT), *rows.faults])
            place = f" ({self.file.name}, feeds.{feed.name})"
            reason = pl.col("key") + ": Input " + pl.col("why") + pl.lit(place)
            faults.append(found.select("message", reason=reason, value="value"))
            for cause, fault in rules_of(feed.kind):
                if len(faulty := frame.filter(fault.fill_null(False))["message"]):
                    faults.append(_faults(dict.fromkeys(faulty, cause + place)))
        return frames, pl.concat(faults)


def _in_order(
    frames: _Frames, faults: pl.DataFrame, envelopes: pl.DataFrame
) -> tuple[Events, Array]:
    """The events of the messages that have no fault, and the number of each one's message."""
    sound = ~pl.col("message").is_in(faults["message"].implode())
    frames = [(kind, frame.filter(sound)) for kind, frame in frames] if faults.height else frames
    numbers = np.concatenate([frame["message"].to_numpy() for _, frame in frames])
    order = np.argsort(numbers, kind="stable")
    ends = np.cumsum([frame.height for _, frame in frames])
    # Each event carries its message into the store log, which a long list would multiply.
    copies = pl.Series(np.bincount(numbers, minlength=envelopes.height))
    fits = pl.col("raw").bin.size() * copies <= _MAX_COPIED_BYTES
    envelopes = envelopes.with_columns(raw=pl.when(fits).then("raw"))
    parts: dict[str, list[pl.DataFrame]] = {}
    for (kind, frame), seq in zip(frames, np.split(np.argsort(order), ends[:-1]), strict=True):
        fields = frame.select(field_schema(kind).names())
        added = [pl.Series("seq", seq), event_keys(kind, fields), *envelopes[frame["message"]]]
        parts.setdefault(kind, []).append(fields.hstack(added))
    events = Events.of({kind: pl.concat(each).sort("seq") for kind, each in parts.items()})
    return events, numbers[order]


def _blanked(raw: pl.Series, which: pl.Series) -> pl.Series:
    return pl.select(pl.when(which).then(pl.lit(b"null")).otherwise(raw)).to_series()


def _faults(reasons: dict[int, str]) -> pl.DataFrame:
    columns = {
        "message": list(reasons),
        "reason": list(reasons.values()),
        "value": [None] * len(reasons),
    }
    return pl.DataFrame(columns, {"message": pl.Int64, "reason": pl.String, "value": pl.String})


def read_mapping(path: Path) -> dict[str, MappedTopic]:
    """By topic, as the file names them."""
    file = validated(_File, read_toml(path), path)
    feeds = [read_feed(name, section, path, file) for name, section in file.feeds.items()]
    topics = dict.fromkeys(feed.options.topic for feed in feeds)
    return {name: MappedTopic([f for f in feeds if f.options.topic == name]) for name in topics}
