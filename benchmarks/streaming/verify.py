"""Checks a contender's output topics against totals taken straight from the input."""

from collections.abc import Iterator

import polars as pl
from confluent_kafka import Message

from benchmarks.streaming.load import TODAY
from benchmarks.streaming.service import Service, WrongTotalsError
from shelfcast.models.core.clock import DAY
from shelfcast.streams.kafka.cluster import Partition
from shelfcast.streams.kafka.outputs import from_batch
from shelfcast.streams.kafka.reading import PartitionReader
from tests.support.service import read_topic

STORE_ITEM = ["store_id", "item_id"]


def ends_of(service: Service, topic: str) -> dict[Partition, int]:
    return service.cluster.ends(service.cluster.partitions([topic]))


def read_from(service: Service, offsets: dict[Partition, int]) -> Iterator[Message]:
    """From these offsets to the partitions' present ends."""
    for partition, offset in list(offsets.items()):
        with PartitionReader(service.cluster, *partition) as reader:
            yield from reader.read(offset, reader.end)


def require_totals(name: str, found: pl.DataFrame, expected: pl.DataFrame) -> None:
    both = expected.join(
        found.select(*STORE_ITEM, found="units"), STORE_ITEM, "full", coalesce=True
    )
    wrong = both.filter(pl.col("units").fill_null(0) != pl.col("found").fill_null(0))
    if wrong.height:
        raise WrongTotalsError(
            f"{name} has wrong totals for {wrong.height:,} store-items:\n{wrong}"
        )


def require_ledger(service: Service, expected: pl.DataFrame) -> None:
    """Today's published sales are the input's, and nothing was refused."""
    topics = service.settings.topics
    if refused := sum(ends_of(service, topics.dead_letters).values()):
        raise WrongTotalsError(f"shelfcast refused {refused:,} events")
    batches = (from_batch(each.value()) for each in read_topic(service.settings, topics.tables))
    sales = pl.concat(frame for table, frame in batches if table == "daily_sales")
    today = sales.filter(pl.col("day").cast(pl.Int64) == TODAY // DAY)
    require_totals("shelfcast", today.sort("version").unique(STORE_ITEM, keep="last"), expected)


def require_recommendations(
    service: Service, since: dict[Partition, int], expected: pl.DataFrame
) -> int:
    """Every store-item that sold has a new recommendation. Returns how many were published."""
    keys = [message.key() for message in read_from(service, since)]
    wanted = expected.select(pl.concat_str(STORE_ITEM, separator="|").cast(pl.Binary)).to_series()
    if missing := (~wanted.is_in(pl.Series(keys, dtype=pl.Binary).implode())).sum():
        raise WrongTotalsError(f"shelfcast published nothing for {missing:,} store-items that sold")
    return len(keys)
