"""Each row's proposal for its next order, with all that speaks against placing it unseen."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HORIZON_DAYS, NEVER
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.forecasting.forecast import Forecast
from shelfcast.models.core.ordering.inventory import StockAndOrders
from shelfcast.models.core.ordering.limits import Verdict
from shelfcast.models.core.ordering.outlook import Outlook, outlook
from shelfcast.models.core.ordering.proposal import Proposal, propose
from shelfcast.models.core.ordering.ranges import Ranges, Standing
from shelfcast.models.core.ordering.reasons import Reason, holds
from shelfcast.models.core.ordering.rule import Terms
from shelfcast.models.core.ordering.scenarios import Demand
from shelfcast.models.core.ordering.terms import terms_of
from shelfcast.models.core.ordering.timetable import Timetable

# An order is implausible beyond this many times the usual demand until the next delivery.
IMPLAUSIBLE_FACTOR = 12
# A person may know better, so an override must also be this many times the recommendation.
IMPLAUSIBLE_OVERRIDE_FACTOR = 4
_VERDICTS = {
    Verdict.RAISED.value: Reason.SUPPLIER_MINIMUM,
    Verdict.CUT.value: Reason.SUPPLIER_MAXIMUM,
    Verdict.WAITS.value: Reason.SUPPLIER_WAIT,
}


@dataclass(frozen=True)
class Weighed:
    """One value a row."""

    rows: Array
    is_final: bool
    fields: Mapping[str, Array]
    order_by: Array
    delivery_day: Array
    terms: Terms
    stock: Outlook
    demand: Demand
    standing: Standing
    override: Array  # cases, or -1
    approved: Array  # cases, or -1
    proposal: Proposal
    doubts: dict[Reason, Array]  # an override settles these
    alarms: dict[Reason, Array]  # and these it does not

    @property
    def held(self) -> Array:
        """Whether each order would be held if it had some cases."""
        doubted = holds(self.doubts) | holds(self.stock.doubts_if_ordering)
        held: Array = holds(self.alarms) | self.proposal.automatic & doubted
        return held

    def reasons(self, cases: Array, verdicts: Array) -> dict[Reason, Array]:
        """Where each applies, once the suppliers' limits have left these cases."""
        proposal, terms, standing = self.proposal, self.terms, self.standing
        quantity, automatic, some = proposal.quantity, proposal.automatic, cases > 0
        ruled = self.doubts | {
            Reason.MINIMUM: quantity.adjustment > 0,
            Reason.MAXIMUM: quantity.adjustment < 0,
            Reason.SHORT_LIFE: terms.shelf_life < terms.next_delivery - terms.delivery,
            Reason.UNPROFITABLE: quantity.unprofitable & ~some,
            Reason.DISPLAY: (quantity.presentation > 0) & (quantity.surplus == 0) & some,
            Reason.FIRST_FILL: standing.first_fill & (proposal.required > 0),
            Reason.MUST_STOCK: ~standing.first_fill & (proposal.required > quantity.cases),
            Reason.RUN_DOWN: proposal.ending,
        }
        for reason, where in self.stock.doubts_if_ordering.items():
            ruled[reason] = ruled[reason] | where & some if reason in ruled else where & some
        return {
            **dict(zip(ruled, np.array(list(ruled.values())) & automatic, strict=True)),
            **{reason: verdicts == verdict for verdict, reason in _VERDICTS.items()},
            Reason.SUPPLIER_LIMIT: (verdicts == Verdict.BROKEN.value) & (cases != self.approved),
            Reason.OVERRIDE: proposal.active & ~automatic,
            **standing.stops,
            **self.alarms,
            # An order that waits for its supplier's minimum leaves nothing to look at.
            Reason.IMPLAUSIBLE: self.alarms[Reason.IMPLAUSIBLE] & some,
        }


class Weigher:
    def __init__(self, world: World, inventory: StockAndOrders, timetable: Timetable) -> None:
        self._world, self._inventory, self._timetable = world, inventory, timetable

    def weigh(
        self,
        rows: Array,
        forecast: Forecast,
        approvals: Callable[[Array, Array], Array],
        previous_cases: Array | None = None,
        final_at: int | None = None,
    ) -> Weighed:
        """A draft has `previous_cases`, and a final order the time at which it comes out."""
        world, is_final = self._world, final_at is not None
        stores = world.rows.store[rows]
        fields = world.catalog.fields(stores, world.rows.item[rows])
        due, order_by = self._timetable.upcoming(rows, including_now=is_final)
        terms, days = terms_of(world, rows, fields, due), max(int(due.second.max()), HORIZON_DAYS)
        stock = outlook(world, self._inventory, rows, forecast, terms, days)
        demand = Demand(forecast.quantiles, forecast.daily, days)
        standing = Ranges(world, rows, fields).on(due.first)
        standing.stops[Reason.ALIAS] = ~world.is_ordered(rows)
        standing.stops[Reason.NO_DELIVERY] = ~due.possible
        stock.published["count_value"] *= ~standing.stopped
        day = world.stores.today[stores] + due.first
        override, approved = self._inventory.orders.overrides(rows, day), approvals(rows, day)
        proposal = propose(demand, stock.supply, terms, standing, override, previous_cases)
        doubts = stock.doubts | {
            Reason.NO_SALES: world.stores.sales_through(stores) == NEVER,
            # The smallest order of a first fill does not rest on the forecast.
            Reason.NOTHING_ALIKE: world.baseline.is_guessed(rows)
            & (proposal.cases > proposal.required),
            Reason.NOT_IN_CATALOG: np.isnan(fields["listed"]),
        }
        alarms = {
            Reason.IMPLAUSIBLE: _is_implausible(proposal, forecast) & (proposal.cases != approved),
            Reason.LATE: order_by < (final_at or 0),
        }
        return Weighed(
            rows, is_final, fields, order_by, day, terms, stock, demand, standing, override,
            approved, proposal, doubts, alarms,
        )  # fmt: skip


def _is_implausible(proposal: Proposal, forecast: Forecast) -> Array:
    cases, terms = proposal.cases, proposal.terms
    usual = IMPLAUSIBLE_FACTOR * forecast.baseline * (terms.next_delivery - terms.delivery)
    large: Array = (cases * terms.case_size > usual) & (cases > np.maximum(terms.min_cases, 2))
    large &= proposal.automatic | (cases > IMPLAUSIBLE_OVERRIDE_FACTOR * proposal.recommended)
    return large
