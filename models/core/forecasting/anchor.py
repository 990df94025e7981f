"""The level that a forecast starts from, and the offers under which it was earned.

Arrays here have days first and rows last, so that numpy works along long contiguous lines.
"""

from dataclasses import dataclass

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.observation import Days, Observation
from shelfcast.models.core.state.codes import Promotion
from shelfcast.models.core.state.offers import DEAL_CUT
from shelfcast.models.core.state.prices import is_named

ANCHOR_DAYS = 29  # today and four weeks
# A promotion older than this has become the item's usual state.
LONGEST_RUN = 7
# Judgements that every bundle was trained on: to change one is to change most features.
_WEEK_WEIGHTS = np.repeat(np.array([0, 1, 0.55, 0.3, 0.2], np.float32), [1, 7, 7, 7, 7])[:, None]
_DEAL_DAY_WEIGHT = 0.4
_BASELINE_WEIGHT, _RATE_PRIOR = 0.5, 0.3  # in days of evidence
_SMALLEST = 0.02


def days_first(values: Array, days: int | None = None) -> Array:
    return np.ascontiguousarray(values[:, :days].T, np.float32)


def dot(left: Array, right: Array) -> Array:
    """Per row, the sum of products over days."""
    total: Array = np.einsum("dn,dn->n", left, right)
    return total


def log_ratio(sold: Array, expected: Array, prior: Array | float) -> Array:
    """Shrunk towards 0 by `prior` units on both sides."""
    ratio: Array = np.log((sold + prior) / (expected + prior))
    return ratio


@dataclass(frozen=True)
class OfferInputs:
    """`cut` is minus the log of the price over the reference price."""

    cut: Array
    promo: Array
    # Whether only shoppers who buy several, or hold a card, get the cut.
    conditional: Array
    on_ad: Array
    display: Array

    @classmethod
    def of(cls, days: Days, count: int | None = None) -> "OfferInputs":
        cut = -np.log(np.clip(days_first(days.price_ratio, count), 0.2, 4))
        kind = days.promo[:, :count]
        named = is_named(kind)
        others = (named, named & (kind != Promotion.DISCOUNT), days.on_ad, days.display)
        return cls(cut, *(days_first(values, count) for values in others))

    @property
    def is_deal(self) -> Array:
        found: Array = (self.promo > 0) | (self.cut > DEAL_CUT)
        return found


class Anchor:
    """A weighted mean of four weeks that is blind to today and to the running promotion."""

    def __init__(self, seen: Observation) -> None:
        self.sold, self.exposure = days_first(seen.sold), days_first(seen.exposure)
        self.past, self.plan = OfferInputs.of(seen.past, ANCHOR_DAYS), OfferInputs.of(seen.plan)
        sold, exposure = self.sold[:ANCHOR_DAYS], self.exposure[:ANCHOR_DAYS]

        # Until something has sold today, the latest offer that shoppers saw is yesterday's.
        has_traded = exposure[0] > 0
        self.last_cut = np.where(has_traded, self.past.cut[0], self.past.cut[1])
        self.is_deal = self.past.is_deal
        self.is_deal[0] = np.where(has_traded, self.is_deal[0], self.is_deal[1])
        self.running = self.is_deal.copy()
        for lag in range(1, ANCHOR_DAYS):
            self.running[lag] &= self.running[lag - 1]
        self.run_days = self.running[1:].sum(axis=0, dtype=np.float32)
        has_earlier_days = dot(exposure[1:], ~self.running[1:]) >= 1
        self.running &= (self.run_days <= LONGEST_RUN) & has_earlier_days

        self.visible = 1 - self.running.astype(np.float32)
        weight = _WEEK_WEIGHTS * self.visible
        weight *= 1 - np.float32(1 - _DEAL_DAY_WEIGHT) * self.is_deal
        self._shares = weight * exposure
        self.evidence = self._shares.sum(axis=0)
        self._shares /= self.evidence + 1e-6
        units = dot(weight, sold) + _BASELINE_WEIGHT * seen.baseline
        self.level = np.maximum(units / (self.evidence + _BASELINE_WEIGHT), _SMALLEST)

    def mean(self, values: Array) -> Array:
        """Of past days in lag order, weighted as the level is; 0 where there are none."""
        return dot(self._shares, values[:ANCHOR_DAYS])

    def rate(self, sold: Array, exposure: Array) -> Array:
        """Log of the pace of some days over the level."""
        return log_ratio(sold.sum(axis=0) / self.level, exposure.sum(axis=0), _RATE_PRIOR)
