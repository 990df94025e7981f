"""What each item sold against its baseline across the chain, in closed hours."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array, sum_by
from shelfcast.models.core.clock import EVIDENCE_DAYS
from shelfcast.models.core.kernels import FloatCube, FloatTable, Ints, Of, OutCube, kernel
from shelfcast.models.core.state.catalog import Catalog
from shelfcast.models.core.state.columns import Column, Columns, Per, shift_days
from shelfcast.models.core.state.part import ClosingRows, ClosingStores, Part
from shelfcast.models.core.state.rows import Rows
from shelfcast.models.core.state.stores import Stores

# `promoted` and `discount` are sums over stores of the baseline times each.
# The `recent_` two are `sold` and `baseline` with the day's earlier hours fading out.
MEASURES = ("sold", "baseline", "stores", "promoted", "discount", "recent_sold", "recent_baseline")
EVIDENCE_SCHEMA = pl.Schema(
    {"item_id": pl.String, "day": pl.Int32, "through": pl.Int64}
    | dict.fromkeys(MEASURES, pl.Float32)
)
# Stores in other time zones can be a day apart.
SLOTS = EVIDENCE_DAYS + 2


class _Reported(Columns):
    sold = Column("sold", np.float32, EVIDENCE_DAYS)
    baseline = Column("baseline", np.float32, EVIDENCE_DAYS)

    def age(self, which: Array) -> None:
        shift_days(self.sold, which)
        shift_days(self.baseline, which)


class _ByItem(Columns):
    # [slot, measure]. A day's slot is the day modulo SLOTS.
    own = Column("own", np.float32, SLOTS, fields=MEASURES)
    others = Column("others", np.float32, SLOTS, fields=MEASURES)


class _Untotalled(Columns):
    """By item, what rows have reported since `own` was summed. Empty unless a tick is in slices."""

    change = Column("change", np.float32, SLOTS, fields=MEASURES[:3])


class _Slots(Columns):
    day = Column("day", np.int32, fill=-1)


@dataclass(frozen=True)
class Pooled:
    """[rows, days] in lag order; today's column runs to the last closed hour.

    `sold`, `baseline` and `stores` are the same item in other stores. `promoted` and `discount`
    are its mean promotion share and price cut over all stores, and the `recent_` two its
    latest hours in all stores. The rest are over all items.
    """

    sold: Array
    baseline: Array
    stores: Array
    promoted: Array
    discount: Array
    recent_sold: Array
    recent_baseline: Array
    store_sold: Array
    store_baseline: Array


class Evidence(Part):
    def __init__(self, stores: Stores, rows: Rows, catalog: Catalog) -> None:
        self._stores, self._rows, self._catalog = stores, rows, catalog
        self.of_row = _Reported("evidence", Per.STORE_ITEM)
        self.of_store = _Reported("store_evidence", Per.STORE)
        self.of_item = _ByItem("item_evidence", Per.ITEM)
        self.untotalled = _Untotalled("untotalled_evidence")
        self.slots = _Slots("evidence_slots", size=SLOTS)
        self._unsent: dict[int, int] = {}

    def _claim(self, day: int) -> bool:
        """Give `day` its slot, unless a later day holds it."""
        slot = day % SLOTS
        if self.slots.day[slot] < day:
            self.slots.day[slot] = day
            for side in ("own", "others"):
                self.of_item[side][:, slot] = 0
        return bool(self.slots.day[slot] == day)

    def total_later(self) -> None:
        """The reports that follow are read before `total_items`, and a store that left its new
        report out of the old sum would take its own sales from the others'."""
        self.untotalled.grow(len(self.of_item))

    def report(self, rows: Array, sold: Array, baseline: Array) -> None:
        if len(self.untotalled):
            slots = self._stores.today[self._rows.store[rows]] % SLOTS
            before = self.of_row.sold[rows, 0], self.of_row.baseline[rows, 0]
            change = _summed(sold, baseline) - _summed(*before)
            np.add.at(self.untotalled.change, (self._rows.item[rows], slots), change)
        self.of_row.sold[rows, 0], self.of_row.baseline[rows, 0] = sold, baseline

    def total_stores(self, stores: Array, rows: Array) -> None:
        """Sum what the `rows` of these stores have reported of today."""
        for name in ("sold", "baseline"):
            sums = sum_by(self._rows.store[rows], self.of_row[name][rows, 0], len(self._stores))
            self.of_store[name][stores, 0] = sums[stores]

    def rows_on(self, day: int) -> tuple[Array, Array]:
        """The rows whose store has reached `day` and still remembers it, and how long ago it is."""
        lags = (self._stores.today - day)[self._rows.store]
        rows = np.flatnonzero((lags >= 0) & (lags < EVIDENCE_DAYS))
        return rows, lags[rows]

    def total_items(self, day: int, through: int, promoted: Array, discount: Array) -> None:
        """Sum what `rows_on(day)` reported; `promoted` and `discount` are theirs."""
        rows, lags = self.rows_on(day)
        sold, baseline = self.of_row.sold[rows, lags], self.of_row.baseline[rows, lags]
        if not self._claim(day):
            return
        cube, items = self.of_item.own, self._rows.item[rows]
        measures = (sold, baseline, baseline > 0, baseline * promoted, baseline * discount)
        sums = cube[:, day % SLOTS]
        earlier = sums[:, :2].copy()
        for place, values in enumerate(measures):
            sums[:, place] = sum_by(items, values, len(cube))
        # What is left reaches back about a quarter of the trading so far.
        fade = np.minimum(earlier[:, 1:] / np.maximum(sums[:, 1:2], 1e-6), 1) ** 3
        sums[:, -2:] = np.maximum(sums[:, -2:] * fade + sums[:, :2] - earlier, 0)
        self._unsent[day] = through

    def take_unsent(self) -> pl.DataFrame:
        """This shard's totals for the days that changed, for the pool."""
        frames = [pl.DataFrame(schema=EVIDENCE_SCHEMA)]
        for day, through in self._unsent.items():
            if self.slots.day[day % SLOTS] == day:
                sums = self.of_item.own[:, day % SLOTS]
                head = {
                    "item_id": self._catalog.ids_of(np.arange(len(sums))),
                    "day": day,
                    "through": through,
                }
                frame = pl.DataFrame(head | dict(zip(MEASURES, sums.T, strict=True)))
                frames.append(frame.cast(EVIDENCE_SCHEMA))
        self._unsent = {}
        return pl.concat(frames)

    def receive(self, totals: pl.DataFrame, now: int) -> Array:
        """Take the other shards' totals, for hours that ended here too. Returns their items."""
        # A record of an earlier release may lack a measure.
        totals = totals.with_columns(**{name: 0 for name in MEASURES if name not in totals})
        items = self._catalog.item_numbers(totals["item_id"])
        days, values = totals["day"].to_numpy(), totals.select(MEASURES).to_numpy()
        usable = (items >= 0) & (totals["through"].to_numpy() <= now)
        for day in np.unique(days[usable]).tolist():
            if self._claim(day):
                chosen, others = usable & (days == day), self.of_item.others[:, day % SLOTS]
                others[items[chosen]] = values[chosen]
        return items[usable]

    def age_rows(self, day: ClosingRows) -> None:
        self.of_row.age(day.rows)

    def age_stores(self, day: ClosingStores) -> None:
        self.of_store.age(day.stores)

    def pooled(self, rows: Array, days: int = EVIDENCE_DAYS) -> Pooled:
        stores, items = self._rows.store[rows], self._rows.item[rows]
        slots = self._slots(days)
        sums = np.empty((len(MEASURES), len(rows), days), np.float32)
        of_item, of_row = (
            (self.of_item.own, self.of_item.others, self.untotalled.change),
            (self.of_row.sold, self.of_row.baseline),
        )
        _leave_out(rows, stores, items, slots, *of_item, *of_row, sums)
        of_store = (
            self.of_store[name][:, :days].take(stores, axis=0) for name in ("sold", "baseline")
        )
        return Pooled(*sums, *of_store)

    def stores_yesterday(self, rows: Array) -> Array:
        """How many stores are known to have offered each row's item on its yesterday."""
        slots, items = self._slots(2)[self._rows.store[rows], 1], self._rows.item[rows]
        cell = (items, slots, MEASURES.index("stores"))
        count: Array = (self.of_item.own[cell] + self.of_item.others[cell]) * (slots >= 0)
        return count

    def _slots(self, days: int) -> Array:
        """[stores, days] in lag order; -1 for a day that no slot holds."""
        dates = self._stores.today[:, None] - np.arange(days)
        return np.where(self.slots.day[dates % SLOTS] == dates, dates % SLOTS, -1)


