"""The order rule of a competent grocer, which the rivals and the oracle share.

It orders up to the expected demand plus safety stock, less the stock that will still be in date.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from shelfcast.models.core.arrays import Array, sum_by
from shelfcast.models.core.clock import DAY, HOUR
from shelfcast.models.core.ordering.scenarios import normal_scores
from shelfcast.models.offline.simulation.averages import MovingAverage
from shelfcast.models.offline.simulation.loop import Closing, Policy, run_loop
from shelfcast.models.offline.simulation.lots import Lots
from shelfcast.models.offline.simulation.market import WARM_UP_DAYS, Market, SoldLines, window_of
from shelfcast.models.offline.simulation.shelves import Luck, SimulatedShelves

_LIVES = (2, 3, 4, 6, 10)  # where each class of shelf life starts, after the first
_SLOW_CASES = 3  # a slow seller sells fewer cases than this in a shelf life
_CLASSES = 2 * (len(_LIVES) + 1)
_TRIED = {
    "safety": (-1, -0.5, 0, 0.4, 0.8, 1.2, 1.6, 2, 2.5, 3.2, 4),
    "round_up_from": (0, 0.25, 0.5, 0.75),
    "freshest": (0, 0.4),
}
_LEVEL_ERROR = 0.2  # of a forecast, beside the chance in a count of shoppers
_SHAPE_UNITS = 50


@dataclass(frozen=True)
class Factors:
    """One value for each class of shelf life and pace."""

    safety: Array  # standard deviations beyond what a one-day life would justify
    round_up_from: Array  # of a case
    freshest: Array  # the share of shoppers who are thought to take the freshest

    @staticmethod
    def usual(safety: float = 1.2, round_up_from: float = 0.25, freshest: float = 0) -> "Factors":
        return Factors(*(np.full(_CLASSES, float(v)) for v in (safety, round_up_from, freshest)))

    def of(self, market: Market) -> "Factors":
        """One value a row."""
        return Factors(*(values[classes(market)] for values in vars(self).values()))


def classes(market: Market) -> Array:
    in_a_life = market.demand[:, :WARM_UP_DAYS].mean(axis=1) * market.shelf_life
    slow = in_a_life < _SLOW_CASES * market.case_size
    numbers: Array = 2 * np.digitize(market.shelf_life, _LIVES) + slow
    return numbers


class _OrderUpTo(Policy):
    def __init__(self, market: Market, factors: Factors) -> None:
        self._market, self._factors = market, factors.of(market)

    def _order(
        self, day: int, rows: Array, lots: Lots, demand: Array, shelves: SimulatedShelves
    ) -> None:
        """`lots` and `demand`, [row, day from now], are those of `rows`."""
        market, factors = self._market, self._factors
        first = market.deliveries.first[rows, day]
        end = np.minimum(market.deliveries.second[rows, day], first + market.shelf_life[rows])
        need, exposed = np.zeros(len(rows)), np.zeros(len(rows))
        for ahead in range(end.max()):
            if ahead and day + ahead < market.days:
                lots.receive(shelves.ordered[rows, day + ahead] / 1000)
            covered, wanted = (first <= ahead) & (ahead < end), demand[:, ahead]
            # Before the delivery, demand matters only for stock that would have lasted.
            lasting = np.minimum(wanted, lots.total - lots.units[0]) * (ahead < first)
            exposed += np.where(covered, wanted, lasting)
            need += lots.sell(wanted, factors.freshest[rows]) * covered
            need -= lots.total * (ahead == end - 1)
            lots.end_day()
        need += self._safety_stock(rows, np.minimum(day + first, market.days - 1), exposed)
        size = market.case_size[rows]
        cases = np.maximum(np.ceil((need / size).round(3) - factors.round_up_from[rows]), 0)
        shelves.order(rows, day + first, cases * size)

    def _safety_stock(self, rows: Array, delivery: Array, exposed: Array) -> Array:
        market = self._market
        margin = market.margin[rows, delivery]
        worth = margin / np.maximum(margin + market.unit_cost[rows], 1e-9)
        score = normal_scores(worth.clip(0.13, 0.99).round(2)) + self._factors.safety[rows]
        units: Array = score * np.sqrt(market.unit * exposed + (_LEVEL_ERROR * exposed) ** 2)
        return units


class Rival(_OrderUpTo):
    """Forecasts each midnight, and orders at the cutoff from its book of stock by age."""

    def __init__(self, market: Market, average: MovingAverage, factors: Factors) -> None:
        super().__init__(market, factors)
        self.decision_times = tuple(np.union1d(0, market.freeze).tolist())
        self._average, self._book = average, Lots.empty(market.shelf_life)
        self._past, self._last_sale = np.zeros_like(market.demand), np.zeros(len(market))
        self._by_hour = _hourly_shares(market)

    def expected(self, day: int, moment: int) -> Array:
        """[row, day from today]"""
        return self._at_midnight

    def _share_after(self, moment: Array | int) -> Array:
        rows = np.arange(len(self._market))
        hour, part = np.divmod(np.asarray(moment) / HOUR, 1)
        before, after = (self._by_hour[rows, hour.astype(int) + step] for step in (0, 1))
        share: Array = 1 - before - (after - before) * part
        return share

    def decide(self, day: int, moment: int, shelves: SimulatedShelves) -> None:
        market = self._market
        if moment == 0:
            days = market.deliveries.second[:, day].max()
            self._at_midnight = self._average.forecast(self._past, day, days)
        if len(rows := np.flatnonzero(market.deliveries.due[:, day] & (market.freeze == moment))):
            demand, lots = self.expected(day, moment)[rows], self._book.of(rows)
            demand[:, 0] *= self._share_after(moment)[rows]
            lots.receive(shelves.ordered[rows, day] / 1000 * (moment == 0))
            lots.sell(self._past[rows, day], self._factors.freshest[rows])
            self._order(day, rows, lots, demand, shelves)

    def see_deliveries(self, day: int, rows: Array, thousandths: Array) -> None:
        self._book.receive(sum_by(rows, thousandths / 1000, len(self._market)))
        self._last_sale[:] = 0

    def see_sales(self, day: int, sold: SoldLines) -> None:
        self._past[:, day] += sum_by(sold.row, sold.thousandths / 1000, len(self._market))
        self._last_sale[sold.row] = sold.at % DAY

    def see_closing(self, day: int, closing: Closing) -> None:
        if day < WARM_UP_DAYS:
            return
        book = self._book
        book.sell(self._past[:, day], self._factors.freshest)
        sold_out = book.total < self._market.unit / 2
        unseen = sold_out * self._share_after(self._last_sale)
        self._past[:, day] += unseen * self._at_midnight[:, 0]
        book.take(closing.wasted / 1000 - book.end_day())
        stated = book.total
        stated[closing.counted_rows] = closing.counts / 1000
        book.set_total(stated)


def _hourly_shares(market: Market) -> Array:
    """[row, hour]: the share of a day's sales that come before each hour, in the warm-up."""
    lines = market.lines.between(0, market.midnight(WARM_UP_DAYS))
    cells = lines.row * 25 + lines.at % DAY // HOUR + 1
    sold = sum_by(cells, lines.thousandths / 1000, len(market) * 25).reshape(-1, 25)
    sold = (sold + _SHAPE_UNITS * market.unit * sold.sum(axis=0) / max(sold.sum(), 1e-9)).cumsum(1)
    shares: Array = sold / np.maximum(sold[:, -1:], 1e-9)
    return shares


