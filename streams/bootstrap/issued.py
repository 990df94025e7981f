"""How far the state that a bootstrap replaces had come with its final orders."""

from collections.abc import Iterator, Mapping
from itertools import islice

import polars as pl

from shelfcast.models.core.clock import DAY, NEVER
from shelfcast.models.core.log.pacer import CLOCK_SKEW
from shelfcast.streams.kafka.cluster import Cluster, Partition
from shelfcast.streams.kafka.reading import PartitionReader

# More than the last one, since a replay publishes older orders again.
_FINALS_READ = 20_000


class Issued:
    """`latest` is the last instant at which any order became final, or NEVER. A service that
    stopped during a freeze, or had a shard down, has left some stores behind that."""

    def __init__(self, cluster: Cluster) -> None:
        partitions = cluster.partitions([cluster.settings.topics.final_orders])
        starts, ends = cluster.starts(partitions), cluster.ends(partitions)
        tails = {each: max(starts[each], ends[each] - _FINALS_READ) for each in partitions}
        self.latest = int(_by_store(cluster, tails)["at"].to_numpy().max(initial=NEVER))
        # An order is written after its freeze. Only the last day's are read, as they are many.
        since = cluster.first_since(partitions, self.latest - DAY - CLOCK_SKEW)
        has_expired = any(0 < starts[each] == offset for each, offset in since.items())
        self._least = self.latest if has_expired else max(self.latest - DAY, NEVER)
        self._stores = _by_store(cluster, since)
        # A shard that caught up may have written a whole tail of older orders after the latest.
        self.latest = int(self._stores["at"].to_numpy().max(initial=self.latest))

    def of(self, store_ids: pl.Series) -> pl.Series:
        """For each store, an instant after which it has had no final order."""
        stores = store_ids.to_frame("store_id")
        found = stores.join(self._stores, "store_id", "left", maintain_order="left")["at"]
        return found.fill_null(self._least).clip(lower_bound=self._least)


def _by_store(cluster: Cluster, starts: Mapping[Partition, int]) -> pl.DataFrame:
    """Each `store_id` from these offsets on, and `at` what instant it last had a final order."""
    text, found = pl.col("text").str, [pl.DataFrame(schema={"store_id": str, "at": int})]
    at = text.json_path_match("$.as_of").str.to_datetime("%+", strict=False).dt.epoch("ms")
    messages = _messages(cluster, starts)
    while batch := list(islice(messages, _FINALS_READ)):
        orders = pl.DataFrame({"text": batch})
        found.append(orders.select(store_id=text.json_path_match("$.store_id"), at=at).unique())
    return pl.concat(found).drop_nulls("at").group_by("store_id").max()


def _messages(cluster: Cluster, starts: Mapping[Partition, int]) -> Iterator[str]:
    for partition, start in starts.items():
        with PartitionReader(cluster, *partition) as reader:
            for message in reader.read(start, reader.end):
                yield (message.value() or b"").decode(errors="replace")
