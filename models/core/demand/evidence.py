"""What each item sold against its baseline across the chain, in closed hours."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import EVIDENCE_DAYS
from shelfcast.models.core.kernels import (
    Flags,
    FlagTable,
    FloatCube,
    Floats,
    FloatTable,
    Int32s,
    Ints,
    IntTable,
    OutCube,
    OutTable,
    kernel,
)
from shelfcast.models.core.state.catalog import Catalog
from shelfcast.models.core.state.columns import Column, Columns, Per, shift_days
from shelfcast.models.core.state.part import ClosingRows, ClosingStores, Part
from shelfcast.models.core.state.rows import Rows
from shelfcast.models.core.state.stores import Stores

# `promoted` and `discount` are sums over stores of the baseline times each.
# The `recent_` two are `sold` and `baseline` with the day's earlier hours fading out.
_POOLED = ("sold", "baseline", "stores", "promoted", "discount", "recent_sold", "recent_baseline")
# `spikes` counts the stores whose daily total may hide a bulk purchase, and `excess` its units.
MEASURES = (*_POOLED, "spikes", "excess")
_RECENT, _SPIKES, _EXCESS = map(MEASURES.index, ("recent_sold", "spikes", "excess"))
EVIDENCE_SCHEMA = pl.Schema(
    {"item_id": pl.String, "day": pl.Int32, "through": pl.Int64}
    | dict.fromkeys(MEASURES, pl.Float32)
)
# Stores in other time zones can be a day apart.
SLOTS = EVIDENCE_DAYS + 2


def with_every_measure(evidence: pl.DataFrame) -> pl.DataFrame:
    """A message of an earlier release may lack some."""
    whole = evidence.with_columns(**{name: 0 for name in MEASURES if name not in evidence})
    return whole.select(EVIDENCE_SCHEMA.names()).cast(EVIDENCE_SCHEMA)


class _Reported(Columns):
    sold = Column("sold", np.float32, EVIDENCE_DAYS)
    baseline = Column("baseline", np.float32, EVIDENCE_DAYS)

    def age(self, which: Array) -> None:
        shift_days(self.sold, which)
        shift_days(self.baseline, which)


class _OfRow(_Reported):
    is_spike = Column("is_spike", bool, EVIDENCE_DAYS)

    def age(self, which: Array) -> None:
        super().age(which)
        shift_days(self.is_spike, which)

    def reports(self) -> tuple[Array, Array, Array]:
        return self.sold, self.baseline, self.is_spike


class _ByItem(Columns):
    # [slot, measure]. A day's slot is the day modulo SLOTS.
    own = Column("own", np.float32, SLOTS, fields=MEASURES)
    others = Column("others", np.float32, SLOTS, fields=MEASURES)


class _Untotalled(Columns):
    """By item, what rows have reported since `own` was summed. Empty unless a tick is in slices."""

    change = Column("change", np.float32, SLOTS, fields=MEASURES)


class _Slots(Columns):
    day = Column("day", np.int32, fill=-1)


@dataclass(frozen=True)
class Pooled:
    """[rows, days] in lag order; today's column runs to the last closed hour.

    `sold`, `baseline` and `stores` are the same item in other stores. `promoted` and `discount`
    are its mean promotion share and price cut over all stores, and the `recent_` two its
    latest hours in all stores. The rest are over all items.

    A spike that no second store shares counts as that store's baseline.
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


class DayOffers(NamedTuple):
    """Rows, so many days ago: whether each was promoted then, and by how much it was cut."""

    rows: Array
    lags: Array
    promoted: Array
    discount: Array


