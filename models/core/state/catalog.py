"""What the catalog says about each item, chain-wide and in each store."""

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.state.codes import ItemStatus, WeekdayBit, by_name
from shelfcast.models.core.state.columns import Column
from shelfcast.models.core.state.names import Facts, Names, pair_keys
from shelfcast.models.core.state.part import Part

MAX_ITEMS = 1_000_000
_LABELS = ("name", "department", "category")
_ITEMS = ("like_item_id", "sells_as")
# Every field is held as a number: a label or an item by its number, `status` by its code,
# `order_days` as a sum of weekday bits, `order_cutoff` as minutes after midnight.
FIELDS = (
    *_LABELS,
    *_ITEMS,
    "listed",
    "status",
    "factor",
    "case_size",
    "min_cases",
    "max_cases",
    "shelf_life_days",
    "lead_time_days",
    "order_days",
    "order_cutoff",
    "unit_cost",
    "service_level",
)
_MAX_ALIAS_DEPTH = 4


class _Entries(Facts):
    values = Column("values", np.float64, fill=np.nan, fields=FIELDS)
    stated_at = Column("stated_at", np.uint32, fields=FIELDS)  # seconds


class Catalog(Part):
    def __init__(self) -> None:
        self.ids = Names("item_ids", MAX_ITEMS)
        self.labels = Names("labels", 4 * MAX_ITEMS)
        self.entries = _Entries("catalog")
        # Changes whenever an entry does, for those who cache what they derive.
        self.revision = 0
        self._has_aliases = False

    def restored(self) -> None:
        self.revision += 1
        self._has_aliases = not np.isnan(self.entries.values[:, FIELDS.index("sells_as")]).all()

    def update(self, stores: Array, items: Array, at: Array, events: pl.DataFrame) -> None:
        clock = pl.col("order_cutoff").str.split(":")
        numbers = events.with_columns(
            *self._numbered(events, _LABELS, self.labels),
            *self._numbered(events, _ITEMS, self.ids),
            listed=1,
            status=pl.col("status").replace_strict(by_name(ItemStatus), return_dtype=pl.Int64),
            order_days=pl.col("order_days")
            .list.unique()
            .list.eval(pl.element().replace_strict(by_name(WeekdayBit), return_dtype=pl.Int64))
            .list.sum(),
            order_cutoff=clock.list.get(0).cast(pl.Int64) * 60 + clock.list.get(1).cast(pl.Int64),
        )
        values = numbers.select(pl.col(FIELDS).cast(pl.Float64)).to_numpy()
        self.entries.merge(pair_keys(stores, items), at // 1000, values)
        self.revision += 1
        self._has_aliases |= events["sells_as"].null_count() < events.height

    @staticmethod
    def _numbered(events: pl.DataFrame, fields: tuple[str, ...], names: Names) -> list[pl.Series]:
        # Event by event, so that numbers do not depend on where a batch ends.
        texts = events.select(pl.concat_list(fields).explode()).to_series()
        numbers = names.add(texts).reshape(-1, len(fields))
        return [pl.Series(f, numbers[:, i]).replace(-1, None) for i, f in enumerate(fields)]

    def item_numbers(self, ids: pl.Series) -> Array:
        return self.ids.find(ids)

    def ids_of(self, items: Array) -> pl.Series:
        return self.ids.text_of(items)

    def field(self, name: str, stores: Array, items: Array) -> Array:
        """NaN where the catalog is silent."""
        return self.entries.for_store(stores, items, FIELDS.index(name))

    def fields(self, stores: Array, items: Array) -> dict[str, Array]:
        return dict(zip(FIELDS, self.entries.for_store(stores, items).T, strict=True))

    def sold_as(self, stores: Array, items: Array) -> tuple[Array, Array]:
        """The item that each barcode sells as, and how many units. A cycle sells as itself."""
        targets, factors = items.copy(), np.ones(len(items))
        moving = np.arange(len(items) if self._has_aliases else 0)
        for _ in range(_MAX_ALIAS_DEPTH + 1):
            if not len(moving):
                break
            parents = self.field("sells_as", stores[moving], targets[moving])
            is_alias = ~np.isnan(parents) & (parents != targets[moving])
            moving, parents = moving[is_alias], parents[is_alias]
            factors[moving] *= np.nan_to_num(
                self.field("factor", stores[moving], targets[moving]), nan=1
            )
            targets[moving] = parents
        targets[moving], factors[moving] = items[moving], 1
        return targets, factors

    def labels_of(self, stores: Array, items: Array) -> pl.DataFrame:
        """Rows of the `items` table: the chain's names, or a store's where the chain has none."""
        chain, own = (self.fields(scope, items) for scope in (np.full_like(stores, -1), stores))
        names = {
            name: self.labels.text_of(np.where(np.isnan(chain[name]), own[name], chain[name]))
            for name in _LABELS
        }
        stated = self.entries.stated_at[self.entries.find(pair_keys(stores, items))].max(axis=1)
        labels = pl.DataFrame(
            {"item_id": self.ids.text_of(items), "updated_at": stated.astype(np.int64) * 1000}
            | names
        )
        named = labels.filter(pl.any_horizontal(pl.col(_LABELS).is_not_null()))
        return named.unique("item_id", keep="last", maintain_order=True)
