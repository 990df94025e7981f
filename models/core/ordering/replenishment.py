"""Draft and final orders for a shard's store-items.

Each row proposes an order, each supplier's proposals are fitted to its limits, and finals are
then placed.
"""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import FOREVER, HORIZON_DAYS, NEVER
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.forecasting.forecast import Forecast
from shelfcast.models.core.ordering.drafted import Drafted
from shelfcast.models.core.ordering.groups import Groups
from shelfcast.models.core.ordering.inventory import StockAndOrders, row_alerts
from shelfcast.models.core.ordering.limits import Verdict, fit
from shelfcast.models.core.ordering.listings import Listings
from shelfcast.models.core.ordering.outlook import outlook
from shelfcast.models.core.ordering.proposal import Proposal, propose
from shelfcast.models.core.ordering.ranges import Ranges
from shelfcast.models.core.ordering.reasons import HOLDING, Reason, hold_and_reasons
from shelfcast.models.core.ordering.scenarios import CHANCES, Demand
from shelfcast.models.core.ordering.terms import terms_of
from shelfcast.models.core.ordering.timetable import Timetable
from shelfcast.models.core.state.part import Part
from shelfcast.schemas.columnar import INSTANT

# An order is implausible beyond this many times the usual demand until the next delivery.
IMPLAUSIBLE_FACTOR = 12
# A person may know better, so an override must also be this many times the recommendation.
IMPLAUSIBLE_OVERRIDE_FACTOR = 4
_PUBLISHED_CHANCES = {"demand_p50": 0.5, "demand_p80": 0.8, "demand_p95": 0.95}
_VERDICTS = {
    Verdict.RAISED: Reason.SUPPLIER_MINIMUM,
    Verdict.CUT: Reason.SUPPLIER_MAXIMUM,
    Verdict.WAITS: Reason.SUPPLIER_WAIT,
    Verdict.BROKEN: Reason.SUPPLIER_LIMIT,
}


def order_ids(store_ids: pl.Series, item_ids: pl.Series, delivery_days: Array) -> pl.Series:
    """STORE:ITEM:DATE. A colon or percent sign in an id is escaped, so no two orders share one."""
    days, which = np.unique(delivery_days, return_inverse=True)
    dates = pl.Series(days.astype("datetime64[D]").astype(str).tolist()).gather(which)
    ids = pl.DataFrame({"store": store_ids, "item": item_ids, "date": dates})
    escaped = pl.col("store", "item").str.replace_many([":", "%"], ["%3A", "%25"])
    return ids.select(pl.concat_str(escaped, "date", separator=":")).to_series()


def _units(values: Array) -> Array:
    return np.round(values.astype(np.float64), 3) + 0.0


def _optional(values: Array) -> pl.Series:
    return pl.Series(values, nan_to_null=True)


def _holds(applies: Mapping[Reason, Array]) -> Array:
    holds: Array = np.any([where for why, where in applies.items() if why in HOLDING], axis=0)
    return holds


