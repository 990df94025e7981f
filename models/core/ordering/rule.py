"""The order rule: how many cases, and what that number is made of. Pure, and by row."""

from dataclasses import dataclass, replace

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.kernels import Floats, FloatTable, OutFloats, OutTable, kernel
from shelfcast.models.core.ordering.choice import Choice
from shelfcast.models.core.ordering.scenarios import (
    SCORES,
    WEIGHTS,
    Demand,
    Freshness,
    Need,
    Supply,
    between,
    need_between,
    normal_scores,
)
from shelfcast.models.core.ordering.shortfalls import add_further_span

DAILY_HOLDING_COST = 0.005  # of the unit cost
# A unit that is carried over makes the next order smaller, and so spares some of its waste: this
# much for each further delivery within the shelf life, and this much more if every shopper takes
# the freshest. The optimum is flat, both on real demand and against the best possible policy.
SPARED_PER_DELIVERY, SPARED_BY_PICKING = 0.15, 0.8
PRESENTATION_SHARE = 0.25
# Less demand than this does not justify a case, whatever the service level.
NEGLIGIBLE_UNITS = 0.1
_ZERO, _TINY = np.float32(0), np.float32(1e-6)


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
    _choice: Choice
    _waste: Array  # the cost of a wasted unit, in unit costs

    def cost(self, cases: Array, rows: Array | slice = slice(None)) -> Array:
        """The expected cost, in unit costs, of ordering `cases`: [row] or [alternative, row].
        Only the difference between two counts of one row has a meaning."""
        places = np.arange(len(self.cases))[rows] if isinstance(rows, slice) else rows
        costs = self._choice.cost(cases.ravel(), np.broadcast_to(places, cases.shape).ravel())
        return np.asarray(costs.reshape(cases.shape) * self._waste[places])


def _at_service_level(need: Need, rows: Array, level: Array) -> Array:
    below, onward = between(SCORES, normal_scores(level))
    target, demand = (
        values[rows, below] * (1 - onward) + values[rows, below + 1] * onward
        for values in (need.scenarios, need.scenario_demand)
    )
    wanted: Array = np.where(demand < NEGLIGIBLE_UNITS, np.minimum(target, 0), target)
    return wanted


def _over_shelf_life(
    demand: Demand, supply: Supply, terms: Terms, fresh: Freshness, smallest: Array
) -> tuple[Need, Array]:
    """What the order can sell before it expires, behind the present stock. And the waste per unit
    sold that cannot be avoided: that of the `smallest` order on an empty shelf."""
    expiry = terms.delivery + terms.shelf_life
    end = np.minimum(expiry, np.maximum(terms.next_delivery, HORIZON_DAYS))
    life, unavoidable = need_between(demand, supply, terms.delivery, end, fresh), 0 * fresh.share
    beyond = (expiry - end).astype(np.float32) * demand.late_pace
    given = (life.demand, life.scenario_demand, beyond, 1 - fresh.share, smallest, WEIGHTS)
    _run_on(*given, life.scenarios, unavoidable)
    return life, unavoidable


@kernel
def _run_on(
    demand: Floats, within: FloatTable, beyond: Floats, oldest: Floats, smallest: Floats,
    weights: Floats, sellable: OutTable, unavoidable: OutFloats,
) -> None:  # fmt: skip
    """Adds the demand `beyond` the played days, of the shoppers who take the `oldest`."""
    for row in range(len(demand)):
        mean, more, share, least = demand[row], beyond[row], oldest[row], smallest[row]
        widening, wasted = np.float32(np.sqrt(1 + more / (mean + _TINY)) - 1), _ZERO
        for each in range(len(weights)):
            later = max(more + (within[row, each] - mean) * widening, _ZERO)
            sellable[row, each] += later * share
            wasted += weights[each] * max(least - within[row, each] - later, _ZERO)
        unavoidable[row] = wasted / max(least - wasted, _TINY)


def _net_cost_of_waste(terms: Terms, freshest: Array, unavoidable: Array) -> Array:
    """In unit costs. Where even the smallest order has waste, the next cannot be smaller."""
    later = (terms.shelf_life / (terms.next_delivery - terms.delivery)).clip(1, HORIZON_DAYS) - 1
    spared = (SPARED_PER_DELIVERY + SPARED_BY_PICKING * freshest) * later
    # At a thin margin later orders carry little safety stock, and so have little waste to spare.
    spared *= (2 * (terms.margin_over_cost - 0.15)).clip(0, 1)
    cost: Array = 1 / (1 + spared * np.maximum(1 - 10 * unavoidable, 0))
    return cost


def _for_display(demand: Demand, need: Need, terms: Terms) -> Array:
    """The order that fills a display which is about to grow, and that leaves any display a
    quarter full at the next delivery. One that is about to shrink counts at its smaller size."""
    found: Array = np.full(len(need.expected), -np.inf, np.float32)
    if not terms.display.any():
        return found
    rows = np.flatnonzero(terms.display.any(axis=1))
    first, second, expected = terms.delivery[rows], terms.next_delivery[rows], need.expected[rows]

    def capacity(day: Array) -> Array:
        units: Array = terms.display[rows, np.clip(day, 0, terms.display.shape[1] - 1)]
        return units

    lasting = np.minimum.reduce([capacity(second + day) for day in (-1, 0, 1)])
    wanted = np.where(lasting > 0, expected + PRESENTATION_SHARE * lasting, -np.inf)
    needed_at_delivery = expected - need.demand[rows] - demand.before[rows, first]
    for offset in range(min(int((second - first).max()), HORIZON_DAYS)):
        day = np.minimum(first + offset, second - 1)
        full = needed_at_delivery + demand.before[rows, day] + capacity(day)
        wanted = np.where(capacity(day) > capacity(day - 1), np.maximum(wanted, full), wanted)
    found[rows] = wanted
    return found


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
    life, unavoidable = _over_shelf_life(
        demand, supply, terms, replace(fresh, share=share), smallest
    )
    # A unit that sells after the next delivery spares a later order and that order's waste.
    # Without this credit, one day's margin would have to pay for a whole case's waste.
    spared = np.minimum(unavoidable, terms.margin_over_cost)
    holding = DAILY_HOLDING_COST * (cover_end - terms.delivery) - spared
    waste = _net_cost_of_waste(terms, share, unavoidable) + spared
    margin, holding = ((c / waste).astype(np.float32) for c in (terms.margin_over_cost, holding))

    if np.any(supply.missing):
        # If the next order fails to come, this one must last until the one after, or its expiry.
        after_next = 2 * terms.next_delivery - terms.delivery
        end = np.minimum(after_next, terms.delivery + terms.shelf_life)
        add_further_span(demand, need, terms.next_delivery, end, supply.missing)
    choice = Choice(
        need.scenarios, life.scenarios, life.displaced, margin, holding, size * supply.fill
    )
    target, by_cost = choice.least_cost(), np.isnan(terms.service_level)
    if len(stated := np.flatnonzero(~by_cost)):
        target[stated] = _at_service_level(need, stated, terms.service_level[stated])
    for_display = _for_display(demand, need, terms)
    previous = np.full(len(size), -1) if previous_cases is None else previous_cases
    cases = choice.cases(target, by_cost, for_display, terms.min_cases, previous)

    # From here on, units are those to order, of which only some arrive.
    fill = np.asarray(supply.fill, np.float64)
    target, shown = target / fill, np.maximum(np.minimum(for_display, choice.room), target) / fill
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
        _waste=waste,
    )
