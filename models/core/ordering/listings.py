"""Keeps the state in step with the range: rows and empty shelves for what is newly listed, and
no learning from what is not there to sell."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY, LATE_STOCK_DAYS, NEVER
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.ordering.inventory import StockAndOrders
from shelfcast.models.core.ordering.ranges import available_at, is_listed
from shelfcast.models.core.state.columns import Column, Columns
from shelfcast.models.core.state.part import ClosingRows, Part
from shelfcast.models.core.state.rows import MAX_ROWS

# An unavailable item's shelf is taken to be empty once it has missed this many purchases, and to
# stay so until it sells again, at most this long after it is available.
_MISSED_PURCHASES = 2
_RESTOCKING = 7 * DAY


class _Followed(Columns):
    """What the last tick saw: the catalog's count of range statements, the stores and the rows."""

    ranges = Column("ranges", np.int64)
    stores = Column("stores", np.int64)
    rows = Column("rows", np.int64)


class Listings(Part):
    def __init__(self, world: World, inventory: StockAndOrders) -> None:
        self._world, self._inventory = world, inventory
        self.followed = _Followed("listings", size=1)

    def add_rows(self) -> bool:
        """Give each store a row for every item that is listed for the chain. It is done in a tick,
        so that the rows' order does not depend on batching. False if the shard is too full."""
        world, followed = self._world, self.followed
        catalog, count = world.catalog, len(world.stores)
        changed = followed.ranges[0] != catalog.statements.ranges[0]
        stores = np.arange(0 if changed else followed.stores[0], count)
        followed.stores[0] = count
        if not (len(stores) and catalog.statements.ranges[0]):
            return True
        scope, items = catalog.stating("listed_from")
        scope, items = scope[scope < 0], items[scope < 0]
        first, last = (catalog.field(name, scope, items) for name in ("listed_from", "listed_to"))
        items = items[~((first <= last) & (last < world.stores.today.min()))]
        room = MAX_ROWS // len(stores) + 1
        pairs = np.repeat(stores, len(items[:room])), np.tile(items[:room], len(stores))
        return bool((world.rows.add_pairs(*pairs) >= 0).all())

    def open_books(self) -> Array:
        """An item that is yet to be listed, and has never moved, has no stock. Returns the rows
        that start so. Call it after `add_rows`, once the tables have grown."""
        world, followed, stock = self._world, self.followed, self._inventory.stock
        statements = world.catalog.statements.ranges[0]
        start = followed.rows[0] if followed.ranges[0] == statements else 0
        rows = np.arange(start, len(world.rows) if statements else 0)
        followed.ranges[0], followed.rows[0] = statements, len(world.rows)
        if not len(rows):
            return np.empty(0, np.intp)
        rows = rows[np.maximum(stock.levels.counted_at, stock.levels.last_moved_at)[rows] == NEVER]
        new: Array = rows[world.catalog_field("listed_from", rows) >= world.today_of(rows)]
        if len(new):
            # Dated back, so that a delivery which is reported late still adds to it.
            at, zeros = world.as_of(new) - (LATE_STOCK_DAYS + 1) * DAY, np.zeros(len(new), int)
            stock.count(new, at, zeros, zeros, np.full(len(new), NEVER))
        return new

    def unsupplied(self, rows: Array) -> Array:
        """Whether each row's shelf is probably empty because the item is unavailable."""
        world, empty = self._world, np.zeros(len(rows), bool)
        if not world.catalog.is_stated("unavailable_until"):
            return empty
        places = np.flatnonzero(~np.isnan(world.catalog_field("unavailable_until", rows)))
        places = places[self._is_short(rows[places])]
        rows = rows[places]
        purchases = world.baseline.usual_level(rows) / np.nan_to_num(
            world.baseline.line_size(rows), nan=1
        )
        missed = purchases * ((world.as_of(rows) - world.ledger.last_sale(rows)) / DAY)
        empty[places] = missed >= _MISSED_PURCHASES
        return empty

    def _is_short(self, rows: Array) -> Array:
        world, now = self._world, self._world.as_of(rows)
        stated = world.catalog_field("unavailable_until", rows)
        until = available_at(world, world.rows.store[rows], stated)
        short: Array = (world.ledger.last_sale(rows) < until) & (now < until + _RESTOCKING)
        return short

    def age_rows(self, day: ClosingRows) -> None:
        """Nobody knows when the last units went, so the whole of such a day counts as unseen."""
        world, rows = self._world, day.rows
        if not world.catalog.statements.ranges[0]:
            return
        first, last = (world.catalog_field(name, rows) for name in ("listed_from", "listed_to"))
        awaited = (day.today < first) & ~is_listed(day.today, first, last)
        world.ledger.list_afresh(rows[awaited & (world.ledger.first_day(rows) > day.today)])
        world.shelves.shelf.seen[rows[self._is_short(rows) | awaited], 1] = 0
