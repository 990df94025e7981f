"""A store-item's stock at midnight: learn from the day, write off its losses, and keep hours
with an empty shelf out of the forecast."""

from dataclasses import replace

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY, NEVER
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.ordering.ages import Lots, Shelf
from shelfcast.models.core.ordering.estimate import Estimate, Position, Reckoning, Silence
from shelfcast.models.core.ordering.quiet import judge
from shelfcast.models.core.ordering.rates import SHARES, Rates
from shelfcast.models.core.ordering.stock import Stock
from shelfcast.models.core.ordering.terms import shelf_lives
from shelfcast.models.core.state.codes import ItemStatus

# After so long without a sale, an item that is not on order is taken to have no demand.
LONGEST_EXCUSED_RUN = 28 * DAY
# A count from this hour on is taken to come after the night's waste is thrown away.
_CLOSING_HOUR = 20
# Less waste than so many usual days' sales may be a few spoilt units on an otherwise empty shelf.
_UNSOLD_DAYS = 0.5
# What keeps longer is mostly thrown away for damage, which says nothing of its time on the shelf.
_PERISHABLE_DAYS = 28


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
        rates, judged = self._rates.of(rows), judge(world, rows)
        life, late_waste = shelf_lives(world, rows), beliefs.late_waste[rows] / 1000
        estimate.quiet.fix_habits(rows, judged)
        reckoning = estimate.reckon(rows, position, rates)
        silence = estimate.silence(rows, position, reckoning, judged)
        shelf = estimate.shelf(rows, reckoning.units, np.zeros(len(rows)), life, rates.freshest)
        in_stock = (position.known & (position.book > 0)) | (reckoning.units > 0)
        self._note_unwanted(rows, position, life, waste, silence)
        self._hide_empty_hours(rows, position, in_stock, silence)
        self._learn_from_waste(rows, life, beliefs.last_waste[rows] + waste - late_waste)
        self._learn_from_counts(rows, position, reckoning, shelf)

        levels, extra = self._stock.levels, np.maximum(rates.unscanned, 1)
        spoiled = levels.spoiled[rows] / 1000 * ~reckoning.recounted
        before_waste = reckoning.units + late_waste + (reckoning.expired - spoiled) * extra
        before_waste = np.maximum(before_waste, 0)
        expiring = before_waste - self._lasting(rows, before_waste, shelf)
        # Tonight's waste is what expires tonight; only beyond that is it what expired before.
        earlier = np.clip(late_waste - expiring, 0, spoiled)
        units = reckoning.units + (reckoning.expired - spoiled + earlier) * extra
        # If more has sold than we thought there was, it was what we had written off.
        spoiled = np.maximum(spoiled - earlier + np.minimum(units, 0), 0)
        usable = np.maximum(units, 0)
        lasting = self._lasting(rows, usable, shelf)
        beliefs.vanished[rows] = 0
        if len(unsure := np.flatnonzero(silence.empty > 0)):
            own, empty = rows[unsure], silence.empty[unsure]
            if_any = estimate.stock_if_any(own, units[unsure], reckoning.deviation[unsure], empty)
            if_any = self._lasting(own, if_any, shelf.of(unsure))
            beliefs.vanished[own] = lasting[unsure] - (1 - empty) * if_any
        lost = position.book - usable - spoiled * extra
        # Far below zero the book may lack a delivery that is still to be reported.
        lost = np.where(position.known, np.maximum(lost, -reckoning.tolerance), lost)
        tonight, reported = usable - lasting, beliefs.sold[rows] > 0
        self._stock.write_off(rows, spoiled * 1000, tonight * 1000, reported)
        levels.lost[rows] = np.rint(lost * 1000)

        sold = beliefs.sold[rows] / 1000
        self._lots.expose(rows, sold)
        since_count = beliefs.sold_since_count[rows] + sold
        beliefs.sold_since_count[rows] = since_count * ~reckoning.recounted
        beliefs.doubted[rows] = reckoning.doubted
        beliefs.last_stock[rows] = np.where(position.known, before_waste, np.nan)
        beliefs.odd_delivery[rows] = estimate.has_odd_delivery(rows, position, reckoning)
        beliefs.last_waste[rows] = late_waste
        beliefs.outsold[rows] &= ~reckoning.recounted
        beliefs.outsold[rows] |= position.known & (units < -0.5 - 2 * reckoning.deviation)

    def _lasting(self, rows: Array, units: Array, shelf: Shelf) -> Array:
        """What of `units` can be sold tomorrow."""
        today = self._world.today_of(rows)
        lasting = self._lots.in_date(rows, today, replace(shelf, units=units), 1)[1][:, 0]
        # Single precision must not make a trace of it expire.
        return np.where(lasting < units.astype(np.float32), lasting, units)

    def _note_unwanted(
        self, rows: Array, position: Position, life: Array, waste: Array, silence: Silence
    ) -> None:
        """Goods that are thrown away during a run of no sales were there to be bought. So that run
        is a lack of demand, and more orders would only be thrown away too."""
        world, beliefs = self._world, self._estimate.beliefs
        beliefs.unwanted[rows] &= beliefs.sold[rows] <= 0
        unsold = waste - _UNSOLD_DAYS * world.baseline.usual_level(rows)
        thrown = silence.unlikely & (unsold > 0)
        thrown &= (life <= _PERISHABLE_DAYS) & (self._stock.levels.stockout_until[rows] == NEVER)
        if len(rows := rows[thrown]):
            # A delivery that had sold out by the last sale was not on the shelf during the run.
            left = self._lots.oldest_of(rows, (np.maximum(position.book, 0) + unsold)[thrown])
            sold_out = np.minimum(
                left - 1, self._estimate.day_of(rows, world.ledger.last_sale(rows))
            )
            # Goods that are thrown away as they come have never been on the shelf.
            today = world.today_of(rows)
            after = np.maximum(today - life[thrown] - 1, sold_out)
            days = today - self._lots.first_after(rows, after)
            beliefs.unwanted[rows[days > 0]] = True
            world.shelves.show_days_without_sales(rows[days > 0], days[days > 0])

    def _hide_empty_hours(
        self, rows: Array, position: Position, in_stock: Array, silence: Silence
    ) -> None:
        world, stores = self._world, self._world.rows.store[rows]
        last_sale, levels = world.ledger.last_sale(rows), self._stock.levels

        # Each hour counts by the chance that it had stock, so that demand is learnt without bias.
        wanted = ~self._estimate.beliefs.unwanted[rows]
        likely = np.flatnonzero((silence.empty > 0) & wanted)
        likely = likely[is_excused(world, rows[likely], position.awaited[likely])]
        own = rows[likely]
        reported = np.where(levels.stockout_until[own] != NEVER, levels.counted_at[own], NEVER)
        since = np.max([last_sale[likely], world.shelves.stock_seen_at(own), reported], axis=0)
        first_hour = world.stores.hour_of(stores[likely], since)
        world.shelves.hide(own, first_hour, np.full(len(own), 24), silence.empty[likely])

        if len(quiet := np.flatnonzero(silence.unlikely & wanted & (position.awaited | in_stock))):
            quiet = quiet[is_excused(world, rows[quiet], np.zeros(len(quiet), bool))]
            rows, since = rows[quiet], last_sale[quiet]
            world.shelves.hide(rows, np.zeros(len(rows)), np.full(len(rows), 24))
            world.shelves.hide_closed_days(rows, since, world.as_of(rows), world.hours.shape(rows))

    def _learn_from_waste(self, rows: Array, life: Array, scanned: Array) -> None:
        """From the lots that expired last night, now that the morning's scans are in too."""
        stock, yesterday = self._estimate.beliefs.last_stock[rows], self._world.today_of(rows) - 1
        lot, left = self._lots.left_to_expire(rows, yesterday, life, stock, SHARES)
        if len(telling := np.flatnonzero(lot > 0)):
            scanned = np.maximum(scanned[telling], 0)
            self._rates.observe_waste(rows[telling], scanned, left[telling].T, lot[telling])

    def _learn_from_counts(
        self,
        rows: Array,
        position: Position,
        reckoning: Reckoning,
        shelf: Shelf,
    ) -> None:
        levels, recounts, beliefs = self._stock.levels, self._stock.recounts, self._estimate.beliefs
        # A report of an empty shelf is no random sample, and a wild book has no shrink to show.
        places = np.flatnonzero(reckoning.recounted)
        if not len(places := places[levels.stockout_until[rows[places]] == NEVER]):
            return
        rows, entries = rows[places], recounts.of(rows[places])
        missing = -recounts.jump[entries] / 1000
        sold = np.maximum(beliefs.sold_since_count[rows] + beliefs.sold[rows] / 1000, 0)
        telling = (recounts.before_at[entries] != NEVER) & ~beliefs.doubted[rows]
        telling &= -missing < 3 + sold / 2

        expected = np.maximum(reckoning.without_recount[places], 0)
        hour = self._world.stores.hour_of(self._world.rows.store[rows], levels.counted_at[rows])
        tonight = expected - self._lasting(rows, expected, shelf.of(places))
        tonight *= hour >= _CLOSING_HOUR
        expired = np.maximum(levels.spoiled[rows] - beliefs.late_waste[rows], 0) / 1000 + tonight
        error = expected - tonight - np.maximum(position.book[places], 0)
        self._rates.observe_counts(
            *(v[telling] for v in (rows, sold, expired, missing, error, expected))
        )
