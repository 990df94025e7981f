"""What planners expect that no price or calendar shows: factors on demand, by scope and day."""

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array, last_per_group, matches
from shelfcast.models.core.clock import DAY, HISTORY_DAYS
from shelfcast.models.core.hashing import stable_hashes
from shelfcast.models.core.state.catalog import Catalog
from shelfcast.models.core.state.columns import Column, Columns
from shelfcast.models.core.state.names import pair_keys
from shelfcast.models.core.state.part import Part
from shelfcast.models.core.state.rows import Rows
from shelfcast.models.core.state.schedule import days_covered, span_columns
from shelfcast.models.core.state.stores import Stores

_ANY = -1


class _Statements(Columns):
    store = Column("store", np.int32)
    item = Column("item", np.int32)
    # A hash of its name, or 0. It plays no part beside an item.
    category = Column("category", np.uint32)
    identity = Column("identity", np.uint64)
    # A hash of `uplift_id` alone, or 0, and whether the statement withdraws all that have it.
    name = Column("name", np.uint64)
    recalls = Column("recalls", bool)
    stated_at = Column("stated_at", np.int64)
    start = Column("start", np.int64)
    end = Column("end", np.int64)
    # Bit 0: `start` is on the store's wall clock. Bit 1: `end` is.
    local = Column("local", np.uint8)
    factor = Column("factor", np.float32)


class Uplifts(Part):
    """Uplifts never multiply each other. Within a scope the latest statement holds, and the
    narrowest scope whose factor is not 1 wins: an item, a category, then everything, each in
    one store before the chain."""

    def __init__(self, stores: Stores, rows: Rows, catalog: Catalog) -> None:
        self._stores, self._rows, self._catalog = stores, rows, catalog
        self.stated = _Statements("uplifts")

    def update(self, stores: Array, items: Array, at: Array, events: pl.DataFrame) -> Array:
        """Returns the rows that these, or the statements that they replace, are about."""
        table, start = self.stated, len(self.stated)
        by_category = events["category"].is_not_null().to_numpy() & (items == _ANY)
        # An id is the planner's own, and may stand on the lines of many stores and items.
        scope = pl.col("store_id", "item_id", "category").fill_null("")
        name = pl.coalesce("uplift_id", pl.concat_str("valid_from", "valid_to", separator=" "))
        named = events["uplift_id"].is_not_null().to_numpy()
        recalls = named & (stores == _ANY) & (items == _ANY) & ~by_category
        recalls &= events["factor"].to_numpy() == 1
        parts = pl.concat_str(scope, name, pl.Series(recalls), separator="\n")
        identity = events.select(parts).to_series()
        table.append(
            store=stores,
            item=items,
            category=stable_hashes(events["category"]).astype(np.uint32) * by_category,
            identity=stable_hashes(identity),
            name=stable_hashes(events["uplift_id"]) * named,
            recalls=recalls,
            factor=events["factor"].to_numpy(),
            **span_columns(events, at),
        )
        everyone = np.arange(len(self._rows))
        reached = [places for places, _ in self._pairs(everyone, np.arange(start, len(table)))]
        groups = np.unique(table.identity, return_inverse=True)[1]
        table.keep(np.sort(last_per_group(groups, table.stated_at)))
        self._drop_recalled()
        return np.concatenate([everyone[:0], *reached])

    def _drop_recalled(self) -> None:
        table = self.stated
        recalls = np.flatnonzero(table.recalls)
        older, which = matches(table.name, table.name[recalls])
        turn = np.argsort(np.argsort(table.stated_at, kind="stable"))
        table.keep(~np.isin(np.arange(len(table)), older[turn[older] < turn[recalls[which]]]))

    def factors(self, rows: Array, first: int, days: int) -> Array | None:
        """[rows, days] from today + `first`; None if no uplift is about any of the rows."""
        table, clock, factors = self.stated, self._stores, None
        for places, stated in self._pairs(rows, np.argsort(table.stated_at, kind="stable")):
            stores = self._rows.store[rows[places]]
            start, end = (
                np.where(table.local[stated] & bit > 0, edge, clock.to_local(stores, edge))
                for bit, edge in ((1, table.start[stated]), (2, table.end[stated]))
            )
            first_day, end_day = days_covered(start, end)
            day = clock.today[stores, None] + np.arange(first, first + days)
            covers = (first_day[:, None] <= day) & (day < end_day[:, None]) & (start < end)[:, None]
            # A row's pairs are together, and in the order in which they were stated.
            heads = np.flatnonzero(np.diff(places, prepend=-1))
            latest = np.maximum.reduceat(covers * np.arange(1, len(places) + 1)[:, None], heads)
            own = np.append(np.float32(1), table.factor[stated])[latest]
            factors = np.ones((len(rows), days), np.float32) if factors is None else factors
            factors[places[heads]] = np.where(own == 1, factors[places[heads]], own)
        return factors

    def today(self, rows: Array) -> Array:
        factors = self.factors(rows, 0, 1)
        return np.ones(len(rows), np.float32) if factors is None else factors[:, 0]

    def _pairs(self, rows: Array, stated: Array) -> list[tuple[Array, Array]]:
        """By scope, widest first: places in `rows`, and those of `stated` that are about them."""
        if not len(stated):
            return []
        table, stores, items = self.stated, self._rows.store[rows], self._rows.item[rows]
        labels = np.nan_to_num(self._catalog.field("category", stores, items), nan=-1).astype(int)
        names = self._catalog.labels
        categories = np.append(names.hashes.astype(np.uint32), 0)[labels]
        by_item, category = table.item[stated] != _ANY, table.category[stated]
        subjects = np.where(by_item, table.item[stated], category)
        pairs = []
        for of_kind, own in (
            (~by_item & (category == 0), np.zeros_like(items)),
            (category != 0, categories),
            (by_item, items),
        ):
            for where, in_store in ((_ANY, False), (stores, True)):
                chosen = np.flatnonzero(of_kind & ((table.store[stated] != _ANY) == in_store))
                if len(chosen):
                    theirs = pair_keys(table.store[stated[chosen]], subjects[chosen])
                    places, which = matches(pair_keys(where, own), theirs)
                    pairs += [(places, stated[chosen[which]])] * (len(places) > 0)
        return pairs

    def forget_old(self, today: int) -> None:
        table, oldest = self.stated, (today - HISTORY_DAYS - 1) * DAY
        table.keep(np.maximum(table.end, table.stated_at) > oldest)
