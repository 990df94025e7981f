"""The forecasts that the ensemble mixes, and how it mixes them.

Arrays have rows last. Every step keeps a forecast rising in each voice's units, so the mix responds
to prices and displays in the same direction as its voices.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy import float32 as f32

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.forecasting import mixing
from shelfcast.models.core.forecasting.forecast import LEVELS
from shelfcast.models.core.forecasting.lags import running_sum

# The order is stored. The outside two are the retailer's own forecast, made lately or longer ago.
VOICES = ("network", "trees", "seasonal", "outside", "old_outside", "recent")
NETWORK, TREES, SEASONAL, OUTSIDE, OLD_OUTSIDE, RECENT = range(len(VOICES))
# Slow, middling and fast movers, and items that sell on their own few weekdays.
GROUPS, WEEKLY = 4, 3
PLAIN, FIRST_DAY, LATER_DAY, JUST_AFTER = range(4)
PHASES = 4
CELLS = GROUPS * PHASES
_SCORES = np.array([NormalDist().inv_cdf(level) for level in LEVELS], f32)


@dataclass(frozen=True)
class Voice:
    """[days, rows] each. It may cover fewer days than the network."""

    daily: Array
    # The standard deviation of demand up to each day's end, as a share of its mean.
    spread: Array
    # What its weight is multiplied by, on every day of the network's; 0 where it is silent.
    say: Array
    # A wider spread for the quantiles above the median.
    upper: Array | None = None

    def first(self, days: int) -> "Voice":
        upper = None if self.upper is None else self.upper[:days]
        return Voice(self.daily[:days], self.spread[:days], self.say[:days], upper)

    def quantiles(self) -> Array:
        """[LEVELS, days, rows]"""
        found = np.zeros((len(LEVELS), *self.daily.shape), f32)
        self.add_to(found, self.daily.copy())
        return found

    def add_to(self, quantiles: Array, units: Array) -> None:
        """Those of so many daily units, which it overwrites."""
        upper = self.spread if self.upper is None else self.upper
        mixing.add_gamma(running_sum(units), self.spread, upper, _SCORES, quantiles)


@dataclass(frozen=True)
class Panel:
    """All the voices on some rows."""

    quantiles: Array  # the network's, [LEVELS, days, rows]
    daily: Array  # the network's, [days, rows]
    others: dict[int, Voice]
    is_open: Array
    cell: Array  # [days, rows]: the row's group times PHASES, plus the day's phase

    def first(self, days: int) -> "Panel":
        others = {number: voice.first(days) for number, voice in self.others.items()}
        quantiles = np.ascontiguousarray(self.quantiles[:, :days])
        return Panel(quantiles, self.daily[:days], others, self.is_open[:days], self.cell[:days])

    def shares(self, *choices: tuple[Array, Array | float]) -> dict[int, Array]:
        """Each voice's [days, rows], among those that speak. A choice is weights, as
        [GROUPS, PHASES, VOICES], and how much they count. Those add up to 1 in every cell."""
        tables = np.array([weights for weights, _ in choices], f32).reshape(len(choices), CELLS, -1)
        numbers = [NETWORK, *(n for n in sorted(self.others) if tables[..., n].any())]
        says, shares = np.zeros((2, len(numbers), *self.daily.shape), f32)
        says[0] = 1
        for say, number in zip(says[1:], numbers[1:], strict=True):
            days = len(self.others[number].daily)
            say[:days] = self.others[number].say[:days]
        scratch = np.empty(says.shape[::2], f32), np.empty(says.shape[2], f32)
        for table, (_, part) in zip(tables, choices, strict=True):
            counts = np.full(CELLS, np.ravel(part), f32)
            mixing.add_shares(table.T[numbers], counts, self.cell, says, *scratch, shares)
        return dict(zip(numbers, shares, strict=True))

    def mix(self, shares: dict[int, Array]) -> tuple[Array, Array]:
        """Quantiles and daily units. Pass the quantiles through `ordered`."""
        quantiles, daily = np.empty(self.quantiles.shape, f32), self.daily * shares[NETWORK]
        mixing.weigh_steps(self.quantiles, shares[NETWORK], np.empty_like(daily[0]), quantiles)
        for number in sorted(shares.keys() - {NETWORK}):
            voice = self.others[number]
            units = voice.daily * shares[number][: len(voice.daily)]
            daily[: len(units)] += units
            voice.add_to(quantiles, units)
        return quantiles, daily

    def uncorrected(self, prior: Array) -> Array:
        """The quantiles by a model's own weights."""
        return self.ordered(self.mix(self.shares((prior, 1)))[0])

    def ordered(self, quantiles: Array, shifts: Array | None = None) -> Array:
        """In place: levels and days never cross, and a closed day adds nothing.

        `shifts` is [GROUPS, PHASES, one day or several, LEVELS], in logs. Its unit is the seasonal
        voice's spread, which no planned price moves.
        """
        count = quantiles.shape[2]
        by_row = np.zeros((2, len(LEVELS), count), f32)
        if shifts is not None:
            table = np.moveaxis(shifts.reshape(CELLS, 2, -1), 0, 2).astype(f32)
            table.take(self.cell[0], axis=2, out=by_row, mode="clip")
        unit, scratch = (
            self.others[SEASONAL].spread,
            (np.zeros_like(by_row[0]), np.empty(count, f32)),
        )
        mixing.shift_and_order(by_row, unit, self.is_open, *scratch, quantiles)
        return quantiles
