"""The pool: each item's evidence summed over shards."""

import polars as pl

from shelfcast.models.core.demand.evidence import (
    EVIDENCE_SCHEMA,
    MEASURES,
    SLOTS,
    with_every_measure,
)


class Pool:
    """Evidence is absolute, so a repeat is harmless and the pool needs no checkpoint."""

    def __init__(self, shards: int) -> None:
        self._shards = shards
        self._latest: dict[int, pl.DataFrame] = {}
        self._changed: set[int] = set()

    def receive(self, shard: int, evidence: pl.DataFrame) -> None:
        """Any part of what a shard's `take_evidence` gave, in any order."""
        evidence = with_every_measure(evidence).with_columns(shard=pl.lit(shard, pl.Int32))
        for (day,), fresh in evidence.group_by("day"):
            known = pl.concat([self._latest.get(day, fresh.clear()), fresh])
            self._latest[day] = known.sort("through", maintain_order=True).unique(
                ["shard", "item_id"], keep="last"
            )
            self._changed.add(day)
        # By arrival, not by date: one store with a wrong date must not evict the real days.
        for day in list(self._latest)[: -2 * SLOTS]:
            del self._latest[day]

    def take_totals(self) -> dict[int, pl.DataFrame]:
        """For each shard, the other shards' totals on the days that changed: a record's `chain`."""
        changed = [self._latest[day] for day in sorted(self._changed) if day in self._latest]
        self._changed = set()
        if not changed:
            return {}
        evidence = pl.concat(changed).sort("shard")
        totals = {
            shard: evidence.filter(pl.col("shard") != shard)
            .group_by("item_id", "day")
            .agg(pl.col("through").max(), pl.col(MEASURES).sum())
            .cast(EVIDENCE_SCHEMA)
            for shard in range(self._shards)
        }
        return {shard: frame for shard, frame in totals.items() if frame.height}
