"""How messy each store is, learnt from its counts, waste scans and deliveries.

Each rate is a closed form of a few pooled moments. With no evidence, a store is taken to be tidy.
"""

from dataclasses import dataclass

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.ordering.pooled import Pooled
from shelfcast.models.core.state.columns import Column, Columns, Per
from shelfcast.models.core.state.part import Part

# The shares of shoppers who take the freshest that are compared.
SHARES = np.linspace(0, 1, 11, dtype=np.float32)
# The variance of the stock's error per unit sold since a count, until counts have shown it.
USUAL_DRIFT = 0.04
# Judgements. How many observations the prior is worth, and how many a wider group's mean.
_COUNT_WEIGHTS, _WASTE_WEIGHTS, _ORDER_WEIGHTS = (10, 60), (20, 300), (20, 30)
_MOST_SHRINK, _MOST_UNSCANNED = 0.2, 1.5
# Ordering ever more from a supplier who has nothing would only flood the store later.
_LEAST_FILL, _MOST_MISSING = 0.6, 0.3


def _regression_moments(first: Array, second: Array, target: Array, weight: Array) -> Array:
    products = (first * first, first * second, second * second, first * target, second * target)
    return np.column_stack([weight * product for product in products])


def _coefficients(moments: Array, most: tuple[float, float]) -> tuple[Array, Array]:
    """Least squares on two inputs, with each coefficient between 0 and its limit."""
    aa, ab, bb, ay, by = moments
    second = np.clip((aa * by - ab * ay) / np.maximum(aa * bb - ab * ab, 1e-12), 0, most[1])
    first = np.clip((ay - ab * second) / aa, 0, most[0])
    return first, np.clip((by - ab * first) / bb, 0, most[1])


def count_size(units: Array) -> Array:
    """What the variance of a count is in proportion to: more stock is harder to count."""
    size: Array = (1 + np.maximum(units, 0) / 10) ** 2
    return size


def _count_moments(
    sold: Array, expired: Array, missing: Array, error: Array, stock: Array
) -> Array:
    # One wild count must not move a rate.
    usual, weight = 3 + 0.3 * sold, 1 / (sold + 20)
    missing = np.clip(missing, -usual, expired + usual)
    squared = np.minimum(np.abs(error), usual) ** 2
    losses = _regression_moments(sold, expired, missing, weight)
    return np.hstack([losses, _regression_moments(count_size(stock), sold, squared, weight**2)])


def _waste_moments(scanned: Array, reckoned: Array, lot: Array) -> Array:
    return np.asarray((np.vstack([np.minimum(scanned, lot) * reckoned, reckoned**2]) / (lot + 2)).T)


_SOLD, _EXPIRED = np.array([0.0, 60, 60]), np.array([0.0, 0, 6])
_TIDY_COUNTS = _count_moments(
    _SOLD, _EXPIRED, _EXPIRED, np.sqrt(USUAL_DRIFT * _SOLD), 0 * _SOLD
).mean(axis=0)
# Each share explains as much of the prior's scans, but a higher one has more to spare.
_TIDY_WASTE = np.concatenate([np.ones(len(SHARES)), 1 + SHARES**2]) / 12


class _Counts(Pooled):
    sums = Column("sums", np.float32, 1 + len(_TIDY_COUNTS))


class _Waste(Pooled):
    sums = Column("sums", np.float32, 1 + len(_TIDY_WASTE))


class _Orders(Pooled):
    sums = Column("sums", np.float32, 3)


class _Learnt(Columns):
    """Fixed each midnight."""

    shrink = Column("shrink", np.float16)
    unscanned = Column("unscanned", np.float16, fill=1)
    miscount = Column("miscount", np.float16)
    drift = Column("drift", np.float16, fill=USUAL_DRIFT)
    freshest = Column("freshest", np.float16)
    fill = Column("fill", np.float16, fill=1)
    missing = Column("missing", np.float16)


@dataclass(frozen=True)
class RowRates:
    shrink: Array  # units that vanish unrecorded, per unit sold
    unscanned: Array  # units thrown away unrecorded, per unit that we reckon to have expired
    miscount: Array  # the variance of a count, per unit of `count_size`
    drift: Array  # the variance that each unit sold adds to the stock's error
    freshest: Array  # the share of shoppers who take the freshest
    fill: Array  # the share of an order that arrives, if any does
    missing: Array  # the chance that none does


