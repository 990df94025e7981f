"""Demand and stock as they are expected to look on a later day. Arrays have the row last."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.ordering.scenarios import CHANCES, SCORES, TINY, Demand, Supply

# A window's spread grows with its mean to this power: 0.5 for pure chance, 1 for a wrong level.
_SPREAD_POWER = 0.7
# The scale of the logistic distribution whose expected shortfall at its mean is a normal one's.
_LOGISTIC_SCALE = 0.575


class _Shifted(Demand):
    def __init__(self, daily: Array, deviations: Array) -> None:
        super().__init__(deviations, daily[:HORIZON_DAYS].T, len(daily))
        self._deviations = deviations

    def scenarios_before(self, day: Array) -> Array:
        mean = self.expected_before(day)
        spread: Array = np.maximum(mean + self._deviations * mean**_SPREAD_POWER, 0)
        return spread


class LaterDemand:
    """On a later order day the forecast will be as sure as today's is about the first `days`."""

    def __init__(self, demand: Demand, days: Array) -> None:
        self._whole, self.daily = demand, np.diff(demand.before.T, axis=0)
        # A window that is mostly closed says little about the spread.
        days = np.where(demand.expected_before(days) < demand.late_pace / 2, HORIZON_DAYS, days)
        mean = demand.expected_before(days)
        self._deviations = (demand.scenarios_before(days) - mean) / (mean + TINY) ** _SPREAD_POWER
        low, high = CHANCES.index(0.1), CHANCES.index(0.9)
        self._unit_spread = self._deviations[high] - self._deviations[low]
        self._unit_spread /= SCORES[high] - SCORES[low]

    def spread(self, mean: Array) -> Array:
        """The standard deviation of a window's demand."""
        spread: Array = self._unit_spread * mean**_SPREAD_POWER
        return spread

    def busiest(self, first: Array, end: Array) -> Array:
        """The highest scenario for the days from `first` until `end`."""
        mean = self._whole.expected_before(end) - self._whole.expected_before(first)
        units: Array = mean + self._deviations[-1] * mean**_SPREAD_POWER
        return units

    def from_day(self, day: int, places: Array, before: Array, days: int) -> Demand:
        """Day 0 has the demand `before`, and day 1 is `day`."""
        daily = np.vstack([before, self.daily[day : day + days - 1, places]])
        return _Shifted(daily, self._deviations[:, places])


def _mean_excess(mean: Array, spread: Array) -> Array:
    """The expected part above zero of an uncertain quantity."""
    scale = _LOGISTIC_SCALE * spread + TINY
    excess: Array = np.maximum(mean, 0) + scale * np.log1p(np.exp(-np.abs(mean) / scale))
    return excess


class ExpectedStock:
    """Busy days sell out and slow ones leave waste, so each day loses the expected part of both.
    Plain expected demand would show neither."""

    def __init__(self, supply: Supply, demand: LaterDemand, life: Array, shrink: Array) -> None:
        self._shrink = shrink
        # The day of the order that the stock rests on.
        self._ordered_on = np.zeros(len(life), np.intp)
        self._demand, self._life, self._arriving = demand, life, supply.arriving
        self._freshest = np.broadcast_to(supply.freshest, len(life)).astype(np.float32)
        self._delivered = supply.fill * (1 - supply.missing)
        self._stock = supply.on_hand.astype(np.float32)
        # [day + 1]: how much of what has arrived by a day can be sold after it.
        self._in_date = np.vstack([self._stock, supply.in_date]).astype(np.float32)
        self._sold = np.zeros((HORIZON_DAYS + 1, len(life)), np.float32)

    def is_ample(self, day: int, lead: Array, gap: Array) -> Array:
        """Whether what lasts until the next delivery would leave a unit in any scenario."""
        lasts = self._in_date[day + np.maximum(gap - 1, 0), np.arange(len(gap))]
        needed = self._demand.busiest(np.maximum(day - lead, 0), day + gap) + 1
        ample: Array = np.minimum(self._stock, lasts) >= needed
        return ample

    def before(
        self, day: int, places: Array, lead: Array, days: int
    ) -> tuple[Array, dict[str, Array]]:
        """What sells between an order and its delivery on `day`, and the fields of a supply whose
        day 0 is that time."""
        ordered = np.maximum(day - lead, 0)
        # A cutoff is taken to be halfway through its day.
        edges = self._sold[ordered, places], self._sold[np.minimum(ordered + 1, day), places]
        sold = self._sold[day, places] - (edges[0] + edges[1]) / 2
        arriving = np.vstack([0 * sold, self._arriving[day : day + days - 1, places]])
        # The rule takes off what shoppers pick by date on its day 0, so that is put back.
        in_date = self._in_date[day : day + days, places]
        in_date += self._freshest[places] * sold * (in_date > 0)
        return sold, {
            "on_hand": self._stock[places] + sold,
            "arriving": arriving,
            "in_date": in_date,
        }

    def pass_day(self, day: int, ordered: Array, lead: Array, is_due: Array) -> None:
        """The usual share of `ordered` units arrives in the morning, where a delivery `is_due`."""
        demand, in_date = self._demand.daily[day], self._in_date[day + 1 :]
        ordered = (ordered * self._delivered).astype(np.float32)
        in_date += ordered * (np.arange(len(in_date))[:, None] < self._life - 1)
        arrived = self._arriving[day] + ordered
        stock = self._stock + arrived
        # An order cannot answer what has sold since its cutoff, so the stock is as unsure as that.
        self._ordered_on[is_due] = np.maximum(day - lead[is_due], 0)
        since, rows = np.maximum(day + 1 - self._life, 0), np.arange(len(stock))
        unanswered = self._sold[day] - self._sold[np.maximum(self._ordered_on, since), rows]
        lost = _mean_excess(demand - stock, self._demand.spread(demand + unanswered))
        sold = np.clip(demand - lost, 0, stock)
        self._sold[day + 1] = self._sold[day] + sold

        # What expires tonight has met the ups and downs of all its days on the shelf.
        offered = self._sold[day + 1] - self._sold[since, rows]
        expiring = np.maximum(self._in_date[day] + arrived - in_date[0], 0)
        np.maximum(in_date - self._freshest * sold, 0, out=in_date)
        left = stock - sold * (1 + self._shrink)
        excess = left - in_date[0]
        waste = np.minimum(_mean_excess(excess, self._demand.spread(offered)), expiring)
        self._stock = np.maximum(left - waste * (expiring > 0.001), 0)
