"""What is probably on the shelf: the book, less what expired, shrank or seems to be gone.

Reading changes nothing. Each midnight settles the day, so that batching does not matter.
"""

from dataclasses import dataclass

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY, NEVER
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.ordering.ages import UNDATED, Lots, Shelf
from shelfcast.models.core.ordering.deliveries import ASSUMED_ARRIVAL, Coming
from shelfcast.models.core.ordering.quiet import UNLIKELY, Judged, Quiet
from shelfcast.models.core.ordering.rates import USUAL_DRIFT, RowRates, count_size
from shelfcast.models.core.ordering.slips import USUAL_DAYS, Slips
from shelfcast.models.core.ordering.stock import Stock
from shelfcast.models.core.state.columns import Column, Columns, Per
from shelfcast.models.core.state.part import Part

# The odds that the shelf is empty however much the book holds: after a sale, and after a count or
# a delivery.
_GONE_AFTER_SALE, _GONE_AFTER_SIGHTING = np.exp(-UNLIKELY), 1e-5
# Stock does not vanish on more days for selling faster, so beyond this pace the odds are shared.
_SALES_A_DAY = 20
_NEGLIGIBLE_CHANCE = 0.05
# The error that grows steadily with the units sold, in a store whose counts have shown no better.
_STEADY_ERROR, _LONGEST_DRIFT_DAYS = 0.02, 90
# Of the logistic distribution that stands in for a standard normal one.
_LOGISTIC_SCALE = 0.575


class Beliefs(Columns):
    # Since midnight, in thousandths: all sales, and the waste stamped after noon.
    sold = Column("sold", np.int64)
    late_waste = Column("late_waste", np.int64)
    # The rest is as of midnight, in units.
    sold_since_count = Column("sold_since_count", np.float32)
    # What the run of no sales took off. A sale brings it back, and a delivery makes it final.
    vanished = Column("vanished", np.float32)
    # Last night's stock before any waste, and what was scanned of it before midnight.
    last_stock = Column("last_stock", np.float32)
    last_waste = Column("last_waste", np.float32)
    doubted = Column("doubted", np.bool_)  # the count, which the estimate then ignores
    odd_delivery = Column("odd_delivery", np.bool_)  # since the count
    outsold = Column("outsold", np.bool_)  # since the count, more has sold than we thought possible
    unwanted = Column("unwanted", np.bool_)  # since the last sale, goods were thrown away unsold


@dataclass(frozen=True)
class Position(Coming):
    """In units. `book` includes today's orders where they are taken to have come."""

    book: Array
    known: Array


@dataclass(frozen=True)
class Reckoning:
    """In units, from the records alone."""

    units: Array  # may be negative
    # The same, but the book where sales have shown that what we write off still sells.
    on_sale: Array
    expired: Array  # reckoned, and left out of `units`
    deviation: Array
    tolerance: Array  # how far below zero small errors can take the book
    doubted: Array
    recounted: Array  # since midnight, by a count that is believed
    restocked: Array  # today
    without_recount: Array  # `units` as they would be
    found_order: Array  # today's count has found the goods of today's open order


@dataclass(frozen=True)
class Silence:
    """What each row's run of no sales says."""

    empty: Array  # the chance that the shelf is
    unlikely: Array  # the run since the last sale is too long to be chance


def _is_about(surplus: Array, goods: Array, error: Array) -> Array:
    """Whether these goods explain a count's surplus, and chance does not."""
    return np.asarray((np.abs(surplus - goods) < goods / 4) & (surplus > 1 + 3 * error))


def _softplus(values: Array) -> Array:
    return np.asarray(np.maximum(values, 0) + np.log1p(np.exp(-np.minimum(np.abs(values), 60))))


def _odds_of_last_purchase(reckoning: Reckoning, line_size: Array) -> Array:
    """That a purchase took the last units, given that there were some for it."""
    size = np.where(np.isnan(line_size), 1, np.maximum(line_size, 1e-3))
    scale = _LOGISTIC_SCALE * np.maximum(reckoning.deviation, 0.01)
    none_left = np.minimum(size, 1) / 2 - reckoning.on_sale
    log_odds = _softplus(none_left / scale) - _softplus((none_left - size) / scale)
    return np.asarray(np.expm1(np.minimum(log_odds, 20)))


