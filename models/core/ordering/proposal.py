"""The first step of an order: what each store-item would order if it were alone."""

from dataclasses import dataclass, replace

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.ordering.cheapest import Cost, Lines
from shelfcast.models.core.ordering.ranges import Standing
from shelfcast.models.core.ordering.rule import (
    DAILY_HOLDING_COST,
    Quantity,
    Terms,
    order_quantity,
)
from shelfcast.models.core.ordering.scenarios import TINY, Demand, Supply

# An item that must be stocked is ordered when fewer units than this are expected to be left.
_NEARLY_EMPTY = 0.5
# An order with short-lived items must be topped up again before its other items have sold, so
# those would pile up. What lasts beyond this many such orders, and this many days, counts as waste.
_PILE_ORDERS, _PILE_DAYS = 2, 14


@dataclass(frozen=True)
class Proposal:
    """One value a row. `cases` is `recommended` unless a person has overridden it."""

    quantity: Quantity
    terms: Terms
    pace: Array  # units a day
    active: Array
    automatic: Array
    ending: Array  # the item leaves the range before this order would expire
    required: Array  # the cases that a first fill or `must_stock` asks for
    recommended: Array
    cases: Array

    def lines(self, places: Array, group: Array, held: Array, unit_cost: Array) -> Lines:
        """Some of the rows, as lines of their suppliers' orders."""
        terms = self.terms
        pace = self.pace / terms.case_size
        values = (
            self.cases,
            self.automatic,
            held,
            self.required,
            terms.min_cases,
            terms.max_cases,
            unit_cost * terms.case_size,
            pace * (terms.next_delivery - terms.delivery),
            pace * terms.shelf_life,
        )
        return Lines(group, *(each[places] for each in values))

    def cost(self, places: Array, group: Array, unit_cost: Array) -> Cost:
        """For those lines. One without a unit cost is weighed by its group's mean."""
        known = unit_cost[places] > 0
        mean = np.bincount(group, np.where(known, unit_cost[places], 0)) + TINY
        mean /= np.bincount(group, known) + TINY
        money = np.where(known, unit_cost[places], mean[group])
        terms, pace, proposed = self.terms, self.pace[places] + TINY, self.cases[places]
        size, life = terms.case_size[places], terms.shelf_life[places]
        surplus, gap = self.quantity.surplus[places], (terms.next_delivery - terms.delivery)[places]
        orders_a_day = np.bincount(group, proposed / np.maximum(life, gap)) + TINY
        lasts = np.maximum(_PILE_ORDERS * np.bincount(group, proposed) / orders_a_day, _PILE_DAYS)
        room = np.where(life > lasts[group], np.maximum(lasts[group] * pace - surplus, 0), np.inf)

        def cost(cases: Array, lines: Array) -> Array:
            # The rule counts holding until the next delivery. Units beyond the need wait longer.
            extra = np.maximum(cases - proposed[lines], 0) * size[lines]
            days = np.minimum((surplus[lines] + extra / 2) / pace[lines], life[lines])
            beyond = DAILY_HOLDING_COST * extra * days + np.maximum(extra - room[lines], 0)
            total: Array = (self.quantity.cost(cases, places[lines]) + beyond) * money[lines]
            return total

        return cost


def propose(
    demand: Demand,
    supply: Supply,
    terms: Terms,
    standing: Standing,
    override: Array,
    previous_cases: Array | None = None,
) -> Proposal:
    """`override` is a person's cases, or -1."""
    # What is unsold on the item's last day is as good as expired.
    near = np.maximum(terms.next_delivery - terms.delivery, HORIZON_DAYS)
    ending = standing.days_left <= np.minimum(terms.shelf_life - 1, near)
    life = np.minimum(terms.shelf_life, standing.days_left).astype(np.int64)
    terms = replace(terms, shelf_life=life)
    quantity = order_quantity(demand, supply, terms, previous_cases)
    active = ~standing.stopped
    wanted = standing.first_fill | standing.must_stock & ~ending
    wanted &= active & (quantity.usable_stock - quantity.cover_demand < _NEARLY_EMPTY)
    required = (np.clip(terms.min_cases, 1, terms.max_cases) * wanted).astype(np.int64)
    recommended = np.maximum(quantity.cases * active, required)
    automatic = active & (override < 0)
    cases = np.where(automatic, recommended, override * active)
    return Proposal(
        quantity, terms, demand.late_pace, active, automatic, ending, required, recommended, cases
    )
