"""Writes to the store log, and keeps the ingest's Pacer between runs."""

import json
from dataclasses import asdict

from shelfcast.models.core.log.pacer import Pacer
from shelfcast.models.core.log.record import Record
from shelfcast.models.core.log.routing import route
from shelfcast.schemas import formats
from shelfcast.streams.kafka.clients import MAX_VALUE_BYTES, Writer
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.kafka.reading import PartitionReader
from shelfcast.streams.settings import Settings

# Message keys. The first tells the updater that more is coming, so that scoring can wait.
BACKLOG = b"backlog"
# The first message of a bootstrapped log: a shard that meets it has lost its checkpoint.
BOOTSTRAPPED = b"bootstrapped"

_PACER_KEY = b"pacer"


def append_to(
    writer: Writer, settings: Settings, shard: int, record: Record, key: bytes | None = None
) -> None:
    for message in record.to_messages(MAX_VALUE_BYTES):
        writer.write(settings.topics.store_log, message, key, partition=shard)


def append(writer: Writer, settings: Settings, record: Record, key: bytes | None = None) -> None:
    """Gives each shard its part of the record."""
    for shard, part in enumerate(route(record, settings.shards)):
        if part.events or part.tick or part.model:
            append_to(writer, settings, shard, part, key)


def pacer_to_bytes(pacer: Pacer) -> bytes:
    return json.dumps({"format": formats.PACER.version, "pacer": asdict(pacer)}).encode()


def pacer_from_bytes(data: bytes) -> Pacer:
    saved = json.loads(data)
    formats.PACER.check(saved["format"])
    return Pacer(**saved["pacer"])


def save_pacer(writer: Writer, settings: Settings, pacer: Pacer) -> None:
    writer.write(settings.topics.pacer, pacer_to_bytes(pacer), _PACER_KEY, partition=0)
    writer.confirm()


def load_pacer(cluster: Cluster) -> Pacer:
    with PartitionReader(cluster, cluster.settings.topics.pacer) as reader:
        data = reader.latest(_PACER_KEY)
    pacer = Pacer() if data is None else pacer_from_bytes(data)
    pacer.mode, pacer.shadow = "service", cluster.settings.shadow
    return pacer