class Rates(Part):
    def __init__(self, world: World) -> None:
        self._world = world
        self.counts, self.waste = _Counts("count_evidence"), _Waste("waste_evidence")
        self.orders = _Orders("delivery_evidence")
        self.learnt = _Learnt("stock_rates", Per.STORE_ITEM)

    def of(self, rows: Array) -> RowRates:
        """As learnt, but for what the catalog states."""
        rates = {name: self.learnt[name][rows].astype(np.float32) for name in self.learnt.declared}
        share, rate = (self._world.catalog_field(n, rows) for n in ("freshest_share", "fill_rate"))
        if len(stated := np.flatnonzero(~np.isnan(share))):
            rates["freshest"][stated] = share[stated]
        if len(stated := np.flatnonzero(~np.isnan(rate))):
            rates["missing"][stated] = np.minimum(rates["missing"][stated], 1 - rate[stated])
            rates["fill"][stated] = rate[stated] / (1 - rates["missing"][stated])
        return RowRates(**rates)

    def _groups(self, field: str, rows: Array) -> tuple[Array, Array]:
        labels = np.fmax(self._world.catalog_field(field, rows), -1)
        return self._world.rows.store[rows], labels.astype(np.int64)

    def observe_counts(
        self, rows: Array, sold: Array, expired: Array, missing: Array, error: Array, stock: Array
    ) -> None:
        """Since the count before: what sold, and what expired with no waste event. `missing` is
        the book less the count, and `error` our estimate, `stock`, less the count."""
        moments = _count_moments(sold, expired, missing, error, stock)
        self.counts.observe(*self._groups("category", rows), moments)

    def observe_waste(self, rows: Array, scanned: Array, reckoned: Array, lot: Array) -> None:
        """A lot has expired. `reckoned` is what was left of it under each of SHARES."""
        self.waste.observe(*self._groups("category", rows), _waste_moments(scanned, reckoned, lot))

    def observe_orders(self, rows: Array, share_received: Array) -> None:
        # Too much offsets too little, so that orders which people change are no short trucks.
        share = np.minimum(share_received, 2)
        self.orders.observe(*self._groups("supplier_id", rows), np.column_stack([share, share**2]))

    def fix(self, rows: Array) -> None:
        """At the midnight of whole stores."""
        if not (len(rows) and (len(self.counts) or len(self.waste) or len(self.orders))):
            return
        learnt, stores = self.learnt, np.flatnonzero(np.bincount(self._world.rows.store[rows]))
        if len(self.counts) or len(self.waste):
            groups = self._groups("category", rows)
            means, which = self.counts.means(*groups, _TIDY_COUNTS, _COUNT_WEIGHTS, by_store=True)
            shrink, unscanned = _coefficients(means[:5], (_MOST_SHRINK, _MOST_UNSCANNED))
            both_counts, drift = _coefficients(means[5:], (100, 10))
            drift = np.maximum(drift, shrink)  # units vanish by chance, one by one
            learnt.shrink[rows], learnt.unscanned[rows] = shrink[which], unscanned[which]
            learnt.miscount[rows], learnt.drift[rows] = both_counts[which] / 2, drift[which]

            # The share whose reckoning explains most of the scans, whatever part is scanned.
            means, which = self.waste.means(*groups, _TIDY_WASTE, _WASTE_WEIGHTS, by_store=True)
            products, squares = np.split(means, 2)
            scanned = np.minimum(products / squares, 1)
            explained = scanned * (2 * products - scanned * squares)
            # Where no waste is scanned, the products are the prior's alone and favour no share.
            best = explained.argmax(axis=0) * (np.ptp(products, axis=0) > 0)
            learnt.freshest[rows] = SHARES[best][which]
        if len(self.orders):
            groups = self._groups("supplier_id", rows)
            (mean, square), which = self.orders.means(*groups, np.ones(2), _ORDER_WEIGHTS, False)
            # All or nothing keeps the mean square at the mean, and a steady share lowers it.
            fill = np.clip(square / mean, _LEAST_FILL, 1)
            missing = np.clip(1 - mean / fill, 0, _MOST_MISSING)
            learnt.fill[rows], learnt.missing[rows] = fill[which], missing[which]
        for table in (self.counts, self.waste, self.orders):
            table.decay(stores)
