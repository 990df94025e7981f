"""The closed loop: orders become deliveries, stock ages and spoils, empty shelves lose sales."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from shelfcast.models.core.arrays import Array, sum_by
from shelfcast.models.core.clock import DAY
from shelfcast.models.offline.simulation.market import (
    SETTLING_DAYS,
    WARM_UP_DAYS,
    Market,
    SoldLines,
)

COUNT_EVERY_DAYS = 7
# The standard deviation of a count: this share of the stock, plus this much of one unit.
COUNT_ERROR_SHARE = 0.05
COUNT_ERROR_UNITS = 0.3


class SimulatedShelves:
    """The true stock, in thousandths. The oldest sells first. Arrays are [row] or [row, day]."""

    def __init__(self, market: Market) -> None:
        self._market = market
        self._rows = np.arange(len(market))
        self.delivered, self.sold, self.wasted = np.zeros((3, len(market), market.days), np.int64)
        self.on_hand = np.zeros(len(market), np.int64)

    def order(self, rows: Array, days: Array, units: Array) -> None:
        in_time = days < self._market.days
        self.delivered[rows[in_time], days[in_time]] += np.rint(units[in_time] * 1000).astype(int)

    def receive(self, day: int) -> None:
        self.on_hand += self.delivered[:, day]

    def sell(self, day: int, wanted: SoldLines) -> SoldLines:
        """Serves shoppers in order of time, until the shelf is empty."""
        order = np.argsort(wanted.row, kind="stable")
        row, asked = wanted.row[order], wanted.thousandths[order]
        earlier = np.cumsum(asked) - asked
        earlier -= earlier[np.searchsorted(row, row)]
        served = np.empty_like(asked)
        served[order] = np.clip(self.on_hand[row] - earlier, 0, asked)
        sold = sum_by(wanted.row, served, len(self._rows)).astype(np.int64)
        self.sold[:, day] += sold
        self.on_hand -= sold
        return SoldLines(wanted.row[served > 0], wanted.at[served > 0], served[served > 0])

    def in_date_after(self, day: int, through: int) -> Array:
        """The deliveries up to `through` that can still be sold after `day`."""
        days = np.arange(WARM_UP_DAYS, min(through + 1, self._market.days))
        fresh = days + self._market.shelf_life[:, None] - 1 > day
        total: Array = (self.delivered[:, days] * fresh).sum(axis=1)
        return total

    def spoil(self, day: int) -> None:
        self.wasted[:, day] = np.maximum(self.on_hand - self.in_date_after(day, day), 0)
        self.on_hand -= self.wasted[:, day]


@dataclass(frozen=True)
class Closing:
    """What a store reports at the end of a day, in thousandths."""

    wasted: Array
    counted_rows: Array
    counts: Array


class Policy:
    """Orders through `shelves.order`, from what it is told. Only the oracle sees true stock."""

    # Milliseconds after midnight at which `decide` is called. The first is 0.
    decision_times: tuple[int, ...] = (0,)

    def decide(self, day: int, moment: int, shelves: SimulatedShelves) -> None:
        raise NotImplementedError

    def see_deliveries(self, day: int, thousandths: Array) -> None:
        """They come just after midnight, and so after the first decision of the day."""

    def see_sales(self, day: int, sold: SoldLines) -> None:
        """Those since the last decision."""

    def see_closing(self, day: int, closing: Closing) -> None:
        """The last report of a day."""


@dataclass(frozen=True)
class Outcome:
    """Units and money over the scored days, [row, day]."""

    demand: Array
    delivered: Array
    lost: Array
    wasted: Array
    lost_margin: Array
    waste_cost: Array

    @property
    def cost(self) -> Array:
        cost: Array = self.lost_margin + self.waste_cost
        return cost

    def summary(self) -> dict[str, float]:
        return {
            "cost": float(self.cost.sum()),
            "waste_cost": float(self.waste_cost.sum()),
            "lost_margin": float(self.lost_margin.sum()),
            "fill_rate": float(1 - self.lost.sum() / max(self.demand.sum(), 1e-9)),
            "waste_rate": float(self.wasted.sum() / max(self.delivered.sum(), 1e-9)),
            "waste_units": float(self.wasted.sum()),
            "lost_units": float(self.lost.sum()),
        }


def _stock_opening_days(market: Market, shelves: SimulatedShelves) -> None:
    """Until a policy's first order can arrive, each day's demand is delivered."""
    first = market.deliveries(WARM_UP_DAYS).first
    for ahead in range(min(first.max(), market.days - WARM_UP_DAYS)):
        rows, day = np.flatnonzero(ahead < first), WARM_UP_DAYS + ahead
        cases = np.ceil(market.demand[rows, day] / market.case_size[rows])
        shelves.order(rows, np.full(len(rows), day), cases * market.case_size[rows])


def run_loop(
    market: Market, policy: Policy, seed: int, on_day: Callable[[], None] = lambda: None
) -> Outcome:
    """`seed` draws the errors of the counts, which are then the same for every policy."""
    rng = np.random.default_rng(seed)
    shelves, rows, unit = SimulatedShelves(market), np.arange(len(market)), market.unit * 1000
    _stock_opening_days(market, shelves)
    for day in range(market.days):
        midnight = market.midnight(day)
        if day < WARM_UP_DAYS:
            policy.see_sales(day, market.lines.between(midnight, midnight + DAY))
            counted = rows if day == WARM_UP_DAYS - 1 else rows[:0]
            counts = np.zeros(len(counted))
        else:
            for start, end in pairwise((*policy.decision_times, DAY)):
                policy.decide(day, start, shelves)
                if start == 0:
                    shelves.receive(day)
                    policy.see_deliveries(day, shelves.delivered[:, day])
                wanted = market.lines.between(midnight + start, midnight + end)
                policy.see_sales(day, shelves.sell(day, wanted))
            shelves.spoil(day)
            counted = rows[(rows + day) % COUNT_EVERY_DAYS == 0]
            true = shelves.on_hand[counted]
            spread = COUNT_ERROR_SHARE * true / unit + COUNT_ERROR_UNITS
            counts = np.maximum(true + np.rint(rng.normal(size=len(true)) * spread) * unit, 0)
        policy.see_closing(day, Closing(shelves.wasted[:, day], counted, counts))
        on_day()

    scored = slice(WARM_UP_DAYS + SETTLING_DAYS, None)
    demand, wasted = market.demand[:, scored], shelves.wasted[:, scored] / 1000
    lost = np.maximum(demand - shelves.sold[:, scored] / 1000, 0)
    return Outcome(
        demand=demand,
        delivered=shelves.delivered[:, scored] / 1000,
        lost=lost,
        wasted=wasted,
        lost_margin=lost * market.margin[:, scored],
        waste_cost=wasted * market.unit_cost[:, None],
    )
