"""Refused events: counting them by reason, writing them out to be mended, sending them again."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import polars as pl
from xxhash import xxh3_128_digest

from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.kafka.feed_writer import FeedWriter
from shelfcast.streams.kafka.letters import whole_letters
from shelfcast.streams.kafka.outputs import from_json
from shelfcast.streams.kafka.reading import PartitionReader
from shelfcast.streams.registry import Unframer, UnreadableMessage, is_framed
from shelfcast.streams.settings import Settings
from shelfcast.streams.warehouse.client import Warehouse

_BATCH = 2_000
_EXAMPLE_BYTES = 300


def letters_on_topic(cluster: Cluster) -> Iterator[pl.DataFrame]:
    """What the topic held at the start, so that a resend does not chase its own refusals."""
    for topic, number in cluster.partitions([cluster.settings.topics.dead_letters]):
        with PartitionReader(cluster, topic, number) as reader:
            messages = reader.read(reader.start, reader.end)
            while batch := list(islice(messages, _BATCH)):
                if values := whole_letters(cluster, batch):
                    yield from_json("dead_letters", values)


def letters_in_folder(directory: Path) -> Iterator[pl.DataFrame]:
    # As hex, because a payload need not be text.
    sql = (
        "SELECT origin, type, reason, hex(payload) AS payload "
        "FROM dead_letters ORDER BY origin, position"
    )
    with Warehouse.open(directory) as warehouse:
        letters = warehouse.frame(sql)
    yield letters.with_columns(pl.col("payload").str.decode("hex"))


def matching(batches: Iterable[pl.DataFrame], reason: str) -> Iterator[pl.DataFrame]:
    """The letters whose reason contains the text, with the `source` that they came from.

    The same bytes refused again from the same source, as after a resend, count once.
    """
    seen: set[bytes] = set()
    for batch in batches:
        letters = batch.filter(pl.col("reason").str.contains(reason, literal=True))
        letters = letters.with_columns(source=pl.col("origin").str.replace(r":\d+$", ""))
        is_new = []
        for source, payload in letters.select("source", "payload").iter_rows():
            key = xxh3_128_digest(f"{source}\n".encode() + payload)
            is_new.append(key not in seen)
            seen.add(key)
        if any(is_new):
            yield letters.filter(is_new)


def count_by_reason(batches: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """`source`, `reason`, `events` and the start of one `example`, most frequent first."""
    schema = {"source": pl.String, "reason": pl.String, "events": pl.Int64, "example": pl.Binary}
    counts = pl.DataFrame(schema=schema)
    example = pl.col("payload").bin.slice(0, _EXAMPLE_BYTES).alias("example")
    for batch in batches:
        singles = batch.select("source", "reason", pl.lit(1, pl.Int64).alias("events"), example)
        counts = (
            pl.concat([counts, singles])
            .group_by("source", "reason")
            .agg(pl.col("events").sum(), pl.col("example").last())
        )
    return counts.sort("events", "source", "reason", descending=[True, False, False])


def export(batches: Iterable[pl.DataFrame], file: BinaryIO) -> int:
    """Writes an events file: one letter a line, with the `type` that its topic implied."""
    written, registry = 0, cache(Unframer.from_env)
    for batch in batches:
        for kind, origin, payload in batch.select("type", "origin", "payload").iter_rows():
            # Avro could be neither mended nor kept on one line.
            if is_framed(payload) and (unframer := registry()):
                with suppress(UnreadableMessage):
                    payload = unframer.unframe(payload, origin.partition(":")[0])
            file.write(_as_line(kind, payload) + b"\n")
            written += 1
    return written


def _as_line(kind: str | None, payload: bytes) -> bytes:
    line = payload.replace(b"\r", b" ").replace(b"\n", b" ").strip()
    try:
        event = json.loads(line)
    except (ValueError, RecursionError):
        return line
    if kind and event and isinstance(event, dict) and "type" not in event:
        # Spliced in, since parsing and printing would respell numbers.
        return line.replace(b"{", b'{"type":"%b",' % kind.encode(), 1)
    return line


def resend(batches: Iterable[pl.DataFrame], settings: Settings) -> tuple[int, int]:
    """Returns how many went back to their topics, and how many did not come from a feed."""
    writer, sent, skipped = FeedWriter(Cluster(settings)), 0, 0
    for batch in batches:
        from_feeds = batch.filter(pl.col("source").is_in(list(settings.topics.feeds)))
        for topic, payload in from_feeds.select("source", "payload").iter_rows():
            writer.write(topic, payload)
        sent, skipped = sent + from_feeds.height, skipped + batch.height - from_feeds.height
    writer.confirm()
    return sent, skipped
