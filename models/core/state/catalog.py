"""What the catalog says about each item, chain-wide and in each store."""

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY
from shelfcast.models.core.state.codes import ItemStatus, WeekdayBit, by_name
from shelfcast.models.core.state.columns import Column, Columns
from shelfcast.models.core.state.item_facts import Fields, ItemFacts
from shelfcast.models.core.state.names import Names, pair_keys
from shelfcast.models.core.state.part import Part
from shelfcast.models.core.state.statuses import Changes, StatusChanges
from shelfcast.models.core.state.suppliers import Suppliers, as_text

MAX_ITEMS = 1_000_000
_LABELS = ("name", "department", "category")
_ITEMS = ("like_item_id", "sells_as")
# Every field is held as a number: a label, an item, a supplier or a schedule by its number,
# `status` by its code, `order_days` as a sum of weekday bits, `order_cutoff` as minutes after
# midnight, and a date in days. `unavailable_until` is twice its milliseconds, plus 1 if local.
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
    "freshest_share",
    "fill_rate",
    "supplier_id",
    "schedule",
    "listed_from",
    "listed_to",
    "unavailable_until",
    "must_stock",
)
_SCHEDULING = ("supplier_id", "schedule", "lead_time_days", "order_days", "order_cutoff")
_ALIASING = ("sells_as", "ingredients")
_RANGING = ("listed_from", "listed_to", "unavailable_until")
_STATUS = FIELDS.index("status")
_MAX_ALIAS_DEPTH = 4


class _Entries(ItemFacts):
    values = Column("values", np.float64, fill=np.nan, fields=FIELDS)
    stated_at = Column("stated_at", np.uint32, fields=FIELDS)  # seconds


class _Statements(Columns):
    """How many events have stated a schedule or a supplier, and a range. Ticks act on a change."""

    schedules = Column("schedules", np.int64)
    ranges = Column("ranges", np.int64)


class Restatements:
    """Counts statements, so that what is derived from them is redone only for their items."""

    def __init__(self) -> None:
        self.latest = self._of_all = 0
        self._by_item = np.zeros(1, np.int64)

    def note(self, items: Array) -> None:
        if len(items):
            self.latest += 1
            # The last place stays 0, and stands for all items that are newer.
            if (lacking := items.max() + 2 - len(self._by_item)) > 0:
                self._by_item = np.pad(self._by_item, (0, lacking))
            self._by_item[items] = self.latest

    def note_all(self) -> None:
        self.latest = self._of_all = self.latest + 1

    def since(self, count: int, items: Array) -> Array:
        restated: Array = np.maximum(self._by_item, self._of_all) > count
        return restated.take(items, mode="clip")


