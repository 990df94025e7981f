"""Everything a shard knows about its stores and their shoppers."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array, matches
from shelfcast.models.core.clock import HISTORY_DAYS, MINUTE, NEVER
from shelfcast.models.core.demand.baseline import Baseline
from shelfcast.models.core.demand.bulk import BulkPurchases
from shelfcast.models.core.demand.day_shares import FULL, read_days, share_today
from shelfcast.models.core.demand.evidence import DayOffers, Evidence
from shelfcast.models.core.demand.hourly_shapes import HourlyShapes
from shelfcast.models.core.demand.hours import before
from shelfcast.models.core.demand.ledger import Ledger
from shelfcast.models.core.demand.neighbours import Neighbours
from shelfcast.models.core.demand.shelves import Shelves
from shelfcast.models.core.demand.traffic import Traffic, Verdict
from shelfcast.models.core.kernels import HALVES
from shelfcast.models.core.state.barcode_totals import BarcodeTotals
from shelfcast.models.core.state.calendar import StoreCalendar
from shelfcast.models.core.state.catalog import Catalog
from shelfcast.models.core.state.columns import Column, Columns, Per
from shelfcast.models.core.state.dedup import Seen
from shelfcast.models.core.state.displays import Displays
from shelfcast.models.core.state.part import Part
from shelfcast.models.core.state.prices import Prices, is_named, price_ratio
from shelfcast.models.core.state.quotas import Quotas
from shelfcast.models.core.state.recipes import Recipes
from shelfcast.models.core.state.rows import Rows
from shelfcast.models.core.state.stores import Stores
from shelfcast.models.core.state.uplifts import Uplifts

# Once an uplift is over, its days count for this much: a planner's error must not outlast it.
_PAST_UPLIFT_WEIGHT = np.float32(0.1)
# Under this factor, sales say nothing about an ordinary day.
_SMALLEST_UPLIFT = 0.2
# A sale this little after the last tick has happened; a later one has a wrong date.
_TILL_LEAD = 10 * MINUTE


class _Progress(Columns):
    last_tick = Column("last_tick", np.int64, fill=NEVER)
    # Bootstrap has counted everything before this instant.
    sealed_until = Column("sealed_until", np.int64, fill=NEVER)
    sealed_locally = Column("sealed_locally", bool)
    # An earlier state has issued the final orders up to this instant.
    finals_through = Column("finals_through", np.int64, fill=NEVER)


@dataclass(frozen=True)
class Today:
    """Per row: demand so far, the share of a day in which it could show, and the share gone by."""

    sold: Array
    exposure: Array
    elapsed: Array


class World(Part):
    def __init__(self) -> None:
        self.progress = _Progress("progress", size=1)
        self.seen = Seen()
        self.stores = Stores()
        self.catalog = Catalog()
        self.rows = Rows("store_items")
        self.calendar = StoreCalendar(self.stores)
        self.prices = Prices(self.stores, self.rows)
        self.displays = Displays(self.stores, self.rows)
        self.quotas = Quotas(self.rows, self.prices, self.displays, self.calendar)
        self.recipes, self.barcodes = Recipes(self.catalog), BarcodeTotals()
        self.uplifts = Uplifts(self.stores, self.rows, self.catalog)
        self.ledger = Ledger(self.stores, self.rows)
        self.traffic = Traffic(self.stores, self.calendar)
        self.shelves = Shelves(self.stores, self.rows, self.ledger)
        self.baseline = Baseline(self.rows, self.catalog, self.ledger)
        self.bulk = BulkPurchases(self.ledger, self.baseline)
        self.hours = HourlyShapes(
            self.stores, self.rows, self.calendar, self.ledger, self.traffic, self.baseline
        )
        self.neighbours = Neighbours("neighbours", Per.STORE_ITEM)
        self.evidence = Evidence(self.stores, self.rows, self.catalog)

    def sizes(self) -> dict[Per, int]:
        stores, items = len(self.stores.ids), len(self.catalog.ids)
        return {Per.STORE_ITEM: len(self.rows), Per.STORE: stores, Per.ITEM: items}

    def ids(self, rows: Array) -> dict[str, pl.Series]:
        return {
            "store_id": self.stores.ids_of(self.rows.store[rows]),
            "item_id": self.catalog.ids_of(self.rows.item[rows]),
        }

    def id_hashes(self, rows: Array) -> tuple[Array, Array]:
        stores, items = self.stores.ids, self.catalog.ids
        return stores.hashes[self.rows.store[rows]], items.hashes[self.rows.item[rows]]

    def today_of(self, rows: Array) -> Array:
        return self.stores.today.take(self.rows.store[rows])

    def as_of(self, rows: Array) -> Array:
        return self.stores.as_of.take(self.rows.store[rows])

    def catalog_field(self, name: str, rows: Array) -> Array:
        """NaN where the catalog is silent."""
        return self.catalog.field(name, self.rows.store[rows], self.rows.item[rows])

    def ordered(self, rows: Array) -> Array:
        own: Array = rows[self.is_ordered(rows)]
        return own

    def is_ordered(self, rows: Array) -> Array:
        """False for a barcode that sells as another item, and for an item with ingredients."""
        return self.are_ordered(self.rows.store[rows], self.rows.item[rows])

    def are_ordered(self, stores: Array, items: Array) -> Array:
        """The same for pairs, where a store of -1 is the chain."""
        own: Array = self.catalog.sold_as(stores, items)[0] == items
        return own & ~self.recipes.has_recipe(stores, items)

    def offers_on(self, rows: Array, lags: Array) -> DayOffers:
        """Each row's offer so many days ago. Today's comes from the plan."""
        history = self.prices.history
        price, offer = history.price[rows, lags], history.offer[rows, lags]
        reference, current = history.reference[rows], lags == 0
        offers = self.prices.plan(rows[current], 1)
        price[current], offer[current] = offers.price[:, 0], offers.offer[:, 0]
        reference[current] = self.prices.reference(rows[current], offers)
        discount = 1 - np.minimum(price_ratio(price, offer, reference), 2)
        return DayOffers(rows, lags, is_named(offer), discount)

    def sold_past_midnight(self, rows: Array, after: Array) -> Array:
        """Units sold after each row's instant that wait only for their store's day to turn."""
        ahead, units = self.ledger.ahead, np.zeros(len(rows))
        if len(ahead):
            due = np.flatnonzero(ahead.at <= self.progress.last_tick[0] + _TILL_LEAD)
            lines, places = matches(ahead.row[due], rows)
            lines = due[lines]
            left = (ahead.at[lines] > after[places]) & (ahead.void | (ahead.thousandths > 0))[lines]
            units += np.bincount(places, ahead.thousandths[lines] * left, len(rows)) / 1000
        return units

    def judge(self, rows: Array) -> tuple[Verdict, Array]:
        """The verdict on the rows' stores, and each row's place in it."""
        present = np.zeros(len(self.stores), bool)
        stores = self.rows.store[rows]
        present[stores] = True
        return self.traffic.judge(np.flatnonzero(present)), (np.cumsum(present) - 1)[stores]

    def today(
        self, rows: Array, verdict: Verdict, places: Array, without_uplift: bool = True
    ) -> Today:
        """Without a planner's uplift, so that nothing learns what is already added on top."""
        sold = self.ledger.demand_today(rows).astype(np.float32) / np.float32(1000)

        # What sells at a markdown says nothing about demand at the full price.
        owners, start, end = self.prices.markdowns(rows)
        part, places_in_part = np.zeros((1, 24), np.float32), np.zeros(len(rows), np.int64)
        if len(owners):
            marked, which = np.unique(owners, return_inverse=True)
            part = np.zeros((len(marked) + 1, 24), np.float32)
            cheap, places_in_part[marked] = part[1:], np.arange(len(marked)) + 1
            np.maximum.at(cheap, which, before(end) - before(start))
            by_hour = self.ledger.by_hour(rows[marked]) / np.float32(1000)
            whole_day = self.traffic.sent_totals(self.rows.store[rows[marked]])
            shape = self.hours.shape(rows[marked])
            cheap[whole_day] = np.einsum("nh,nh->n", cheap, shape)[whole_day, None] > 0
            sold[marked] -= np.einsum("nh,nh->n", by_hour, cheap)

        exposure, elapsed = np.empty((2, len(rows)), np.float32)
        shelf = (self.shelves.shelf.hidden, self.ledger.sales.demand_by_hour)
        shapes = (self.hours.of_row.shape.view(np.uint16), HALVES)
        hours = (places, verdict.observed_hour, verdict.hour)
        share_today(rows, *shapes, *shelf, *hours, places_in_part, part, exposure, elapsed)
        sold = np.maximum(sold, 0)
        if (uplift := self.uplifts.factors(rows, 0, 1)) is not None and without_uplift:
            sold, exposure = _without(uplift[:, 0], sold, exposure)
        return Today(sold, exposure, elapsed)

    def history(
        self, rows: Array, verdict: Verdict, places: Array, today: Today
    ) -> tuple[Array, Array]:
        """Demand and exposure, [rows, HISTORY_DAYS] in lag order; both 0 where a day is unknown."""
        sold, exposure = np.empty((2, len(rows), HISTORY_DAYS), np.float32)
        stored = (self.ledger.sales.demand, self.shelves.shelf.seen)
        age = self.today_of(rows) - self.ledger.first_day(rows)
        read_days(rows, *stored, verdict.exposure / np.float32(FULL), places, age, sold, exposure)
        sold /= np.float32(1000)
        exposure[:, 0] *= today.exposure
        sold[:, 0] = today.sold * (exposure[:, 0] > 0)
        if (uplift := self.uplifts.factors(rows, 1 - HISTORY_DAYS, HISTORY_DAYS)) is not None:
            past, now = uplift[:, -2::-1], uplift[:, -1:]
            weight = np.where((past == 1) | (past == now), np.float32(1), _PAST_UPLIFT_WEIGHT)
            sold[:, 1:], exposure[:, 1:] = _without(
                past, sold[:, 1:] * weight, exposure[:, 1:] * weight
            )
        return sold, exposure


def _without(uplift: Array, sold: Array, exposure: Array) -> tuple[Array, Array]:
    telling = uplift >= _SMALLEST_UPLIFT
    return sold * telling / np.maximum(uplift, _SMALLEST_UPLIFT), exposure * telling