class Oracle(_OrderUpTo):
    """Told the coming demand and shrink, and the true stock. It cannot foresee a short truck."""

    def decide(self, day: int, moment: int, shelves: SimulatedShelves) -> None:
        market = self._market
        if len(rows := np.flatnonzero(market.deliveries.due[:, day])):
            days = market.deliveries.second[rows, day].max()
            wanted = window_of(market.demand, day, days)[rows]
            wanted += window_of(shelves.luck.vanishing, day, days)[rows] / 1000
            true = shelves.lots.of(rows)
            lots = Lots(true.life, true.units / 1000)
            lots.receive(shelves.ordered[rows, day] / 1000 * shelves.luck.truck[rows, day])
            self._order(day, rows, lots, wanted, shelves)

    def _safety_stock(self, rows: Array, delivery: Array, exposed: Array) -> Array:
        units: Array = self._factors.safety[rows] * _LEVEL_ERROR * exposed
        return units


def tune(market: Market, policy: Callable[[Factors], Policy], seed: int) -> Factors:
    """Tries each factor's values in turn. One run tries a value for every class at once."""
    best, luck, numbers = Factors.usual(), Luck.draw(market, seed), classes(market)

    def choose(name: str, values: Array) -> Factors:
        """`values` is [try, class]. Where no try is cheaper, the present value stays."""
        values = np.vstack([getattr(best, name), values])
        runs = (run_loop(market, policy(replace(best, **{name: v})), luck) for v in values)
        costs = [sum_by(numbers, run.cost.sum(axis=1), _CLASSES) for run in runs]
        return replace(best, **{name: values[np.argmin(costs, axis=0), np.arange(_CLASSES)]})

    for name, values in _TRIED.items():
        best = choose(name, np.repeat(values, _CLASSES).reshape(-1, _CLASSES))
    return choose("safety", best.safety + np.array([[-0.4], [-0.2], [0.2], [0.4]]))
