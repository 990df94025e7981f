"""Which shard's log an event goes to."""

from dataclasses import replace

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.hashing import stable_hashes
from shelfcast.models.core.log.events import Events
from shelfcast.models.core.log.record import Record


def shard_of(store_ids: pl.Series, shards: int) -> Array:
    return (stable_hashes(store_ids) % np.uint64(shards)).astype(np.intp)


def route(record: Record, shards: int) -> list[Record]:
    """One record per shard. Ticks, model changes and chain-wide events go to all of them."""
    if shards == 1:
        return [record]
    tables: list[dict[str, pl.DataFrame]] = [{} for _ in range(shards)]
    for kind, frame in record.events.tables.items():
        homes = shard_of(frame["store_id"], shards)
        chain_wide = frame["store_id"].is_null().to_numpy()
        for shard in range(shards):
            chosen = np.flatnonzero((homes == shard) | chain_wide)
            if len(chosen):
                tables[shard][kind] = frame[chosen]
    return [replace(record, events=Events(own)) for own in tables]
