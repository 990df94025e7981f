"""The closed loop: orders become deliveries, stock ages and spoils, empty shelves lose sales."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY
from shelfcast.models.offline.simulation.market import (
    SETTLING_DAYS,
    WARM_UP_DAYS,
    Market,
    SoldLines,
)
from shelfcast.models.offline.simulation.shelves import Luck, SimulatedShelves


@dataclass(frozen=True)
class Closing:
    """What a store reports at the end of a day, in thousandths."""

    wasted: Array  # as scanned
    counted_rows: Array
    counts: Array


class Policy:
    """Orders through `shelves.order`, from what it is told. Only the oracle sees true stock."""

    # Milliseconds after midnight at which `decide` is called. The first is 0.
    decision_times: tuple[int, ...] = (0,)

    def decide(self, day: int, moment: int, shelves: SimulatedShelves) -> None:
        raise NotImplementedError

    def see_deliveries(self, day: int, rows: Array, thousandths: Array) -> None:
        """What came of the day's orders, just after midnight and so after its first decision."""

    def see_sales(self, day: int, sold: SoldLines) -> None:
        """Those since the last decision."""

    def to_count(self, day: int, rota: Array) -> Array:
        """The rows that staff count at closing."""
        return rota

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
    first = market.deliveries.first[:, WARM_UP_DAYS]
    for ahead in range(min(first.max(), market.days - WARM_UP_DAYS)):
        rows, day = np.flatnonzero(ahead < first), WARM_UP_DAYS + ahead
        cases = np.ceil(market.demand[rows, day] / market.case_size[rows])
        shelves.order(rows, np.full(len(rows), day), cases * market.case_size[rows])


def run_loop(
    market: Market, policy: Policy, seed: int | Luck, on_day: Callable[[], None] = lambda: None
) -> Outcome:
    """`seed` draws the luck, which is then the same for every policy."""
    luck = seed if isinstance(seed, Luck) else Luck.draw(market, seed)
    shelves, rows = SimulatedShelves(market, luck), np.arange(len(market))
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
                    due = np.flatnonzero(shelves.ordered[:, day])
                    policy.see_deliveries(day, due, shelves.delivered[due, day])
                wanted = market.lines.between(midnight + start, midnight + end)
                policy.see_sales(day, shelves.sell(day, wanted))
            shelves.close(day)
            counted = policy.to_count(day, rows[(rows + day) % market.mess.count_every == 0])
            counts = shelves.count(day, counted)
        scanned = shelves.wasted[:, day] * luck.scanned[:, day]
        policy.see_closing(day, Closing(scanned, counted, counts))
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
