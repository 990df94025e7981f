"""The true stock of a closed loop. Quantities are thousandths; arrays are [row] or [row, day]."""

from dataclasses import dataclass

import numpy as np

from shelfcast.models.core.arrays import Array, sum_by
from shelfcast.models.offline.simulation.lots import Lots
from shelfcast.models.offline.simulation.market import Market, SoldLines

_COUNT_ERROR_UNITS = 5


@dataclass(frozen=True)
class Luck:
    """Drawn before anything is ordered, so that every policy meets the same."""

    picked: Array  # the share of the day's sales that is taken from the freshest stock
    vanishing: Array
    scanned: Array
    truck: Array  # the share of an order that comes
    count_error: Array

    @staticmethod
    def draw(market: Market, seed: int) -> "Luck":
        rng, mess, shape = np.random.default_rng(seed), market.mess, market.demand.shape
        wanted = np.rint(market.demand / market.unit).astype(np.int64)
        # A few items account for much of a store's shrink.
        shrink = mess.shrink * rng.exponential(size=market.item.max() + 1)[market.item]
        return Luck(
            picked=rng.binomial(wanted, mess.freshest) / np.maximum(wanted, 1),
            vanishing=rng.binomial(wanted, shrink.clip(max=1)[:, None]) * market.unit * 1000,
            scanned=rng.random(shape) < mess.scanned,
            truck=np.digitize(rng.random(shape), [mess.short_lines / 2, mess.short_lines]) / 2,
            count_error=rng.normal(0, mess.count_error, shape),
        )


class SimulatedShelves:
    def __init__(self, market: Market, luck: Luck) -> None:
        self._market, self.luck, self._unit = market, luck, market.unit * 1000
        self.ordered, self.delivered, self.sold, self.wasted = np.zeros(
            (4, len(market), market.days), np.int64
        )
        # As the day's delivery left them. Its sales come off at closing.
        self.lots = Lots.empty(market.shelf_life, np.int64)
        self._morning = self.lots.total

    def order(self, rows: Array, days: Array, units: Array) -> None:
        in_time = days < self._market.days
        self.ordered[rows[in_time], days[in_time]] += np.rint(units[in_time] * 1000).astype(int)

    def receive(self, day: int) -> None:
        case, share = np.rint(self._market.case_size * 1000), self.luck.truck[:, day]
        ordered = self.ordered[:, day]
        self.delivered[:, day] = np.where(share < 1, ordered * share // case * case, ordered)
        self.lots.receive(self.delivered[:, day])
        self._morning = self.lots.total

    def sell(self, day: int, wanted: SoldLines) -> SoldLines:
        """Serves shoppers in order of time, until the shelf is empty."""
        served = np.clip(self._morning[wanted.row] - wanted.earlier, 0, wanted.thousandths)
        self.sold[:, day] += sum_by(wanted.row, served, len(self._market)).astype(np.int64)
        found = np.flatnonzero(served)
        return SoldLines(wanted.row[found], wanted.at[found], served[found], wanted.earlier[found])

    def close(self, day: int) -> None:
        sold = self.sold[:, day]
        picked = np.rint(sold * self.luck.picked[:, day] / self._unit) * self._unit
        picked = np.minimum(np.rint(picked), sold)
        self.lots.take(picked, freshest=True)
        self.lots.take(sold - picked + np.rint(self.luck.vanishing[:, day]))
        self.wasted[:, day] = self.lots.end_day()

    def count(self, day: int, rows: Array) -> Array:
        """After closing."""
        true = self.lots.total[rows]
        error = self.luck.count_error[rows, day] * (true / self._unit + _COUNT_ERROR_UNITS)
        counts: Array = np.maximum(true + np.rint(error) * self._unit, 0)
        return counts
