"""The order rule: how many cases, and what that number is made of. Pure and vectorised."""

from dataclasses import dataclass, fields, replace

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.ordering.scenarios import (
    AT_MOST,
    CHANCES,
    SCORES,
    TINY,
    WEIGHTS,
    Demand,
    Freshness,
    Need,
    Supply,
    between,
    need_between,
    normal_scores,
)
from shelfcast.models.core.ordering.shortfalls import with_further_span

DAILY_HOLDING_COST = 0.005  # of the unit cost
# A unit that is carried over makes the next order smaller, and so spares some of its waste: this
# much for each further delivery within the shelf life, and this much more if every shopper takes
# the freshest. Both were fitted in a closed loop on real demand, where the optimum is flat.
SPARED_PER_DELIVERY, SPARED_BY_PICKING = 0.1, 0.6
PRESENTATION_SHARE = 0.25
# A display is filled only with units whose chance of expiring is no higher than this.
PRESENTATION_RISK = 0.05
# Less demand than this does not justify a case, whatever the service level.
NEGLIGIBLE_UNITS = 0.1
# A draft keeps its last count until the need has moved this far past the point of change.
STEADY_CASES = 0.25
STEADY_SHARE = 0.02
_FLOAT_SLACK = 1e-4


@dataclass(frozen=True)
class Terms:
    """One value a row. Days count from today; `service_level` is NaN where costs decide."""

    delivery: Array
    next_delivery: Array
    shelf_life: Array
    case_size: Array
    min_cases: Array
    max_cases: Array
    service_level: Array
    margin_over_cost: Array
    display: Array  # capacity, [row, day]; the last day's lasts


@dataclass(frozen=True)
class Quantity:
    """`cases * case_size` is the sum of the fields in units, with `usable_stock` subtracted."""

    cases: Array
    unprofitable: Array  # even the smallest order would waste more than it earns
    cover_demand: Array
    safety_stock: Array
    presentation: Array
    usable_stock: Array
    surplus: Array
    rounding: Array
    adjustment: Array
    _choice: "_Choice"

    def cost(self, cases: Array, rows: Array | slice = slice(None)) -> Array:
        """The expected cost, in unit costs, of ordering `cases`: [row] or [alternative, row].
        Only the difference between two counts of one row has a meaning."""
        choice = self._choice.of(rows)
        cost: Array = choice.cost(cases * choice.case_size) * choice.waste
        return cost


@dataclass(frozen=True)
class _Choice:
    """What rounding to cases depends on. Costs are relative to that of a wasted unit."""

    need: Array  # [scenario, row]: what the order must cover until the next delivery
    sellable: Array  # [scenario, row]: what it can sell before it expires
    target: Array
    for_display: Array
    by_cost: Array
    margin: Array
    holding: Array
    waste: Array  # the cost of a wasted unit, in unit costs
    case_size: Array
    min_cases: Array

    def of(self, rows: Array | slice) -> "_Choice":
        return _Choice(*(getattr(self, field.name)[..., rows] for field in fields(self)))

    def cost(self, units: Array) -> Array:
        units = units.astype(np.float32)
        short = WEIGHTS @ np.maximum(self.need - units[..., None, :], 0)
        wasted = WEIGHTS @ np.maximum(units[..., None, :] - self.sellable, 0)
        cost: Array = (self.margin + self.holding) * short + self.holding * units + wasted
        return cost

    def cases(self, extra: Array | float = 0.0) -> Array:
        """Whole cases, had the need been `extra` units higher."""
        size = self.case_size
        wanted = np.maximum(self.target + extra, 0) / size
        above = _at_least(np.ceil(wanted - _FLOAT_SLACK), self.min_cases)
        below = np.floor(wanted) * (wanted >= self.min_cases)
        cheaper_below = self.cost(below * size - extra) <= self.cost(above * size - extra)
        for_demand = np.where(self.by_cost & cheaper_below, below, above)

        room = np.floor((self.sellable[CHANCES.index(PRESENTATION_RISK)] + extra) / size)
        shown = np.ceil((self.for_display + extra) / size - _FLOAT_SLACK)
        shown = np.minimum(_at_least(shown, self.min_cases), room * (room >= self.min_cases))
        cases: Array = np.maximum(for_demand, shown)
        return cases


