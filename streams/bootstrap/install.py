"""Makes shards that were built offline the service's state."""

import time
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

import polars as pl

from shelfcast.models.core.log.pacer import Pacer
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.core.state.chunks import to_chunks
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.bootstrap.issued import Issued
from shelfcast.streams.kafka import store_log
from shelfcast.streams.kafka.checkpoints import Checkpoint, CheckpointWriter
from shelfcast.streams.kafka.clients import Writer
from shelfcast.streams.kafka.cluster import Cluster
from shelfcast.streams.kafka.outputs import publish_evidence
from shelfcast.streams.kafka.topics import create_topics, delete_topics, planned_topics

_FIRST_GENERATION = datetime(2025, 1, 1, tzinfo=UTC).timestamp()
_OFFSETS_PER_SECOND = 2**16


def generation_base() -> int:
    """An offset above any that an earlier state has reached, even one that can no longer be read.

    No shard applies 65,536 records a second. Versions stay below 2**53 until the year 2093.
    """
    return int((time.time() - _FIRST_GENERATION) * _OFFSETS_PER_SECOND)


def check_may_install(cluster: Cluster, replace: bool) -> None:
    settings = cluster.settings
    if running := [role for role in ("ingest", "updater", "pool") if cluster.members(role)]:
        raise ShelfcastError(
            f"The service is running ({', '.join(running)}). Stop it first; a killed worker "
            f"counts as running for {settings.session_timeout_seconds:g} more seconds."
        )
    kept = cluster.partitions([settings.topics.store_log, settings.topics.checkpoints])
    if any(cluster.ends(kept).values()) and not replace:
        raise ShelfcastError(
            "The service already has state. Add --replace to discard it and start again from "
            "this history; stock and open orders then come from --counts and --orders."
        )


def install(
    cluster: Cluster,
    shards: Iterable[Shard],
    pacer: Pacer,
    evidence: Mapping[tuple[int, int], pl.DataFrame] | None = None,
) -> None:
    """Discards the service's state. `shards` are as `route` fills them, and already drained.

    They are taken one at a time, so they need not all be in memory.
    """
    settings = cluster.settings
    topics = settings.topics
    kept = (topics.store_log, topics.checkpoints, topics.evidence)
    # Empty ones of the right size stay, so that a first go-live needs no right to delete.
    counts, plans = cluster.partition_counts(), planned_topics(settings)
    used = {topic for (topic, _), end in cluster.ends(cluster.partitions(kept)).items() if end}
    delete_topics(
        cluster,
        [t for t in kept if t in counts and (t in used or counts[t] != plans[t].partitions)],
    )
    create_topics(cluster, plans)

    # First the marks, so that the service refuses to start on what an interruption leaves.
    writer = Writer(settings)
    for number in range(settings.shards):
        writer.write(topics.store_log, b"", store_log.BOOTSTRAPPED, partition=number)
    writer.confirm()
    # The feeds are read again from their start: the new state has seen none of them.
    cluster.forget_offsets("ingest")
    store_log.SavedPacer(cluster).save(pacer)
    for (number, _), frame in sorted((evidence or {}).items(), key=lambda entry: entry[0][1]):
        publish_evidence(writer, topics, number, frame)
    writer.confirm()

    log_id, issued = cluster.topic_id(topics.store_log), Issued(cluster)

    def write(number: int, shard: Shard) -> None:
        # A final order never changes, and the new state would come to other quantities.
        shard.skip_finals_through(issued.latest, issued.of)
        state, chunks = to_chunks(shard.export())
        base = max(generation_base(), shard.offset)
        checkpoint = Checkpoint(log_id, settings.shards, next_offset=1, base=base, state=state)
        CheckpointWriter(cluster, number).write(checkpoint, chunks)

    # No variable holds one shard while the next is loaded.
    waiting = iter(shards)
    for number in range(settings.shards):
        write(number, next(waiting))
