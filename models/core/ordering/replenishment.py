"""Draft and final orders for a shard's store-items."""

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY, FOREVER, HORIZON_DAYS, NEVER
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.forecasting.forecast import Forecast
from shelfcast.models.core.ordering.inventory import StockAndOrders, row_alerts
from shelfcast.models.core.ordering.outlook import outlook
from shelfcast.models.core.ordering.reasons import Reason, hold_and_reasons
from shelfcast.models.core.ordering.rule import order_quantity
from shelfcast.models.core.ordering.scenarios import CHANCES, Demand
from shelfcast.models.core.ordering.terms import terms_of
from shelfcast.models.core.ordering.timetable import Timetable
from shelfcast.models.core.state.codes import ItemStatus
from shelfcast.models.core.state.part import Part
from shelfcast.schemas.columnar import INSTANT

# An order is implausible beyond this many times the usual demand until the next delivery.
IMPLAUSIBLE_FACTOR = 12
# A person may know better, so an override must also be this many times the recommendation.
IMPLAUSIBLE_OVERRIDE_FACTOR = 4
_PUBLISHED_CHANCES = {"demand_p50": 0.5, "demand_p80": 0.8, "demand_p95": 0.95}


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


class Replenishment(Part):
    def __init__(self, world: World) -> None:
        self._world = world
        self.inventory, self.timetable = StockAndOrders(world), Timetable(world)
        self.record_sales = self.inventory.record_sales
        self.record_inventory = self.inventory.record
        self.empty_shelves = self.inventory.empty_shelves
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

    def due(self, stores: Array, at: int, wall: int | None) -> Array:
        """The rows whose order freezes at `at`, unless by `wall` its delivery day is over."""
        rows, days_ahead = self.timetable.freezing(stores, at)
        clock, stores = self._world.stores, self._world.rows.store[rows]
        over = clock.to_utc(stores, (clock.today[stores] + days_ahead + 1) * DAY)
        return rows[:0] if wall is None else rows[wall < over]

    def finalize(self, rows: Array, forecast: Forecast, wall: int | None) -> pl.DataFrame:
        """The final orders of `due` rows. It changes nothing."""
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

    def decide(self, rows: Array, forecast: Forecast, previous_cases: Array) -> pl.DataFrame:
        """Drafts. `previous_cases` is -1 where there was none. It changes nothing."""
        return self._orders(rows, forecast, previous_cases, final_at=None)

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
        quantity = order_quantity(demand, stock.supply, terms, previous_cases)

        stops = {
            Reason.BLOCKED: fields["status"] == ItemStatus.BLOCKED,
            Reason.DELISTED: fields["status"] == ItemStatus.DELISTED,
            Reason.ALIAS: world.catalog.sold_as(stores, items)[0] != items,
            Reason.NO_DELIVERY: ~due.possible,
        }
        active = ~np.any(list(stops.values()), axis=0)
        override = self.inventory.orders.overrides(rows, today + due.first)
        recommended, automatic = quantity.cases * active, active & (override < 0)
        cases = np.where(automatic, recommended, override * active)
        units = cases * terms.case_size
        plausible = IMPLAUSIBLE_FACTOR * forecast.baseline * (due.second - due.first)
        implausible = (units > plausible) & (cases > np.maximum(terms.min_cases, 2))
        implausible &= automatic | (cases > IMPLAUSIBLE_OVERRIDE_FACTOR * recommended)
        doubts = {
            Reason.NO_SALES: world.stores.sales_through(stores) == NEVER,
            Reason.NOT_IN_CATALOG: np.isnan(fields["listed"]),
            Reason.MINIMUM: quantity.adjustment > 0,
            Reason.MAXIMUM: quantity.adjustment < 0,
            Reason.SHORT_LIFE: terms.shelf_life < due.second - due.first,
            Reason.UNPROFITABLE: quantity.unprofitable,
            Reason.DISPLAY: (quantity.presentation > 0) & (quantity.surplus == 0) & (cases > 0),
        } | stock.doubts
        for reason, where in stock.doubts_if_ordering.items():
            doubts[reason] = doubts.get(reason, False) | where & (cases > 0)
        hold, reasons = hold_and_reasons(
            stops
            | {reason: where & automatic for reason, where in doubts.items()}
            | {Reason.IMPLAUSIBLE: implausible}
            | {Reason.OVERRIDE: active & ~automatic, Reason.LATE: order_by < (final_at or 0)}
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
                "recommended_cases": recommended,
                "override_cases": _optional(np.where(override < 0, np.nan, override)).cast(
                    pl.Int64
                ),
                **parts,
                "rounding": _units(_units(units) - explained),
                "adjustment": adjustment,
            }
        )