class Evidence(Part):
    def __init__(self, stores: Stores, rows: Rows, catalog: Catalog) -> None:
        self._stores, self._rows, self._catalog = stores, rows, catalog
        self.of_row = _OfRow("evidence", Per.STORE_ITEM)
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

    def report(self, rows: Array, sold: Array, baseline: Array, is_spike: Array) -> None:
        new = (sold, baseline, is_spike)
        if len(self.untotalled):
            slots = self._stores.today[self._rows.store[rows]] % SLOTS
            change = _summed(*new) - _summed(*(v[rows, 0] for v in self.of_row.reports()))
            np.add.at(self.untotalled.change, (self._rows.item[rows], slots), change)
        for column, values in zip(self.of_row.reports(), new, strict=True):
            column[rows, 0] = values

    def total_stores(self, stores: Array, rows: Array) -> None:
        """Sum what the `rows` of these stores have reported of today."""
        of_row, of_store = self.of_row, self.of_store
        reported = (self._rows.store, of_row.sold, of_row.baseline)
        _total_stores(stores, rows, *reported, of_store.sold, of_store.baseline)

    def rows_on(self, day: int) -> tuple[Array, Array]:
        """The rows whose store has reached `day` and still remembers it, and how long ago it is."""
        lags = (self._stores.today - day)[self._rows.store]
        rows = np.flatnonzero((lags >= 0) & (lags < EVIDENCE_DAYS))
        return rows, lags[rows]

    def total_items(self, day: int, through: int, offers: DayOffers) -> None:
        """Sum what the rows have reported of that day."""
        if self._claim(day):
            reported = (self._rows.item, *self.of_row.reports())
            _total_items(*offers, *reported, day % SLOTS, self.of_item.own)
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
        totals = with_every_measure(totals)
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
        sums = np.empty((len(_POOLED), len(rows), days), np.float32)
        of_item, of_row = (
            (self.of_item.own, self.of_item.others, self.untotalled.change),
            self.of_row.reports(),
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


def _summed(sold: Array, baseline: Array, is_spike: Array) -> Array:
    """[rows, MEASURES]. The offers and the latest hours wait for `total_items`."""
    sums = np.zeros((len(sold), len(MEASURES)), np.float32)
    sums[:, 0], sums[:, 1], sums[:, 2] = sold, baseline, baseline > 0
    sums[:, _SPIKES], sums[:, _EXCESS] = is_spike, (sold - baseline) * is_spike
    return sums


@kernel
def _total_stores(
    stores: Ints,
    rows: Ints,
    store_of: Int32s,
    sold: FloatTable,
    baseline: FloatTable,
    store_sold: OutTable,
    store_baseline: OutTable,
) -> None:
    sums = np.zeros((len(store_sold), 2))
    for row in rows:
        sums[store_of[row], 0] += sold[row, 0]
        sums[store_of[row], 1] += baseline[row, 0]
    for store in stores:
        store_sold[store, 0], store_baseline[store, 0] = sums[store, 0], sums[store, 1]


@kernel
def _total_items(
    rows: Ints,
    lags: Int32s,
    promoted: Flags,
    discount: Floats,
    item_of: Int32s,
    sold: FloatTable,
    baseline: FloatTable,
    is_spike: FlagTable,
    slot: int,
    own: OutCube,
) -> None:
    """`own` is [items, slots, MEASURES]."""
    sums = np.zeros((len(own), len(MEASURES)))
    for n in range(len(rows)):
        row, lag = rows[n], lags[n]
        item, usual = item_of[row], baseline[row, lag]
        sums[item, 0] += sold[row, lag]
        sums[item, 1] += usual
        sums[item, 2] += usual > 0
        sums[item, 3] += usual * promoted[n]
        sums[item, 4] += usual * discount[n]
        if is_spike[row, lag]:
            sums[item, _SPIKES] += 1
            sums[item, _EXCESS] += sold[row, lag] - usual
    for item in range(len(own)):
        totals = own[item, slot]
        earlier = totals[0], totals[1]
        recent = totals[_RECENT], totals[_RECENT + 1]
        for measure in range(len(MEASURES)):
            totals[measure] = sums[item, measure]
        # What is left reaches back about a quarter of the trading so far.
        fade = min(earlier[1] / max(totals[1], 1e-6), 1) ** 3
        for measure in range(2):
            faded = recent[measure] * fade + totals[measure] - earlier[measure]
            totals[_RECENT + measure] = max(faded, 0)


@kernel
def _leave_out(
    rows: Ints,
    stores: Ints,
    items: Ints,
    slots: IntTable,
    own: FloatCube,
    others: FloatCube,
    untotalled: FloatCube,
    row_sold: FloatTable,
    row_baseline: FloatTable,
    is_spike: FlagTable,
    out: OutCube,
) -> None:
    """[_POOLED, rows, days], as `Pooled` has them. A day's slot is -1 if none holds it."""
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
            if total[_SPIKES] == 1:
                total[_RECENT] = max(total[_RECENT] - total[_EXCESS], 0)
            if slot >= 0 and item < len(untotalled):
                for measure in range(untotalled.shape[2]):
                    total[measure] += untotalled[item, slot, measure]
            if total[_SPIKES] == 1 and not is_spike[row, lag]:
                total[0] -= total[_EXCESS]
            elsewhere = max(total[2] - (row_baseline[row, lag] > 0), 0)
            known = elsewhere > 0
            out[0, n, lag] = max(total[0] - row_sold[row, lag], 0) * known
            out[1, n, lag] = max(total[1] - row_baseline[row, lag], 0) * known
            out[2, n, lag] = elsewhere
            out[3, n, lag], out[4, n, lag] = total[3] / everywhere, total[4] / everywhere
            out[5, n, lag], out[6, n, lag] = total[5] * known, total[6] * known
