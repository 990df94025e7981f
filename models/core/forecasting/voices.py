"""The forecasts that the ensemble mixes, and how it mixes them.

Arrays have rows last. Every step keeps a forecast rising in each voice's units, so the mix responds
to prices and displays in the same direction as its voices.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.forecasting.forecast import LEVELS

# The order is stored. The last two are the retailer's own forecast, made lately or longer ago.
VOICES = ("network", "trees", "seasonal", "outside", "old_outside")
NETWORK, TREES, SEASONAL, OUTSIDE, OLD_OUTSIDE = range(len(VOICES))
# Slow, middling and fast movers, and items that sell on their own few weekdays.
GROUPS, WEEKLY = 4, 3
PLAIN, FIRST_DAY, LATER_DAY, JUST_AFTER = range(4)
PHASES = 4
_SCORES = np.array([NormalDist().inv_cdf(level) for level in LEVELS], np.float32)[:, None, None]


@dataclass(frozen=True)
class Voice:
    """[days, rows] each. It may cover fewer days than the network."""

    daily: Array
    # The standard deviation of demand up to each day's end, as a share of its mean.
    spread: Array
    # What its weight is multiplied by, on every day of the network's; 0 where it is silent.
    say: Array

    def quantiles(self, weight: Array | float = 1.0) -> Array:
        """[LEVELS, days, rows] of a gamma distribution, by Wilson and Hilferty's formula."""
        third = np.minimum(self.spread / np.float32(3), np.float32(0.75))
        root = _SCORES * third
        root += 1 - third * third
        np.maximum(root, 0, out=root)
        cube: Array = root * root
        cube *= root
        cube *= running_sum(self.daily * weight)
        return cube


@dataclass(frozen=True)
class Panel:
    """All the voices on some rows."""

    quantiles: Array  # the network's, [LEVELS, days, rows]
    daily: Array  # the network's, [days, rows]
    others: dict[int, Voice]
    is_open: Array
    group: Array  # [rows]
    phase: Array  # [days, rows]

    def first(self, days: int) -> "Panel":
        others = {
            number: Voice(voice.daily[:days], voice.spread[:days], voice.say[:days])
            for number, voice in self.others.items()
        }
        return Panel(
            self.quantiles[:, :days],
            self.daily[:days],
            others,
            self.is_open[:days],
            self.group,
            self.phase[:days],
        )

    def shares(self, weights: Array) -> dict[int, Array]:
        """From [GROUPS, PHASES, VOICES] to each voice's [days, rows], among those that speak."""
        cells, table = self.group * PHASES + self.phase, weights.reshape(-1, len(VOICES))
        shares = {
            number: table[:, number].astype(np.float32).take(cells)
            for number in (NETWORK, *self.others)
            if table[:, number].any()
        }
        for number in shares.keys() - {NETWORK}:
            voice = self.others[number]
            shares[number][len(voice.daily) :] = 0
            shares[number] *= voice.say
        total = sum(shares.values())
        return {number: share / total for number, share in shares.items()}

    def mix(self, shares: dict[int, Array]) -> tuple[Array, Array]:
        """Quantiles and daily units. Pass the quantiles through `ordered`."""
        steps = self.quantiles.astype(np.float32, order="C")
        steps[:, 1:] -= self.quantiles[:, :-1]
        steps *= shares[NETWORK]
        quantiles, daily = running_sum(steps), self.daily * shares[NETWORK]
        for number in sorted(shares.keys() - {NETWORK}):
            voice = self.others[number]
            days = len(voice.daily)
            own = voice.quantiles(shares[number][:days])
            quantiles[:, :days] += own
            quantiles[:, days:] += own[:, -1:]
            daily[:days] += voice.daily * shares[number][:days]
        return quantiles, daily

    def ordered(self, quantiles: Array) -> Array:
        """In place: levels and days never cross, and a closed day adds nothing."""
        for level in range(1, len(LEVELS)):
            np.maximum(quantiles[level], quantiles[level - 1], out=quantiles[level])
        quantiles *= self.is_open
        for day in range(1, len(self.daily)):
            np.maximum(quantiles[:, day], quantiles[:, day - 1], out=quantiles[:, day])
        return quantiles


def running_sum(values: Array) -> Array:
    """In place over days, the last axis but one. numpy's `cumsum` is slow along that."""
    for day in range(1, values.shape[-2]):
        values[..., day, :] += values[..., day - 1, :]
    return values