class Catalog(Part):
    def __init__(self) -> None:
        self.ids = Names("item_ids", MAX_ITEMS)
        self.labels = Names("labels", 4 * MAX_ITEMS)
        self.entries = _Entries("catalog")
        self.suppliers = Suppliers()
        self.status_changes = StatusChanges("status_changes")
        self.statements = _Statements("catalog_statements", size=1)
        # Changes whenever an entry does, for those who cache what they derive.
        self.revision = 0
        # Of an item's supplier or schedule, or of whether it is ordered at all.
        self.resupplied = Restatements()

    def restored(self) -> None:
        self.revision += 1
        self.resupplied.note_all()

    def update(self, stores: Array, items: Array, at: Array, events: pl.DataFrame) -> None:
        clock = pl.col("order_cutoff").str.split(":")
        numbers = events.with_columns(
            *self._numbered(events, _LABELS, self.labels),
            *self._numbered(events, _ITEMS, self.ids),
            *self._numbered(events, ("supplier_id",), self.suppliers.ids),
            *self._numbered(
                events.select(as_text("schedule")), ("schedule",), self.suppliers.lists
            ),
            listed=1,
            unavailable_until=pl.col("unavailable_until") * 2 + pl.col("unavailable_until_local"),
            status=pl.col("status").replace_strict(by_name(ItemStatus), return_dtype=pl.Int64),
            order_days=pl.col("order_days")
            .list.unique()
            .list.eval(pl.element().replace_strict(by_name(WeekdayBit), return_dtype=pl.Int64))
            .list.sum(),
            order_cutoff=clock.list.get(0).cast(pl.Int64) * 60 + clock.list.get(1).cast(pl.Int64),
        )
        values = numbers.select(pl.col(FIELDS).to_physical().cast(pl.Float64)).to_numpy()
        status = values[:, _STATUS]
        if (dated := events["valid_from"].is_not_null().to_numpy() & ~np.isnan(status)).any():
            starts, is_local = events.filter(dated).select("valid_from", "valid_from_local")
            when = (starts.to_numpy(), is_local.to_numpy(), at[dated])
            self.status_changes.state(Changes(stores[dated], items[dated], *when, status[dated]))
            values = np.where(dated[:, None] & (np.arange(len(FIELDS)) == _STATUS), np.nan, values)
        self.entries.merge(pair_keys(stores, items), at // 1000, values)
        scheduling = _stating(events, _SCHEDULING)
        self.statements.schedules[0] += scheduling.sum()
        self.statements.ranges[0] += _stating(events, _RANGING).sum()
        self.revision += 1
        self.resupplied.note(items[scheduling])
        # An alias may close a cycle, or lengthen a chain, of other barcodes.
        if _stating(events, _ALIASING).any():
            self.resupplied.note_all()

    def update_suppliers(self, stores: Array, at: Array, events: pl.DataFrame) -> Array:
        """Returns each event's supplier."""
        self.statements.schedules[0] += events.height
        self.revision += 1
        self.resupplied.note_all()
        return self.suppliers.update(stores, at, events)

    def forget_old(self, today: int) -> None:
        """A change of status that has taken effect in every time zone becomes the plain status."""
        if not self.status_changes.size:
            return
        old = self.status_changes.take_before((today - 1) * DAY)
        values = np.full((len(old.status), len(FIELDS)), np.nan)
        values[:, _STATUS] = old.status
        since = np.maximum(old.starts, old.stated_at) // 1000
        self.entries.merge(pair_keys(old.stores, old.items), since, values)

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
        return self.fields(stores, items)[name]

    def fields(self, stores: Array, items: Array) -> Fields:
        return Fields(self.entries, stores, items)

    def is_stated(self, name: str) -> bool:
        """Whether any entry states a field."""
        return bool(self.entries.is_stated[:, self.entries.places[name]].any())

    def supplier_of(self, stores: Array, items: Array) -> Array:
        """A number in `suppliers.ids`, or -1."""
        numbers: Array = np.fmax(self.field("supplier_id", stores, items), -1).astype(np.int32)
        return numbers

    def plain_status(self, stores: Array, items: Array) -> tuple[Array, Array]:
        """The undated status of exactly these pairs, or NaN, and when it was stated."""
        entries = self.entries.find(keys := pair_keys(stores, items))
        stated_at = self.entries.stated_at[entries, _STATUS].astype(np.int64) * 1000
        return self.entries.get(keys, _STATUS), stated_at * (entries >= 0)

    def stating(self, name: str) -> tuple[Array, Array]:
        """The stores (-1 is the chain) and items of the entries that state a field."""
        keys = self.entries.key[~np.isnan(self.entries.values[:, FIELDS.index(name)])]
        return (keys >> 32) - 1, keys & 0xFFFFFFFF

    def sold_as(self, stores: Array, items: Array) -> tuple[Array, Array]:
        """The item that each barcode sells as, and how many units. A cycle sells as itself."""
        targets, factors = items.copy(), np.ones(len(items))
        moving = np.arange(len(items) if self.is_stated("sells_as") else 0)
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


def _stating(events: pl.DataFrame, fields: tuple[str, ...]) -> Array:
    return events.select(pl.any_horizontal(pl.col(fields).is_not_null())).to_series().to_numpy()
