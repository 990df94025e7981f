"""Counts, deliveries and orders so large that they are probably mis-keyed."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import NEVER
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.ordering.ages import Lots
from shelfcast.models.core.ordering.orderbook import OrderBook
from shelfcast.models.core.ordering.stock import Stock

# A quantity is doubted above all of: so many times what the records explain, and beyond that by so
# many usual days, cases and units.
_TIMES, USUAL_DAYS, _CASES, _UNITS = 5, 7, 3, 24
# With nothing to compare it to, it must also pass these: so many shelf lives of usual sales, within
# limits in days, and so many cases and units.
_FIRST_LIVES, _FIRST_DAYS, _FIRST_CASES, _FIRST_UNITS = 4, (10, 90), 10, 100


class Slips:
    def __init__(self, world: World, stock: Stock, lots: Lots, orders: OrderBook) -> None:
        self._world, self._stock, self._lots, self._orders = world, stock, lots, orders

    def counts(self, rows: Array, entries: Array, book: Array, unbooked: Array) -> Array:
        """The latest of today's. A second count like it confirms it."""
        recounts, counted = self._stock.recounts, self._stock.levels.counted[rows]
        others = recounts.number[entries] - 1
        earlier = (recounts.total[entries] - counted) / np.maximum(others, 1)
        # Counts far above this one are wild themselves, and vouch for nothing.
        alike = (others > 0) & (earlier <= 2 * counted)
        is_first = (recounts.before_at[entries] == NEVER) & ~alike
        # Without a count, a book far below zero only says that the item has sold for long.
        without = book - recounts.jump[entries] / 1000
        explained = np.where(is_first, np.maximum(without, 0), np.abs(without)) + unbooked
        earlier = np.maximum(earlier * alike, recounts.before[entries]) / 1000
        return self._far_above(rows, book, np.maximum(explained, earlier), is_first)

    def deliveries(self, rows: Array, ordered: Array) -> Array:
        """Today's, with transfers, where no count has followed."""
        world, odd = self._world, np.zeros(len(rows), bool)
        received = self._lots.units_on(rows, today := world.today_of(rows))
        if len(large := np.flatnonzero(received > np.maximum(_TIMES * ordered, _UNITS))):
            own = rows[large]
            explained = np.maximum(ordered[large], self._lots.largest_but(own, today[large]))
            odd[large] = self._far_above(own, received[large], explained, explained == 0)
            odd[large] &= self._stock.levels.counted_at[own] < world.shelves.stock_seen_at(own)
        return odd

    def orders(self, entries: Array) -> Array:
        """Those of `order` events. A second event like the first confirms it."""
        book = self._orders
        odd: Array = book.stated[entries] > np.maximum(_TIMES * book.final[entries], _UNITS * 1000)
        if len(large := entries[odd]):
            rows, units = book.row_of(large), book.stated[large] / 1000
            explained = np.maximum(book.final[large], book.received[large]) / 1000
            explained = np.maximum(explained, self._lots.largest_but(rows, book.day_of(large)))
            is_once = book.all_stated[large] < 1.9 * units
            odd[odd] = self._far_above(rows, units, explained, explained == 0) & is_once
        return odd

    def _far_above(self, rows: Array, units: Array, explained: Array, is_first: Array) -> Array:
        odd: Array = (units > _TIMES * explained) & (units - explained > _UNITS)
        if len(large := np.flatnonzero(odd)):
            world, rows, excess = self._world, rows[large], (units - explained)[large]
            usual, life = (
                world.baseline.usual_level(rows),
                world.catalog_field("shelf_life_days", rows),
            )
            case = np.nan_to_num(world.catalog_field("case_size", rows), nan=1)
            days = np.maximum(np.fmin(_FIRST_LIVES * life, _FIRST_DAYS[1]), _FIRST_DAYS[0])
            first = np.maximum(np.maximum(days * usual, _FIRST_CASES * case), _FIRST_UNITS)
            least = np.where(is_first[large], first, np.maximum(USUAL_DAYS * usual, _CASES * case))
            odd[large] = (excess > least) & (world.baseline.days_known(rows) >= 1)
            # A first quantity may be there to fill a display.
            if len(new := large[odd[large] & is_first[large]]):
                shown = world.displays.capacity(rows[np.searchsorted(large, new)], USUAL_DAYS)
                odd[new] = units[new] > _TIMES * shown.max(axis=1)
        return odd