class Replenishment(Part):
    def __init__(self, world: World) -> None:
        self._world = world
        self.inventory, self.timetable = StockAndOrders(world), Timetable(world)
        self.listings = Listings(world, self.inventory)
        self.groups = Groups(world, self.inventory, self.timetable)
        self._drafted = Drafted(world, self.groups)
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

    def empty_shelves(self) -> Array:
        """Per row: by its stock, or because the item is unavailable."""
        empty = self.inventory.empty_shelves()
        empty |= self.listings.unsupplied(np.arange(len(empty)))
        return empty

    def finalize(self, rows: Array, forecast: Forecast, wall: int | None) -> pl.DataFrame:
        """The final orders of `freezing` rows, in whole accounts. It changes nothing."""
        return self._orders(rows, forecast, None, final_at=wall or 0)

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

    def draft_chunks(self, rows: Array, size: int) -> Iterator[Array]:
        """The rows to `decide`, and then once more those whose supplier's order has changed."""
        yield from self.groups.chunks(rows, size)
        yield from self.groups.chunks(self._drafted.take_unsettled(), size)

    def decide(self, rows: Array, forecast: Forecast, previous_cases: Array) -> pl.DataFrame:
        """Drafts. `previous_cases` is -1 where there was none. It changes nothing stored."""
        if (self.groups.accounts(rows) >= 0).any():
            previous_cases = previous_cases - self._drafted.last.change[rows] * (
                previous_cases >= 0
            )
        return self._orders(rows, forecast, previous_cases, final_at=None)

    def _constrain(
        self, rows: Array, proposal: Proposal, held: Array, unit_cost: Array, is_draft: bool
    ) -> tuple[Array, Array]:
        """The cases within the suppliers' limits, and each row's verdict."""
        cases, verdicts = proposal.cases.copy(), np.full(len(rows), Verdict.FITS)
        accounts, ahead = self.groups.accounts(rows), proposal.terms.delivery
        if not len(places := np.flatnonzero(accounts >= 0)):
            return cases, verdicts
        if is_draft:
            own, last = rows[places], self._drafted.last
            lines = proposal.lines(places, accounts[places], held, unit_cost)
            whole = self._drafted.note(own, self._world.today_of(own) + ahead[places], lines)
            cases[places] = np.maximum(lines.cases + last.change[own], 0)
            verdicts[places], places = last.verdict[own], places[whole]
        if len(places):
            group, limits = self.groups.limits(rows[places], accounts[places], ahead[places])
            lines = proposal.lines(places, group, held, unit_cost)
            cost = proposal.cost(places, group, unit_cost)
            cases[places], verdicts[places] = fit(lines, limits, cost)
        if is_draft:
            last.change[rows], last.verdict[rows] = cases - proposal.cases, verdicts
        return cases, verdicts

    def _orders(
        self, rows: Array, forecast: Forecast, previous_cases: Array | None, final_at: int | None
    ) -> pl.DataFrame:
        world, size = self._world, len(rows)
        stores, items = world.rows.store[rows], world.rows.item[rows]
        today, fields = world.stores.today[stores], world.catalog.fields(stores, items)
        due, order_by = self.timetable.upcoming(rows, including_now=final_at is not None)
        terms, days = terms_of(world, rows, fields, due), max(int(due.second.max()), HORIZON_DAYS)
        stock = outlook(world, self.inventory, rows, forecast, terms, days)
        demand = Demand(forecast.quantiles, forecast.daily, days)
        standing = Ranges(world, rows, fields).on(due.first)
        stops = standing.stops
        stops |= {Reason.ALIAS: ~world.is_ordered(rows), Reason.NO_DELIVERY: ~due.possible}
        override = self.inventory.orders.overrides(rows, today + due.first)
        proposal = propose(demand, stock.supply, terms, standing, override, previous_cases)
        quantity, automatic = proposal.quantity, proposal.automatic

        plausible = IMPLAUSIBLE_FACTOR * forecast.baseline * (due.second - due.first)
        implausible = proposal.cases * terms.case_size > plausible
        implausible &= proposal.cases > np.maximum(terms.min_cases, 2)
        implausible &= automatic | (
            proposal.cases > IMPLAUSIBLE_OVERRIDE_FACTOR * proposal.recommended
        )
        approved = self.approved(rows, today + due.first)
        implausible &= proposal.cases != approved
        doubts = stock.doubts | {
            Reason.NO_SALES: world.stores.sales_through(stores) == NEVER,
            Reason.NOT_IN_CATALOG: np.isnan(fields["listed"]),
        }
        alarms = {Reason.IMPLAUSIBLE: implausible, Reason.LATE: order_by < (final_at or 0)}
        held = _holds(alarms) | automatic & (_holds(doubts) | _holds(stock.doubts_if_ordering))
        cases, verdicts = self._constrain(
            rows, proposal, held, fields["unit_cost"], is_draft=final_at is None
        )
        verdicts[(verdicts == Verdict.BROKEN) & (cases == approved)] = Verdict.FITS
        units = cases * terms.case_size

        for reason, where in stock.doubts_if_ordering.items():
            doubts[reason] = doubts.get(reason, False) | where & (cases > 0)
        stocked = proposal.required > quantity.cases
        doubts |= {
            Reason.MINIMUM: quantity.adjustment > 0,
            Reason.MAXIMUM: quantity.adjustment < 0,
            Reason.SHORT_LIFE: terms.shelf_life < due.second - due.first,
            Reason.UNPROFITABLE: quantity.unprofitable & (cases == 0),
            Reason.DISPLAY: (quantity.presentation > 0) & (quantity.surplus == 0) & (cases > 0),
            Reason.FIRST_FILL: standing.first_fill & (proposal.required > 0),
            Reason.MUST_STOCK: ~standing.first_fill & stocked,
            Reason.RUN_DOWN: proposal.ending,
        }
        hold, reasons = hold_and_reasons(
            {reason: where & automatic for reason, where in doubts.items()}
            | {reason: verdicts == verdict for verdict, reason in _VERDICTS.items()}
            | {Reason.OVERRIDE: proposal.active & ~automatic}
            | stops
            | alarms
        )

        parts = {
            name: _units(getattr(quantity, name))
            for name in ("cover_demand", "safety_stock", "presentation", "usable_stock", "surplus")
        }
        adjustment = _units(quantity.adjustment + (cases - quantity.cases) * terms.case_size)
        # The rounding takes up what is lost in the third decimal, so the parts add up exactly.
        explained = sum(parts.values()) - 2 * parts["usable_stock"] + adjustment
        until_next = demand.scenarios_before(due.second)
        store_ids, item_ids = world.ids(rows).values()
        return pl.DataFrame(
            {
                "order_id": order_ids(store_ids, item_ids, today + due.first),
                "order_by": pl.Series(order_by).cast(INSTANT),
                "delivery_date": (today + due.first).astype("datetime64[D]"),
                "next_delivery_date": (today + due.second).astype("datetime64[D]"),
                "final": np.full(size, final_at is not None),
                "cases": cases,
                "units": _units(units),
                **{name: _optional(_units(values)) for name, values in stock.published.items()},
                **{n: _units(until_next[CHANCES.index(c)]) for n, c in _PUBLISHED_CHANCES.items()},
                "hold": hold,
                "reasons": reasons,
                "case_size": terms.case_size,
                "unit_cost": _optional(fields["unit_cost"]),
                "service_level": _optional(terms.service_level),
                "recommended_cases": np.where(automatic, cases, proposal.recommended),
                "override_cases": _optional(np.where(override < 0, np.nan, override)).cast(
                    pl.Int64
                ),
                **parts,
                "rounding": _units(_units(units) - explained),
                "adjustment": adjustment,
                "supplier_id": world.catalog.suppliers.ids.text_of(fields["supplier_id"]),
                "supplier_adjustment": _units((cases - proposal.cases) * terms.case_size),
            }
        )
