"""Demand and stock as they are expected to look on a later day. Tables are [row, day]."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.forecasting.forecast import LEVELS, Forecast, level_index
from shelfcast.models.core.kernels import (
    FloatCube,
    Floats,
    FloatTable,
    Ints,
    OutFloats,
    OutTable,
    kernel,
    step,
)
from shelfcast.models.core.ordering.scenarios import Demand, Supply

# The P20 and the P80 are so many standard deviations apart.
_P20_TO_P80 = 1.683
# The busiest scenario is at most so many times as far above the mean as the highest quantile.
_BUSIEST = 1.6
_ZERO = np.float32(0)


class LaterDemand:
    """On a later order day, the forecast will be as sure of any amount of demand as today's is of
    the same amount from now on."""

    def __init__(self, forecast: Forecast, days: int) -> None:
        self.before = Demand(forecast.quantiles, forecast.daily, days).before
        self._quantiles = np.ascontiguousarray(forecast.quantiles, np.float32)
        # Column 0 is left for the demand between an order and its delivery.
        self._daily = np.diff(self.before, axis=1, prepend=_ZERO)
        low, high = (self._quantiles[..., level_index(level)] for level in (0.2, 0.8))
        self.deviations = (high - low) / np.float32(_P20_TO_P80)

    def quantiles(self, places: Array, mean: Array) -> Array:
        """[place, level], of windows with this expected demand."""
        found = np.empty((len(places), len(LEVELS)), np.float32)
        _look_up(self.before, self._quantiles, places, mean, found)
        return found

    def from_day(self, day: int, places: Array, before: Array, days: int) -> Demand:
        """Day 0 has the demand `before`, and day 1 is `day`."""
        daily = self._daily[places, day : day + HORIZON_DAYS]
        daily[:, 0] = before
        return _Shifted(self, places, daily, days)


class _Shifted(Demand):
    def __init__(self, later: LaterDemand, places: Array, daily: Array, days: int) -> None:
        super().__init__(daily[..., None], daily, days)
        self._later, self._places = later, places

    def quantiles_before(self, day: Array) -> Array:
        return self._later.quantiles(self._places, self.expected_before(day))


@step
def _mixture(before: Array, row: int, mean: float) -> tuple[int, float, float]:
    """The forecast's window that first reaches `mean`, and how much of its spread and of the spread
    of the window before it add up to that of `mean`."""
    window = 0
    while window < HORIZON_DAYS - 1 and before[row, window + 1] < mean:
        window += 1
    low, high = before[row, window], before[row, window + 1]
    if low > 0 and mean <= high:
        onward = (mean - low) / (high - low)
        return window, onward, 1 - onward
    # Outside the windows, a spread grows with its mean to the power of 3/4: half way between pure
    # chance and a wrong level.
    root = np.sqrt(mean / high) if high > 0 and mean > 0 else 0.0
    return window, root * np.sqrt(root), 0.0


@kernel
def _look_up(
    before: FloatTable, quantiles: FloatCube, rows: Ints, means: Floats, found: OutTable
) -> None:
    for at in range(len(rows)):
        row = rows[at]
        window, own, earlier = _mixture(before, row, means[at])
        centre = means[at] - own * before[row, window + 1] - earlier * before[row, window]
        for level in range(found.shape[1]):
            units = own * quantiles[row, window, level]
            units += earlier * quantiles[row, max(window - 1, 0), level]
            found[at, level] = max(centre + units, 0)


@step
def _deviation(before: Array, deviations: Array, row: int, demand: float) -> float:
    """That of so much `demand`."""
    window, own, earlier = _mixture(before, row, demand)
    return float(own * deviations[row, window] + earlier * deviations[row, max(window - 1, 0)])


@step
def _by_chance(excess: float, deviation: float) -> float:
    """What its `deviation` adds to the expected part of an `excess` that is above zero."""
    # Within 0.02 deviations of a normal distribution's.
    near = max(1 - abs(excess) / (4 * deviation + 1e-9), 0)
    return float(0.4 * deviation * near**5)


@step
def _by_cutoff(sold: Array, row: int, ordered_on: int, day: int) -> float:
    """What has sold by an order's cutoff, which is taken to be halfway through its day."""
    return float(sold[row, min(ordered_on, day)] + sold[row, min(ordered_on + 1, day)]) / 2


