"""The policies that Shelfcast is measured between: a tuned moving average, and an oracle."""

from dataclasses import asdict, dataclass, replace
from functools import cache

import numpy as np

from shelfcast.models.core.arrays import Array, sum_by
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.forecasting.forecast import LEVELS
from shelfcast.models.core.ordering.rule import Terms, order_quantity
from shelfcast.models.core.ordering.scenarios import Demand, Supply
from shelfcast.models.offline.simulation.loop import Closing, Policy, SimulatedShelves, run_loop
from shelfcast.models.offline.simulation.market import Market, SoldLines, window_of


@dataclass(frozen=True)
class Factors:
    window: int = 14  # days averaged
    uplift: float = 2.0  # of a promoted day over a plain one
    safety: float = 1.0  # standard deviations
    round_up_from: float = 0.5  # of a case


_STEPS = {"window": 7, "uplift": 0.2, "safety": 0.25, "round_up_from": 0.2}
_BOUNDS = {"window": (7, 28), "uplift": (1, 6), "safety": (-2, 6), "round_up_from": (0, 1)}


class MovingAverage(Policy):
    """Each midnight, orders up to the expected demand until the delivery after next plus safety
    stock. Past promoted days are divided by the uplift, and coming ones multiplied by it."""

    def __init__(self, market: Market, factors: Factors) -> None:
        self._market, self._factors = market, factors
        self._sold = np.zeros_like(market.demand)
        self._book = np.zeros(len(market))
        self._lift = np.where(market.promo, factors.uplift, 1)

    def decide(self, day: int, moment: int, shelves: SimulatedShelves) -> None:
        market, factors, due = self._market, self._factors, self._market.deliveries(day)
        recent = slice(day - factors.window, day)
        plain = self._sold[:, recent] / self._lift[:, recent]
        ahead = np.arange(due.second.max())
        lift = window_of(self._lift, day, len(ahead)) * (ahead < due.second[:, None])
        safety = factors.safety * plain.std(axis=1) * np.sqrt((lift**2).sum(axis=1))
        on_order = shelves.delivered[:, day:].sum(axis=1) / 1000
        need = plain.mean(axis=1) * lift.sum(axis=1) + safety - np.maximum(self._book, 0) - on_order
        cases = np.maximum(np.ceil(need / market.case_size - factors.round_up_from), 0)
        rows = np.flatnonzero((due.order_day == 0) & due.possible)
        shelves.order(rows, day + due.first[rows], (cases * market.case_size)[rows])

    def see_deliveries(self, day: int, thousandths: Array) -> None:
        self._book += thousandths / 1000

    def see_sales(self, day: int, sold: SoldLines) -> None:
        self._sold[:, day] += sum_by(sold.row, sold.thousandths, len(self._book)) / 1000

    def see_closing(self, day: int, closing: Closing) -> None:
        self._book -= self._sold[:, day] + closing.wasted / 1000
        self._book[closing.counted_rows] = closing.counts / 1000


def tune_moving_average(market: Market, seed: int) -> Factors:
    """Steps one factor at a time for as long as that lowers the cost."""

    @cache
    def cost(factors: Factors) -> float:
        return float(run_loop(market, MovingAverage(market, factors), seed).cost.sum())

    best, before = Factors(), None
    while best != before:
        before = best
        for name, step in _STEPS.items():
            low, high = _BOUNDS[name]
            value = asdict(best)[name]
            nearby = [round(v, 2) for v in (value - step, value + step) if low <= v <= high]
            best = min(best, *(replace(best, **{name: v}) for v in nearby), key=cost)
    return best


class Oracle(Policy):
    """Shelfcast's order rule, told each day's demand and the true stock. Only cases cost it."""

    def __init__(self, market: Market) -> None:
        self._market = market

    def decide(self, day: int, moment: int, shelves: SimulatedShelves) -> None:
        market, due = self._market, self._market.deliveries(day)
        size, days = len(market), max(due.second.max(), HORIZON_DAYS)
        daily = window_of(market.demand, day)
        certain = np.broadcast_to(daily.cumsum(axis=1)[..., None], (*daily.shape, len(LEVELS)))
        coming = shelves.delivered[:, day : day + days].T
        in_date = [shelves.in_date_after(day + ahead, day + ahead) for ahead in range(days)]
        supply = Supply(
            on_hand=(shelves.on_hand / 1000).astype(np.float32),
            doubt=np.zeros(size, np.float32),
            arriving=np.pad(coming / 1000, ((0, days - len(coming)), (0, 0))),
            in_date=np.array(in_date) / 1000,
        )
        margin = market.margin[np.arange(size), np.minimum(day + due.first, market.days - 1)]
        terms = Terms(
            delivery=due.first,
            next_delivery=due.second,
            shelf_life=market.shelf_life,
            case_size=market.case_size,
            min_cases=np.zeros(size),
            max_cases=np.full(size, np.inf),
            service_level=np.full(size, np.nan),
            margin_over_cost=np.maximum(margin / np.maximum(market.unit_cost, 1e-6), 0.01),
            display=np.zeros((size, HORIZON_DAYS)),
        )
        cases = order_quantity(Demand(certain, daily, days), supply, terms).cases
        rows = np.flatnonzero((due.order_day == 0) & due.possible)
        shelves.order(rows, day + due.first[rows], (cases * market.case_size)[rows])
