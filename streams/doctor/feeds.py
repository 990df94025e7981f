"""Reads the newest messages of each feed as ingest would."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime

import polars as pl
from confluent_kafka import Message

from shelfcast.models.core.log.pacer import Pacer
from shelfcast.models.offline.mapping.topics import MappedTopic
from shelfcast.streams.doctor.findings import Finding
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.kafka.reading import PartitionReader
from shelfcast.streams.registry import Unframer, is_framed
from shelfcast.streams.roles.decoding import Decoded, decode

_SAMPLE = 1_000
_TOLERATED_SHARE = 0.1


def check_feeds(cluster: Cluster) -> Iterator[Finding]:
    if unframer := Unframer.from_env():
        unframer.check()
        yield Finding("ok", "Schema Registry", unframer.place)
    topics = cluster.settings.topics
    # Without these two, orders are made from guesses. The other feeds only sharpen them.
    needed = {
        topics.sales: "Publish receipts to it, or try `shelfcast send`.",
        topics.inventory: "Without counts and deliveries, stock is a guess and orders are held.",
    }
    # A mapped topic may carry these in place of the usual one.
    for topic, feed in topics.feeds.items():
        if isinstance(feed, MappedTopic):
            for kind, usual in (("sale", topics.sales), ("inventory", topics.inventory)):
                if kind in feed.types and usual in needed:
                    needed[topic] = needed.pop(usual)
    for topic in topics.feeds:
        messages = newest_messages(cluster, topic)
        if not messages:
            text = f"Empty. {needed[topic]}" if topic in needed else "empty"
            yield Finding("warn" if topic in needed else "ok", topic, text)
        elif unframer is None and any(is_framed(message.value() or b"") for message in messages):
            advice = "Set SHELFCAST_SCHEMA_REGISTRY_URL."
            yield Finding("fail", topic, f"Messages are framed by a Schema Registry. {advice}")
        else:
            yield from map(_judge, decode(messages, topics.feeds, unframer))


def newest_messages(cluster: Cluster, topic: str) -> list[Message]:
    partitions = cluster.partitions([topic])
    messages: list[Message] = []
    for partition in partitions:
        with PartitionReader(cluster, *partition) as reader:
            start = reader.end - max(_SAMPLE // len(partitions), 10)
            messages.extend(reader.read(max(start, reader.start), reader.end))
    return messages


def _judge(sample: Decoded) -> Finding:
    now, letters, times = int(time.time() * 1000), [sample.letters], []
    for events in sample.events.values():
        letters.append(Pacer().pace(events, now)[1])
        times += [frame["occurred_at", "occurred_at_local"] for frame in events.tables.values()]
    reasons = pl.concat(letters)["reason"]
    if len(reasons):
        cause = (
            f'most for "{reasons.mode().sort()[0]}". Mend the sender; see `shelfcast dead-letters`.'
        )
        if sample.example:
            cause = f'such as for "{sample.example}". Mend the mapping; `shelfcast map` tries it.'
        return Finding(
            "fail" if len(reasons) > _TOLERATED_SHARE * sample.messages else "warn",
            sample.topic,
            f"{len(reasons):,} of the newest {sample.messages:,} messages are refused, {cause}",
        )
    if not times:
        text = f"The mapping leaves out all of the newest {sample.messages:,} messages."
        return Finding("warn", sample.topic, f"{text} Check its `where`.")
    latest, is_local = pl.concat(times).sort("occurred_at").row(-1)
    clock = datetime.fromtimestamp(latest / 1000, UTC)
    when = f"{clock:%Y-%m-%d %H:%M} {'store time' if is_local else 'UTC'}"
    text = f"the newest {sample.messages:,} messages are valid, up to {when}"
    return Finding("ok", sample.topic, text)