class ExpectedStock:
    """Busy days sell out and slow ones leave waste, so each day loses the expected part of both.
    Plain expected demand would show neither."""

    def __init__(self, supply: Supply, demand: LaterDemand, life: Array, shrink: Array) -> None:
        self._demand, self._life, self._shrink = demand, life, shrink
        # The day of the order that the stock rests on.
        self._ordered_on = np.zeros(len(life), np.intp)
        self._freshest = np.broadcast_to(supply.freshest, len(life)).astype(np.float32)
        self._delivered = supply.fill * (1 - supply.missing)
        self._stock = supply.on_hand.astype(np.float32)
        # Column `day` is the day before it.
        self._arriving = np.column_stack([0 * self._stock, supply.arriving.T])
        self._in_date = np.column_stack([self._stock, supply.in_date.T]).astype(np.float32, "C")
        self._sold = np.zeros((len(life), HORIZON_DAYS + 1), np.float32)

    def is_ample(self, day: int, places: Array, lead: Array, gap: Array) -> Array:
        """Whether what lasts until the next delivery would leave a unit in any scenario."""
        before = self._demand.before
        mean = before[places, day + gap] - before[places, np.maximum(day - lead, 0)]
        needed = mean + _BUSIEST * (self._demand.quantiles(places, mean)[:, -1] - mean) + 1
        ample: Array = (
            np.minimum(self._stock[places], self._in_date[places, day + gap - 1]) >= needed
        )
        return ample

    def before(
        self, day: int, places: Array, lead: Array, days: int
    ) -> tuple[Array, dict[str, Array]]:
        """What sells between an order and its delivery on `day`, and the fields of a supply whose
        day 0 is that time."""
        sold = np.empty(len(places), np.float32)
        arriving, in_date = np.empty((2, len(places), days), np.float32)
        tables = (self._sold, self._arriving, self._in_date, self._freshest)
        _at_cutoff(*tables, day, places, lead, sold, arriving, in_date)
        on_hand = self._stock[places] + sold
        return sold, {"on_hand": on_hand, "arriving": arriving.T, "in_date": in_date.T}

    def pass_day(self, day: int, ordered: Array, lead: Array, is_due: Array) -> None:
        """The usual share of `ordered` units arrives in the morning, where a delivery `is_due`."""
        self._ordered_on = np.where(is_due, np.maximum(day - lead, 0), self._ordered_on)
        _pass_day(
            day, self._demand.before, self._demand.deviations, ordered * self._delivered,
            self._arriving, self._ordered_on, self._life, self._freshest, self._shrink,
            self._stock, self._in_date, self._sold,
        )  # fmt: skip


@kernel
def _at_cutoff(
    all_sold: FloatTable, all_arriving: FloatTable, all_in_date: FloatTable, freshest: Floats,
    day: int, rows: Ints, lead: Ints, sold: OutFloats, arriving: OutTable, in_date: OutTable,
) -> None:  # fmt: skip
    for at in range(len(rows)):
        row = rows[at]
        sold[at] = all_sold[row, day] - _by_cutoff(all_sold, row, max(day - lead[at], 0), day)
        # The rule takes off what shoppers pick by date on its day 0, so that is put back.
        picked = freshest[row] * sold[at]
        for ahead in range(in_date.shape[1]):
            units = all_in_date[row, np.uint64(day + ahead)]
            in_date[at, ahead] = units + picked if units > 0 else _ZERO
            arriving[at, ahead] = all_arriving[row, np.uint64(day + ahead)]
        arriving[at, 0] = 0


@kernel
def _pass_day(
    day: int, before: FloatTable, deviations: FloatTable, ordered: Floats, arriving: FloatTable,
    ordered_on: Ints, life: Ints, freshest: Floats, shrink: Floats,
    stocks: OutFloats, in_date: OutTable, all_sold: OutTable,
) -> None:  # fmt: skip
    for row in range(len(stocks)):
        demand, came = before[row, day + 1] - before[row, day], ordered[row]
        arrived, since = arriving[row, day + 1] + came, max(day + 1 - life[row], 0)
        stock = stocks[row] + arrived
        # An order cannot answer what has sold since its cutoff, so the stock is as unsure as that.
        answered = max(_by_cutoff(all_sold, row, ordered_on[row], day), all_sold[row, since])
        deviation = _deviation(before, deviations, row, demand + all_sold[row, day] - answered)
        sold = max(min(demand, stock) - _by_chance(demand - stock, deviation), 0)
        all_sold[row, day + 1] = all_sold[row, day] + sold

        expiring = in_date[row, day] + arrived - in_date[row, day + 1] - came * (life[row] > 1)
        picked, end = np.float32(freshest[row] * sold), day + life[row]
        for later in range(day + 1, in_date.shape[1]):
            units = in_date[row, np.uint64(later)] + (came if later < end else _ZERO)
            in_date[row, np.uint64(later)] = max(units - picked, _ZERO)
        left = stock - sold * (1 + shrink[row])
        if expiring > 0.001:
            # What expires tonight has met the ups and downs of all its days on the shelf, but only
            # those of the shoppers who take the oldest while there is any fresher.
            offered, fresher = all_sold[row, day + 1] - all_sold[row, since], in_date[row, day + 1]
            deviation = _deviation(before, deviations, row, offered)
            deviation *= 1 - freshest[row] * (fresher > 0)
            # Lots that share the shelf share their slow days, and one's waste spares the next.
            chance = _by_chance(left - fresher, deviation) * np.sqrt(
                expiring / (expiring + fresher)
            )
            left -= min(max(left - fresher, 0) + chance, expiring)
        stocks[row] = max(left, 0)
