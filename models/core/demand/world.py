"""Everything a shard knows about its stores and their shoppers."""

from dataclasses import dataclass

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import NEVER
from shelfcast.models.core.demand.baseline import Baseline
from shelfcast.models.core.demand.evidence import Evidence
from shelfcast.models.core.demand.hours import before
from shelfcast.models.core.demand.ledger import Ledger
from shelfcast.models.core.demand.neighbours import Neighbours
from shelfcast.models.core.demand.shelves import FULL, Shelves
from shelfcast.models.core.demand.traffic import Traffic, Verdict
from shelfcast.models.core.state.calendar import StoreCalendar
from shelfcast.models.core.state.catalog import Catalog
from shelfcast.models.core.state.columns import Column, Columns, Part
from shelfcast.models.core.state.dedup import Seen
from shelfcast.models.core.state.displays import Displays
from shelfcast.models.core.state.prices import Prices
from shelfcast.models.core.state.rows import Rows
from shelfcast.models.core.state.stores import Stores


class _Progress(Columns):
    last_tick = Column(np.int64, fill=NEVER)
    # Bootstrap has counted everything before this instant.
    sealed_until = Column(np.int64, fill=NEVER)
    sealed_locally = Column(bool)
    # An earlier state has issued the final orders up to this instant.
    finals_through = Column(np.int64, fill=NEVER)


@dataclass(frozen=True)
class Today:
    """Per row: demand so far, the share of a day in which it could show, and the share gone by."""

    sold: Array
    exposure: Array
    elapsed: Array


class World(Part):
    def __init__(self) -> None:
        self.progress = _Progress(1)
        self.seen = Seen()
        self.stores = Stores()
        self.catalog = Catalog()
        self.rows = Rows()
        self.calendar = StoreCalendar(self.stores)
        self.prices = Prices(self.stores, self.rows)
        self.displays = Displays(self.stores, self.rows)
        self.ledger = Ledger()
        self.traffic = Traffic(self.stores, self.calendar)
        self.shelves = Shelves(self.stores, self.rows, self.ledger)
        self.baseline = Baseline(self.rows, self.catalog)
        self.neighbours = Neighbours()
        self.evidence = Evidence(self.stores, self.rows, self.catalog)

    def grow(self) -> None:
        """Give every table its rows for new stores, items and store-items."""
        if len(self.stores.ids) > len(self.stores):
            self.stores.clocks.grow(len(self.stores.ids))
            self.traffic.trade.grow(len(self.stores))
            self.calendar.changed()
        self.evidence.grow()
        stores = self.rows.store[len(self.ledger.sales) :]
        if len(stores):
            self.ledger.add_rows(self.stores.clocks.today[stores])
            self.baseline.usual.append(shape=self.traffic.trade.shape[stores])
            self.shelves.shelf.grow(len(self.rows))
            self.neighbours.grow(len(self.rows))
            self.prices.grow()
            self.displays.grow()

    def ordered(self, rows: Array) -> Array:
        own: Array = rows[self.is_ordered(rows)]
        return own

    def is_ordered(self, rows: Array) -> Array:
        """False for a barcode that sells as another item."""
        items = self.rows.item[rows]
        own: Array = self.catalog.sold_as(self.rows.store[rows], items)[0] == items
        return own

    def judge(self, rows: Array) -> tuple[Verdict, Array]:
        """The verdict on the rows' stores, and each row's place in it."""
        present = np.zeros(len(self.stores), bool)
        stores = self.rows.store[rows]
        present[stores] = True
        return self.traffic.judge(np.flatnonzero(present)), (np.cumsum(present) - 1)[stores]

    def today(self, rows: Array, verdict: Verdict, places: Array) -> Today:
        shape = self.baseline.usual.shape[rows].astype(np.float32)
        sold = self.ledger.sales.demand[rows, 0] / np.float32(1000)
        visible = before(verdict.observed_hour)[places]
        hidden = np.flatnonzero(self.shelves.shelf.hidden[rows].view(np.uint64).any(axis=1))
        visible[hidden] -= np.minimum(1 - self.shelves.visible(rows[hidden]), visible[hidden])

        # What sells at a markdown says nothing about demand at the full price.
        owners, start, end = self.prices.markdowns(rows)
        if len(owners):
            marked, which = np.unique(owners, return_inverse=True)
            part = np.zeros((len(marked), 24), np.float32)
            np.maximum.at(part, which, before(end) - before(start))
            by_hour = self.ledger.sales.demand_by_hour[rows[marked]] / np.float32(1000)
            whole_day = self.traffic.trade.whole_day[self.rows.store[rows[marked]], 0]
            part[whole_day] = np.einsum("nh,nh->n", part, shape[marked])[whole_day, None] > 0
            sold[marked] -= np.einsum("nh,nh->n", by_hour, part)
            visible[marked] *= 1 - part

        # Half-precision shares do not add up to exactly 1.
        total = shape.sum(axis=1)
        elapsed = np.einsum("nh,nh->n", shape, before(verdict.hour)[places]) / total
        return Today(np.maximum(sold, 0), np.einsum("nh,nh->n", shape, visible) / total, elapsed)

    def history(
        self, rows: Array, verdict: Verdict, places: Array, today: Today
    ) -> tuple[Array, Array]:
        """Demand and exposure, [rows, HISTORY_DAYS] in lag order; both 0 where a day is unknown."""
        exposure = self.shelves.shelf.seen[rows] * (verdict.exposure / np.float32(FULL))[places]
        exposure[:, 0] *= today.exposure
        age = self.stores.clocks.today[self.rows.store[rows]] - self.ledger.sales.first_day[rows]
        young = np.flatnonzero(age < exposure.shape[1])
        exposure[young] *= np.arange(exposure.shape[1]) <= age[young, None]
        sold = np.maximum(self.ledger.sales.demand[rows], 0).astype(np.float32)
        sold /= np.float32(1000)
        sold[:, 0] = today.sold
        sold *= exposure > 0
        return sold, exposure
