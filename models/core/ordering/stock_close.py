"""A store-item's stock at midnight: learn from the day, write off its losses, and keep hours
with an empty shelf out of the forecast."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY, NEVER
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.ordering.ages import Lots
from shelfcast.models.core.ordering.estimate import Estimate, Position, Reckoning
from shelfcast.models.core.ordering.quiet import Judged
from shelfcast.models.core.ordering.rates import SHARES, Rates, RowRates
from shelfcast.models.core.ordering.stock import Stock
from shelfcast.models.core.ordering.terms import shelf_lives
from shelfcast.models.core.state.codes import ItemStatus

# After so long without a sale, an item that is not on order is taken to have no demand.
LONGEST_EXCUSED_RUN = 28 * DAY
# A count from this hour on is taken to come after the night's waste is thrown away.
_CLOSING_HOUR = 20


def is_excused(world: World, rows: Array, on_order: Array) -> Array:
    """Whether a lack of sales can still be put down to the shelf."""
    last_sale = world.ledger.last_sale(rows)
    recent = (last_sale == NEVER) | (world.as_of(rows) - last_sale < LONGEST_EXCUSED_RUN)
    listed = world.catalog_field("status", rows) != ItemStatus.DELISTED
    excused: Array = listed & (recent | on_order)
    return excused


class StockClose:
    def __init__(self, world: World, stock: Stock, lots: Lots, estimate: Estimate, rates: Rates):
        self._world, self._stock, self._lots = world, stock, lots
        self._estimate, self._rates = estimate, rates

    def close(self, rows: Array, position: Position, waste: Array) -> None:
        """`waste` is what was reported today, in units."""
        world, estimate, beliefs = self._world, self._estimate, self._estimate.beliefs
        rates, judged = self._rates.of(rows), Judged(*world.judge(rows))
        life, late_waste = shelf_lives(world, rows), beliefs.late_waste[rows] / 1000
        estimate.quiet.fix_habits(rows, judged)
        reckoning = estimate.reckon(rows, position, rates)
        empty = estimate.chance_of_empty(rows, position, reckoning, judged)
        in_stock = (position.known & (position.book > 0)) | (reckoning.units > 0)
        self._hide_empty_hours(rows, position, in_stock, empty, judged)
        self._learn_from_waste(rows, life, beliefs.last_waste[rows] + waste - late_waste)
        self._learn_from_counts(rows, position, reckoning, life, rates)

        levels, extra = self._stock.levels, np.maximum(rates.unscanned, 1)
        spoiled = levels.spoiled[rows] / 1000 * ~reckoning.recounted
        before_waste = reckoning.units + late_waste + (reckoning.expired - spoiled) * extra
        before_waste = np.maximum(before_waste, 0)
        expiring = before_waste - self._lasting(rows, before_waste, life, rates)
        # Tonight's waste is what expires tonight; only beyond that is it what expired before.
        earlier = np.clip(late_waste - expiring, 0, spoiled)
        units = reckoning.units + (reckoning.expired - spoiled + earlier) * extra
        # If more has sold than we thought there was, it was what we had written off.
        spoiled = np.maximum(spoiled - earlier + np.minimum(units, 0), 0)
        usable = np.maximum(units, 0)
        lasting = self._lasting(rows, usable, life, rates)
        if_any = estimate.stock_if_any(rows, units, reckoning.deviation, empty)
        beliefs.vanished[rows] = lasting - (1 - empty) * self._lasting(rows, if_any, life, rates)
        lost = position.book - usable - spoiled * extra
        # Far below zero the book may lack a delivery that is still to be reported.
        lost = np.where(position.known, np.maximum(lost, -reckoning.tolerance), lost)
        levels.spoiled[rows] = np.rint((spoiled + usable - lasting) * 1000)
        levels.lost[rows] = np.rint(lost * 1000)

        sold = beliefs.sold[rows] / 1000
        self._lots.exposed[rows] = self._lots.exposed_after(rows, sold).T
        since_count = beliefs.sold_since_count[rows] + sold
        beliefs.sold_since_count[rows] = since_count * ~reckoning.recounted
        beliefs.doubted[rows] = reckoning.doubted
        beliefs.last_stock[rows] = np.where(position.known, before_waste, np.nan)
        beliefs.odd_delivery[rows] = estimate.has_odd_delivery(rows, position, reckoning)
        beliefs.last_waste[rows] = late_waste
        beliefs.outsold[rows] &= ~reckoning.recounted
        beliefs.outsold[rows] |= position.known & (units < -0.5 - 2 * reckoning.deviation)

    def _lasting(self, rows: Array, units: Array, life: Array, rates: RowRates) -> Array:
        nothing = np.zeros(len(rows))
        in_date = self._estimate.in_date(rows, units, nothing, life, rates.freshest, range(1))[0]
        return np.asarray(np.minimum(in_date, units))

    def _hide_empty_hours(
        self, rows: Array, position: Position, in_stock: Array, empty: Array, judged: Judged
    ) -> None:
        world, stores = self._world, self._world.rows.store[rows]
        last_sale = world.ledger.last_sale(rows)

        # Each hour counts by the chance that it had stock, so that demand is learnt without bias.
        likely = np.flatnonzero((empty > 0) & is_excused(world, rows, position.awaited))
        levels = self._stock.levels
        reported = np.where(levels.stockout_until[rows] != NEVER, levels.counted_at[rows], NEVER)
        since = np.max([last_sale, world.shelves.stock_seen_at(rows), reported], axis=0)[likely]
        first_hour = world.stores.hour_of(stores[likely], since)
        world.shelves.hide(rows[likely], first_hour, np.full(len(likely), 24), empty[likely])

        unlikely = self._estimate.not_selling(rows, judged)[0]
        unlikely &= position.awaited | in_stock
        unlikely &= is_excused(world, rows, np.zeros(len(rows), bool))
        rows, since = rows[unlikely], last_sale[unlikely]
        world.shelves.hide(rows, np.zeros(len(rows)), np.full(len(rows), 24))
        world.shelves.hide_closed_days(rows, since, world.as_of(rows), world.hours.shape(rows))

    def _learn_from_waste(self, rows: Array, life: Array, scanned: Array) -> None:
        """From the lots that expired last night, now that the morning's scans are in too."""
        lots, stock = self._lots, self._estimate.beliefs.last_stock[rows]
        yesterday = self._world.today_of(rows) - 1
        units = lots.units(rows) * (yesterday >= lots.day[rows].T)
        days_left = lots.last_days(rows, life) - yesterday
        expired, newer = units * (days_left == 0), units * (days_left > 0)
        telling = np.flatnonzero((stock > 0) & expired.any(axis=0) & newer.any(axis=0))
        unpicked = np.maximum(1 - SHARES[:, None, None] * lots.exposed[rows[telling]].T, 0)
        left = stock[telling] - (newer[:, telling] * unpicked).sum(axis=1)
        reckoned = np.clip(left, 0, (expired[:, telling] * unpicked).sum(axis=1))
        lot = expired[:, telling].sum(axis=0)
        self._rates.observe_waste(rows[telling], np.maximum(scanned[telling], 0), reckoned, lot)

    def _learn_from_counts(
        self,
        rows: Array,
        position: Position,
        reckoning: Reckoning,
        life: Array,
        rates: RowRates,
    ) -> None:
        levels, recounts, beliefs = self._stock.levels, self._stock.recounts, self._estimate.beliefs
        # A report of an empty shelf is no random sample, and a wild book has no shrink to show.
        telling = reckoning.recounted & (levels.stockout_until[rows] == NEVER)
        if not telling.any():
            return
        entries = recounts.find(rows)
        missing = -recounts.jump[entries] / 1000
        sold = np.maximum(beliefs.sold_since_count[rows] + beliefs.sold[rows] / 1000, 0)
        telling &= (recounts.before_at[entries] != NEVER) & ~beliefs.doubted[rows]
        telling &= -missing < 3 + sold / 2

        expected = np.maximum(reckoning.without_recount, 0)
        hour = self._world.stores.hour_of(self._world.rows.store[rows], levels.counted_at[rows])
        tonight = (expected - self._lasting(rows, expected, life, rates)) * (hour >= _CLOSING_HOUR)
        expired = np.maximum(levels.spoiled[rows] - beliefs.late_waste[rows], 0) / 1000 + tonight
        error = expected - tonight - np.maximum(position.book, 0)
        self._rates.observe_counts(
            *(v[telling] for v in (rows, sold, expired, missing, error, expected))
        )
