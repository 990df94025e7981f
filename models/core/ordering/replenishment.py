"""Draft and final orders for a shard's store-items.

Each row proposes an order, each supplier's proposals are fitted to its limits, and finals are
then placed.
"""

from collections.abc import Callable

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import FOREVER
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.forecasting.forecast import Forecast
from shelfcast.models.core.ordering.drafted import Drafted
from shelfcast.models.core.ordering.groups import Groups
from shelfcast.models.core.ordering.inventory import StockAndOrders, row_alerts
from shelfcast.models.core.ordering.limits import Verdict, fit
from shelfcast.models.core.ordering.listings import Listings
from shelfcast.models.core.ordering.order_table import OrderTables
from shelfcast.models.core.ordering.order_table import order_ids as order_ids
from shelfcast.models.core.ordering.timetable import Timetable
from shelfcast.models.core.ordering.weighing import Weighed, Weigher
from shelfcast.models.core.state.part import Part


class Replenishment(Part):
    def __init__(self, world: World) -> None:
        self._world = world
        self.inventory, self.timetable = StockAndOrders(world), Timetable(world)
        self.listings = Listings(world, self.inventory)
        self.groups = Groups(world, self.inventory, self.timetable)
        self._weigher = Weigher(world, self.inventory, self.timetable)
        self._tables = OrderTables(world)
        # The cases that a person has seen and approved for rows and days, or -1.
        self.approved: Callable[[Array, Array], Array] = lambda rows, _: np.full(len(rows), -1)
        self.record_sales = self.inventory.record_sales
        self.record_inventory = self.inventory.record
        self.close_day = self.inventory.close_day
        self.next_freeze = self.timetable.next_freeze

    def record_overrides(self, events: pl.DataFrame, rows: Array) -> pl.DataFrame:
        """Returns alerts for those that find no order to change."""
        self.inventory.record_overrides(events, rows)
        days = events["delivery_date"].to_physical().to_numpy()
        missed = ~self.timetable.has_draft(rows, days)
        events = events.filter(missed)
        message = "An override for " + events["delivery_date"].cast(pl.String)
        message += " has no effect: that order is already frozen, or nothing is delivered then."
        at = events["at"].to_numpy()
        return row_alerts(self._world, "ignored_override", rows[missed], at, message)

    def empty_shelves(self, rows: Array | None = None) -> Array:
        """Per row, by default for all: by its stock, or because the item is unavailable."""
        rows = np.arange(len(self._world.rows)) if rows is None else rows
        empty: Array = self.inventory.empty_shelves(rows) | self.listings.unsupplied(rows)
        return empty

    def finalize(self, rows: Array, forecast: Forecast, wall: int | None) -> pl.DataFrame:
        """The final orders of `freezing` rows, in whole accounts. It changes nothing."""
        weighed = self._weigher.weigh(rows, forecast, self.approved, final_at=wall or 0)
        return self._tables.of(weighed, *self._constrain(weighed, None))

    def close(self, rows: Array, finals: pl.DataFrame) -> None:
        """These deliveries get no other final order."""
        days = finals["delivery_date"].to_physical().to_numpy()
        self.timetable.finals.issue(rows, self._world.today_of(rows), days)

    def place(self, rows: Array, finals: pl.DataFrame) -> None:
        """Close the deliveries, and enter their final orders in the order book."""
        self.close(rows, finals)
        days = finals["delivery_date"].to_physical().to_numpy()
        thousandths = np.rint(finals["units"].to_numpy() * 1000).astype(np.int64)
        self.inventory.place_finals(rows, days, thousandths, finals["hold"].to_numpy())

    def next_cutoffs(self, rows: Array) -> Array:
        """Each row's next cutoff that is not yet frozen; FOREVER where no final will come of it."""
        due, order_by = self.timetable.upcoming(rows)
        return np.where(due.possible & self._world.is_ordered(rows), order_by, FOREVER)

    def decide(
        self, rows: Array, forecast: Forecast, proposed: Array, drafted: Drafted | None = None
    ) -> pl.DataFrame:
        """Drafts. `proposed` is each row's last proposal, or -1. It changes only `drafted`, and
        without that, rows come in whole accounts."""
        weighed = self._weigher.weigh(rows, forecast, self.approved, proposed)
        cases, verdicts = self._constrain(weighed, drafted)
        if drafted:
            drafted.note_changes(rows, cases - weighed.proposal.cases)
        return self._tables.of(weighed, cases, verdicts)

    def _constrain(self, weighed: Weighed, drafted: Drafted | None) -> tuple[Array, Array]:
        """The cases within the suppliers' limits, and each row's verdict."""
        rows, proposal, accounts = (
            weighed.rows,
            weighed.proposal,
            self.groups.accounts(weighed.rows),
        )
        cases, verdicts = proposal.cases.copy(), np.full(len(rows), Verdict.FITS.value)
        if not len(places := np.flatnonzero(accounts >= 0)):
            return cases, verdicts
        held, unit_cost = weighed.held, weighed.fields["unit_cost"]
        if drafted and not (whole := self.groups.are_whole(accounts[places])).all():
            alone, places = places[~whole], places[whole]
            lines = proposal.lines(alone, accounts[alone], held, unit_cost)
            days = weighed.delivery_day[alone]
            cases[alone], verdicts[alone] = drafted.carry_over(rows[alone], days, lines)
        if len(places):
            ahead = proposal.terms.delivery[places]
            group, limits = self.groups.limits(rows[places], accounts[places], ahead)
            lines = proposal.lines(places, group, held, unit_cost)
            fitted = fit(lines, limits, proposal.cost(places, group, unit_cost))
            cases[places], verdicts[places] = fitted
            if drafted:
                drafted.note_fit(rows[places], lines, limits, *fitted)
        return cases, verdicts