class Estimate(Part):
    def __init__(self, world: World, stock: Stock, lots: Lots, slips: Slips) -> None:
        self._world, self._stock, self._lots, self._slips = world, stock, lots, slips
        self.beliefs, self.quiet = Beliefs("stock_beliefs", Per.STORE_ITEM), Quiet(world)

    def day_of(self, rows: Array, at: Array) -> Array:
        return self._world.stores.to_local(self._world.rows.store[rows], at) // DAY

    def reckon(self, rows: Array, position: Position, rates: RowRates) -> Reckoning:
        levels, beliefs, recounts = self._stock.levels, self.beliefs, self._stock.recounts
        entries, jump = recounts.of(rows), np.zeros(len(rows))
        doubted, recounted = beliefs.doubted[rows], entries >= 0
        if len(new := np.flatnonzero(recounted)):
            jump[new] = recounts.jump[entries[new]] / 1000
            book, unbooked = position.book[new], position.unbooked[new]
            doubted[new] = self._slips.counts(rows[new], entries[new], book, unbooked)
            recounted &= ~doubted

        # Until midnight shows what expires tonight, waste is taken to be what expired before.
        expired = np.maximum(levels.spoiled[rows] - beliefs.late_waste[rows], 0) / 1000
        restocked = self._lots.came_on(rows, self._world.today_of(rows))
        restocked |= position.arrived > 0
        gone = levels.lost[rows] / 1000 + expired * np.maximum(rates.unscanned, 1)
        gone += rates.shrink * beliefs.sold[rows] / 1000 + beliefs.vanished[rows] * restocked
        carried = position.book - jump - gone

        # Errors older than a shelf life have expired with their stock.
        life = np.fmin(self._world.catalog_field("shelf_life_days", rows), _LONGEST_DRIFT_DAYS)
        sold = np.minimum(
            levels.turnover[rows] / 2000, life * self._world.baseline.usual_level(rows)
        )
        steady = (_STEADY_ERROR * sold) ** 2
        miscount = rates.miscount * count_size(carried)
        variance = miscount + rates.drift * sold
        variance += steady * np.minimum(rates.drift / USUAL_DRIFT, 1)
        tolerance = 1 + 2 * np.sqrt(np.maximum(variance, USUAL_DRIFT * sold + steady))
        units = np.where(recounted, position.book, carried)
        found_order = np.zeros(len(rows), bool)
        # Goods are often on the shelf before they are booked. A count then holds them already.
        if len(
            early := np.flatnonzero(recounted & (position.booked_later + position.due_today > 0))
        ):
            early = early[recounts.before_at[entries[early]] != NEVER]
            surplus, error = (units - carried)[early], np.sqrt(variance + miscount)[early]
            booked = position.booked_later[early]
            units[early] -= booked * _is_about(surplus, booked, error)
            found_order[early] = _is_about(surplus, position.due_today[early], error) & (
                booked == 0
            )
        # Where counts have proved noisy, one that is near the estimate meets it part of the way.
        if len(noisy := np.flatnonzero(recounted & (miscount > 0))):
            own, gap = rows[noisy], (carried - units)[noisy]
            both = 2 * miscount[noisy] + rates.drift[noisy] * beliefs.sold_since_count[own].clip(0)
            near = (gap**2 < 9 * both) & (levels.counted[own] > 0)
            near &= recounts.before_at[entries[noisy]] != NEVER
            units[noisy] += gap * near * miscount[noisy] / both
        return Reckoning(
            units=units,
            on_sale=np.where(beliefs.outsold[rows] | (units < -tolerance), position.book, units),
            expired=expired * ~recounted,
            deviation=np.sqrt(variance),
            tolerance=tolerance,
            doubted=doubted,
            recounted=recounted,
            restocked=restocked,
            without_recount=carried,
            found_order=found_order,
        )

    def has_odd_delivery(self, rows: Array, position: Position, reckoning: Reckoning) -> Array:
        """Whether the stock rests on a delivery or transfer far above its order and recent ones."""
        odd = self.beliefs.odd_delivery[rows] & ~reckoning.recounted
        odd |= position.odd_arrival | self._slips.deliveries(rows, position.ordered)
        odd &= reckoning.units > USUAL_DAYS * self._world.baseline.usual_level(rows)
        return np.asarray(odd)

    def silence(
        self, rows: Array, position: Position, reckoning: Reckoning, judged: Judged
    ) -> Silence:
        """By Bayes' rule: the chance that the shelf ran out at the last sale or sight of stock,
        given that nothing has sold since. It starts high only near an estimate of zero."""
        world, levels = self._world, self._stock.levels
        last_sale, seen = world.ledger.last_sale(rows), world.shelves.stock_seen_at(rows)
        morning = judged.midnight[judged.places] + ASSUMED_ARRIVAL
        seen = np.where(position.arrived > 0, np.maximum(seen, morning), seen)
        whole = self.quiet.surprise(rows, last_sale, judged)
        surprise, later = whole.copy(), np.flatnonzero(seen > last_sale)
        if len(later):
            surprise[later] = self.quiet.surprise(rows[later], seen[later], judged.of(later))
        sales = world.baseline.usual_level(rows) / (world.baseline.line_size(rows) + 1e-6)
        after_sale = _GONE_AFTER_SALE / np.fmax(sales / _SALES_A_DAY, 1)
        gross = np.where(seen > last_sale, _GONE_AFTER_SIGHTING, after_sale)
        # Where a count found the stock during the run, the run is no news about the shelf.
        if len(found := later[whole[later] - surprise[later] > UNLIKELY]):
            is_latest = levels.counted_at[rows[found]] >= seen[found]
            gross[found[is_latest & (surprise[found] > 3)]] = 0
        surprise[self.beliefs.unwanted[rows] & (self.beliefs.sold[rows] <= 0)] = 0

        near_zero = _odds_of_last_purchase(reckoning, world.baseline.line_size(rows))
        near_zero *= position.known & (position.book >= -reckoning.tolerance)
        odds = (near_zero + gross) * np.exp(np.minimum(surprise, 50))
        chance = odds / (1 + odds) * (position.known | (reckoning.units > 0))
        unlikely = whole > UNLIKELY
        unlikely[unlikely] = world.ledger.demand_today(rows[unlikely]) <= 0
        return Silence(chance * (chance > _NEGLIGIBLE_CHANCE), unlikely)

    def stock_if_any(self, rows: Array, units: Array, deviation: Array, empty: Array) -> Array:
        """The mean of a stock of about `units`, given that there is some, where it may be `empty`.
        Doubt alone adds less than half a usual day."""
        found: Array = np.maximum(units, 0)
        if len(unsure := np.flatnonzero(empty > 0)):
            most = self._world.baseline.usual_level(rows[unsure]) / 2
            scale = _LOGISTIC_SCALE * np.minimum(deviation[unsure], most) + 1e-9
            scores = (units[unsure] / scale).clip(-20, 20)
            some = scale * _softplus(scores) * (1 + np.exp(-scores))
            found[unsure] = np.maximum(found[unsure], some)
        return found

    def despite_delivery(self, rows: Array, silence: Silence, judged: Judged) -> Array:
        """Whether the part of the run since the day of a delivery is too long to be chance."""
        world, found = self._world, silence.unlikely.copy()
        if len(quiet := np.flatnonzero(found)):
            rows = rows[quiet]
            day = self._lots.first_after(rows, self.day_of(rows, world.ledger.last_sale(rows)))
            since = world.stores.to_utc(world.rows.store[rows], (day + 1) * DAY)
            surprise = self.quiet.surprise(rows, since, judged.of(quiet))
            found[quiet] = (day != UNDATED) & (surprise > UNLIKELY)
        return found

    def shelf(
        self, rows: Array, units: Array, arrived: Array, life: Array, freshest: Array
    ) -> Shelf:
        levels = self._stock.levels
        counted_on = self.day_of(rows, levels.counted_at[rows])
        count = (levels.counted[rows] / 1000, counted_on, levels.count_expires[rows])
        return Shelf(units, arrived, life, freshest, self.beliefs.sold[rows] / 1000, *count)
