"""The orders of the next two weeks: the order rule, run delivery by delivery on expected stock."""

from dataclasses import fields, replace
from typing import Any, TypeVar

import numpy as np
import polars as pl
import pyarrow as pa

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.forecasting.forecast import Forecast
from shelfcast.models.core.ordering.expected import ExpectedStock, LaterDemand
from shelfcast.models.core.ordering.limits import fit
from shelfcast.models.core.ordering.orderbook import OrderBook
from shelfcast.models.core.ordering.outlook import outlook
from shelfcast.models.core.ordering.proposal import propose
from shelfcast.models.core.ordering.ranges import Ranges
from shelfcast.models.core.ordering.replenishment import Replenishment
from shelfcast.models.core.ordering.terms import margin_over_cost, terms_of

_Rows = TypeVar("_Rows")


def _of(values: _Rows, places: Array, **changed: Any) -> _Rows:
    """A dataclass of arrays with the row last, for some of its rows."""
    found = {field.name: getattr(values, field.name) for field in fields(values)}  # type: ignore[arg-type]
    arrays = {name: v for name, v in found.items() if np.ndim(v) and name not in changed}
    return replace(values, **{name: v[..., places] for name, v in arrays.items()}, **changed)  # type: ignore[type-var]


def _held_units(book: OrderBook, rows: Array, today: Array) -> Array:
    """[day, row]: the final orders after today that wait for a person."""
    units = np.zeros((HORIZON_DAYS, len(rows)), np.float32)
    entries, owners = book.of_rows(rows)
    days = book.day_of(entries) - today[owners]
    coming = (days > 0) & (days < HORIZON_DAYS)
    units[days[coming], owners[coming]] = book.unconfirmed(entries[coming]) / 1000
    return units


class _Walk:
    """Some rows, in whole accounts, on their way through the coming days."""

    def __init__(
        self, world: World, orders: Replenishment, rows: Array, forecast: Forecast
    ) -> None:
        self._today, self._orders, self._rows = world.today_of(rows), orders, rows
        self.fields = world.catalog.fields(world.rows.store[rows], world.rows.item[rows])
        due, _ = orders.timetable.upcoming(rows)
        self.lead, self.gap = orders.timetable.ahead(rows, due.first)
        self.gap *= world.is_ordered(rows)
        days = max(HORIZON_DAYS + max(int(self.gap.max()), HORIZON_DAYS), int(due.second.max()))
        whole = replace(due, second=np.full(len(rows), days))
        self.terms = terms_of(world, rows, self.fields, whole)
        every_day = np.broadcast_to(np.arange(HORIZON_DAYS)[:, None], self.gap.shape)
        self._margins = margin_over_cost(world, rows, every_day, self.fields["unit_cost"])
        self._ranges = Ranges(world, rows, self.fields)
        self._groups, self._limits = orders.groups.limits_ahead(rows, HORIZON_DAYS)
        displayed = self.terms.display.any(axis=1)
        self._is_alone = (self._groups < 0) & ~displayed
        self._display = self.terms.display if displayed.any() else self.terms.display[:, :1]
        self._supply = outlook(world, orders.inventory, rows, forecast, self.terms, days).supply
        self._demand = LaterDemand(forecast, days)
        shrink = orders.inventory.rates.of(rows).shrink
        self._stock = ExpectedStock(self._supply, self._demand, self.terms.shelf_life, shrink)
        # A draft does not count on these. The totals do, and would otherwise have them twice.
        self._held = _held_units(orders.inventory.orders, rows, self._today)

    def step(self, day: int) -> Array:
        """The cases delivered on this day, which then passes."""
        cases = np.zeros(len(self._rows), np.int64)
        override = self._orders.inventory.orders.overrides(self._rows, self._today + day)
        lead, gap = self.lead[day], self.gap[day]
        # The rule is the costly part, and most slow movers need nothing on most days.
        asked = gap > 0
        if len(free := np.flatnonzero(asked & (override < 0) & self._is_alone)):
            asked[free] = ~self._stock.is_ample(day, free, lead[free], gap[free])
        if len(places := np.flatnonzero(asked)):
            cases[places] = self._order(day, places, override[places])
        self._stock.pass_day(day, cases * self.terms.case_size + self._held[day], lead, gap > 0)
        return cases

    def _order(self, day: int, places: Array, override: Array) -> Array:
        """The rule sees the lead time as one day, and so the delivery as tomorrow's."""
        gap = self.gap[day, places]
        days = max(int(gap.max()) + 1, HORIZON_DAYS)
        sold_before, stock = self._stock.before(day, places, self.lead[day, places], days)
        shown = np.arange(day - 1, day + gap.max() + 2).clip(0, self._display.shape[1] - 1)
        terms = _of(
            self.terms,
            places,
            delivery=np.ones_like(gap),
            next_delivery=1 + gap,
            margin_over_cost=self._margins[day, places],
            display=self._display[:, shown][places],
        )
        standing = self._ranges.on(np.full(len(self._rows), day))
        stops = {reason: where[places] for reason, where in standing.stops.items()}
        proposal = propose(
            self._demand.from_day(day, places, sold_before, days),
            _of(self._supply, places, **stock),
            terms,
            _of(standing, places, stops=stops),
            override,
        )
        cases, groups = proposal.cases.copy(), self._groups[places]
        if len(limited := np.flatnonzero(groups >= 0)):
            present, group = np.unique(groups[limited], return_inverse=True)
            unit_cost, held = self.fields["unit_cost"][places], np.zeros(len(places), bool)
            lines = proposal.lines(limited, group, held, unit_cost)
            limits = _of(self._limits[day], present)
            cases[limited] = fit(lines, limits, proposal.cost(limited, group, unit_cost))[0]
        return cases


def project(world: World, orders: Replenishment, rows: Array, forecast: Forecast) -> pl.DataFrame:
    """Rows of the `projections` table, for the deliveries that are not yet final."""
    walk = _Walk(world, orders, rows, forecast)
    cases, delivered = np.array([walk.step(day) for day in range(HORIZON_DAYS)]).T, walk.gap.T > 0
    ends = np.concatenate([[0], np.cumsum(delivered.sum(axis=1))])
    lists = {"days_ahead": np.nonzero(delivered)[1], "cases": cases[delivered]}
    return pl.DataFrame(
        world.ids(rows)
        | {name: pl.Series(pa.LargeListArray.from_arrays(ends, v)) for name, v in lists.items()}
        | {
            "made_on": world.today_of(rows),
            "supplier_id": world.catalog.suppliers.ids.text_of(walk.fields["supplier_id"]),
            "case_size": walk.terms.case_size,
        }
    )