def _at_least(cases: Array, minimum: Array) -> Array:
    return np.where(cases > 0, np.maximum(cases, minimum), 0)


def _at_service_level(need: Need, level: Array) -> Array:
    below, onward = between(SCORES, normal_scores(level))
    rows = np.arange(len(level))
    target, demand = (
        values[below, rows] * (1 - onward) + values[below + 1, rows] * onward
        for values in (need.scenarios, need.scenario_demand)
    )
    wanted: Array = np.where(demand < NEGLIGIBLE_UNITS, np.minimum(target, 0), target)
    return wanted


def _at_least_cost(need: Array, sellable: Array, margin: Array, holding: Array) -> Array:
    """The first unit x that costs more than it earns:
    margin * P(need > x) <= holding * P(need <= x) + P(sellable <= x).

    Both chances step at the scenarios. For each step of the first, a look-up gives the step of
    the second that tips the balance; the answer is the lowest x that has passed such a pair.
    """
    steps = np.append(0, AT_MOST)
    bearable_waste = margin - (margin + holding) * steps[:, None].astype(np.float32)
    tipping = np.zeros(bearable_waste.shape, np.int8)
    for step in steps.astype(np.float32):
        tipping += bearable_waste > step
    edge = np.full((1, len(margin)), np.inf, np.float32)
    waste_points = np.take_along_axis(np.vstack([-edge, sellable, edge]), tipping, axis=0)
    lowest: Array = np.maximum(np.vstack([-edge, need]), waste_points).min(axis=0)
    return lowest


def _over_shelf_life(
    demand: Demand, supply: Supply, terms: Terms, fresh: Freshness
) -> tuple[Array, Array]:
    """What the order can sell before it expires: behind the present stock, and on its own."""
    expiry = terms.delivery + terms.shelf_life
    end = np.minimum(expiry, np.maximum(terms.next_delivery, HORIZON_DAYS))
    near = need_between(demand, supply, terms.delivery, end, fresh)
    beyond = (expiry - end).astype(np.float32) * demand.late_pace
    widening = np.sqrt(1 + beyond / (near.demand + TINY)) - 1
    later = np.maximum(beyond + (near.scenario_demand - near.demand) * widening, 0)
    return near.scenarios + later * (1 - fresh.share), near.scenario_demand + later


def _net_cost_of_waste(terms: Terms, freshest: Array, unavoidable: Array) -> Array:
    """In unit costs. Where even the smallest order has waste, the next cannot be smaller."""
    later = np.clip(terms.shelf_life / (terms.next_delivery - terms.delivery), 1, HORIZON_DAYS) - 1
    spared = (SPARED_PER_DELIVERY + SPARED_BY_PICKING * freshest) * later
    # At a thin margin later orders carry little safety stock, and so have little waste to spare.
    spared *= np.clip(2 * (terms.margin_over_cost - 0.15), 0, 1)
    cost: Array = 1 / (1 + spared * np.maximum(1 - 10 * unavoidable, 0))
    return cost


def _unavoidable_waste(sellable_alone: Array, smallest: Array) -> Array:
    """Per unit sold, when the smallest order meets an empty shelf."""
    smallest = smallest.astype(np.float32)
    wasted = WEIGHTS @ np.maximum(smallest - sellable_alone, 0)
    rate: Array = wasted / np.maximum(smallest - wasted, TINY)
    return rate


def _for_display(demand: Demand, need: Need, terms: Terms) -> Array:
    """The order that fills a display which is about to grow, and that leaves any display a
    quarter full at the next delivery. One that is about to shrink counts at its smaller size."""
    wanted: Array = np.full(len(need.expected), -np.inf)
    if not terms.display.any():
        return wanted

    def capacity(day: Array) -> Array:
        units: Array = terms.display[demand.rows, np.clip(day, 0, terms.display.shape[1] - 1)]
        return units

    lasting = np.minimum.reduce([capacity(terms.next_delivery + day) for day in (-1, 0, 1)])
    wanted = np.where(lasting > 0, need.expected + PRESENTATION_SHARE * lasting, wanted)
    needed_at_delivery = need.expected - need.demand - demand.expected_before(terms.delivery)
    for offset in range(min(int((terms.next_delivery - terms.delivery).max()), HORIZON_DAYS)):
        day = np.minimum(terms.delivery + offset, terms.next_delivery - 1)
        full = needed_at_delivery + demand.expected_before(day) + capacity(day)
        wanted = np.where(capacity(day) > capacity(day - 1), np.maximum(wanted, full), wanted)
    return wanted