def _summed(sold: Array, baseline: Array) -> Array:
    return np.stack([sold, baseline, baseline > 0], axis=1, dtype=np.float32)


@kernel
def _leave_out(
    rows: Ints,
    stores: Ints,
    items: Ints,
    slots: Annotated[Array, Of(np.int64, 2)],
    own: FloatCube,
    others: FloatCube,
    untotalled: FloatCube,
    row_sold: FloatTable,
    row_baseline: FloatTable,
    out: OutCube,
) -> None:
    """[MEASURES, rows, days], as `Pooled` has them. A day's slot is -1 if none holds it."""
    total = np.empty(len(MEASURES), np.float32)
    for n in range(len(rows)):
        row, item = rows[n], items[n]
        for lag in range(slots.shape[1]):
            slot = slots[stores[n], lag]
            for measure in range(len(MEASURES)):
                total[measure] = (own[item, slot, measure] + others[item, slot, measure]) * (
                    slot >= 0
                )
            everywhere = max(total[1], 1e-6)
            if slot >= 0 and item < len(untotalled):
                for measure in range(untotalled.shape[2]):
                    total[measure] += untotalled[item, slot, measure]
            elsewhere = max(total[2] - (row_baseline[row, lag] > 0), 0)
            known = elsewhere > 0
            out[0, n, lag] = max(total[0] - row_sold[row, lag], 0) * known
            out[1, n, lag] = max(total[1] - row_baseline[row, lag], 0) * known
            out[2, n, lag] = elsewhere
            out[3, n, lag], out[4, n, lag] = total[3] / everywhere, total[4] / everywhere
            out[5, n, lag], out[6, n, lag] = total[5] * known, total[6] * known
