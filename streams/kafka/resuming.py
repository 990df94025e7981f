"""Where a consumer goes on from, and what retention took before it got there."""

import logging
import time
from collections.abc import Iterable

import polars as pl
from confluent_kafka import Consumer

from shelfcast.models.core.alerts import alerts
from shelfcast.streams.kafka.clients import committed_offsets
from shelfcast.streams.kafka.cluster import Cluster, Partition

logger = logging.getLogger(__name__)


def resume_points(
    cluster: Cluster, consumer: Consumer, partitions: Iterable[Partition], kind: str, advice: str
) -> tuple[dict[Partition, int], pl.DataFrame]:
    """The next offset of each partition, and an alert of `kind` for each that lost messages.

    Left alone, a consumer skips expired messages without a word.
    """
    starts = cluster.starts(partitions)
    ends, gaps = cluster.written_ends(starts), []
    done = committed_offsets(consumer, starts, cluster.settings.stall_seconds)
    for partition, committed in done.items():
        if 0 <= committed < starts[partition]:
            gaps.append(
                f"{starts[partition] - committed:,} messages of {partition[0]}:"
                f"{partition[1]} expired before they were read. {advice}"
            )
            logger.error(gaps[-1])
        # An offset past the end is from before the topic was created again.
        if committed <= ends[partition]:
            starts[partition] = max(starts[partition], committed)
    subjects = pl.DataFrame({"message": gaps}, {"message": pl.String})
    return starts, alerts(kind, subjects.with_columns(at=time.time_ns() // 1_000_000))