def _steadied(choice: _Choice, cases: Array, previous: Array) -> Array:
    moved = np.flatnonzero((previous >= 0) & (previous != cases))
    if not len(moved):
        return cases
    choice, last = choice.of(moved), previous[moved]
    towards = np.sign(last - cases[moved])
    band = np.maximum(STEADY_CASES * choice.case_size, STEADY_SHARE * choice.target)
    in_band = towards * (choice.cases(towards * band) - last) >= 0
    allowed = (last == 0) | (last >= choice.min_cases)
    cases[moved] = np.where(in_band & allowed, last, cases[moved])
    return cases


def order_quantity(
    demand: Demand, supply: Supply, terms: Terms, previous_cases: Array | None = None
) -> Quantity:
    """`previous_cases` steadies a draft; it is negative where there is none."""
    cover_end = np.minimum(terms.next_delivery, terms.delivery + terms.shelf_life)
    size, smallest = terms.case_size, terms.case_size * np.maximum(terms.min_cases, 1)
    share = np.broadcast_to(supply.freshest, len(size)).astype(np.float32)
    fresh = Freshness(terms.shelf_life, terms.next_delivery, share)
    need = need_between(demand, supply, terms.delivery, cover_end, fresh)
    # A case that lasts for several deliveries stays the freshest for as long.
    share = share * np.minimum(need.demand / smallest, 1).astype(np.float32)
    sellable, alone = _over_shelf_life(demand, supply, terms, replace(fresh, share=share))
    # A unit that sells after the next delivery spares a later order and that order's waste.
    # Without this credit, one day's margin would have to pay for a whole case's waste.
    unavoidable = _unavoidable_waste(alone, smallest)
    spared = np.minimum(unavoidable, terms.margin_over_cost)
    holding = DAILY_HOLDING_COST * (cover_end - terms.delivery) - spared
    waste = _net_cost_of_waste(terms, share, unavoidable) + spared
    margin, holding = ((c / waste).astype(np.float32) for c in (terms.margin_over_cost, holding))

    if np.any(supply.missing):
        # If the next order fails to come, this one must last until the one after, or its expiry.
        after_next = 2 * terms.next_delivery - terms.delivery
        end = np.minimum(after_next, terms.delivery + terms.shelf_life)
        need = with_further_span(demand, need, terms.next_delivery, end, supply.missing)
    # From here on, units are those to order, of which only some arrive.
    fill = np.asarray(supply.fill, np.float32)
    need, sellable = replace(need, scenarios=need.scenarios / fill), sellable / fill

    by_cost = np.isnan(terms.service_level)
    target = _at_service_level(need, np.where(by_cost, 0.5, terms.service_level))
    if by_cost.any():
        target = np.where(
            by_cost, _at_least_cost(need.scenarios, sellable, margin, holding), target
        )
    for_display = _for_display(demand, need, terms) / fill
    choice = _Choice(
        need.scenarios, sellable, target, for_display, by_cost, margin, holding, waste * fill, size,
        terms.min_cases,
    )  # fmt: skip

    cases = choice.cases()
    if previous_cases is not None:
        cases = _steadied(choice, cases, previous_cases)
    shown = np.maximum(np.minimum(for_display, sellable[CHANCES.index(PRESENTATION_RISK)]), target)
    wanted = np.maximum(shown, 0)
    rounded = np.minimum(cases, np.ceil(wanted / size))
    rounded = np.where(cases == terms.min_cases, rounded, cases)
    cases = np.minimum(cases, terms.max_cases)
    covered, expected = need.demand.astype(float), need.expected.astype(float)
    return Quantity(
        cases=cases.astype(np.int64),
        unprofitable=by_cost & (spared >= terms.margin_over_cost) & (cases == 0),
        cover_demand=covered,
        safety_stock=target - expected,
        presentation=shown - target,
        usable_stock=covered - expected,
        surplus=wanted - shown,
        rounding=rounded * size - wanted,
        adjustment=(cases - rounded) * size,
        _choice=choice,
    )
