"""Books receipts and kitchen usage: in the ledger, the stock and the store's traffic."""

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY, LATE_SALE_DAYS
from shelfcast.models.core.demand.guards import is_miskeyed
from shelfcast.models.core.demand.ledger import Lines
from shelfcast.models.core.series import filled, stated
from shelfcast.models.core.shard.admitted import Admitted
from shelfcast.models.core.shard.outbox import Outbox
from shelfcast.models.core.shard.state import State


class SalesIntake:
    def __init__(self, state: State, outbox: Outbox) -> None:
        self._world, self._orders, self._drafts = state.world, state.orders, state.drafts
        self._scoring, self._outbox = state.scoring, outbox

    def sales(self, batch: Admitted) -> None:
        self.take_sold(sale_lines(batch))

    def take_sold(self, lines: Lines) -> None:
        if not len(lines.row):
            return
        self._outbox.sold_on(lines.row, lines.local // DAY)
        self._take(lines)

    def usage(self, batch: Admitted) -> None:
        """It is demand but no sale. A negative quantity takes an earlier one back."""
        if len(negative := batch.units < 0):
            self._take(_lines(batch, void=negative, usage=np.ones_like(negative)))

    def book_due(self) -> None:
        """Book the lines that were dated ahead and whose day has now come."""
        world = self._world
        if len(world.ledger.ahead):
            lines = world.ledger.take_due()
            lags = world.today_of(lines.row) - lines.local // DAY
            self._book(lines.where(lags <= LATE_SALE_DAYS))

    def _take(self, lines: Lines) -> None:
        ahead = lines.local // DAY > self._world.today_of(lines.row)
        if np.count_nonzero(ahead):
            self._world.ledger.postpone(lines.where(ahead))
            self._drafts.touch(lines.row[ahead])
            lines = lines.where(~ahead)
        self._book(lines)

    def _book(self, lines: Lines) -> None:
        if not len(lines.row):
            return
        world, rows, units = self._world, lines.row, lines.thousandths / 1000
        stores = world.rows.store[rows]
        lags = world.stores.today.take(stores) - lines.local // DAY
        usual = world.baseline.line_size(rows), world.baseline.usual_level(rows)
        # A kitchen may book a day's usage at once.
        in_one = lines.whole_day | lines.usage
        odd = is_miskeyed(units, *usual, in_one)
        if np.count_nonzero(odd):
            message = "A line of " + pl.Series(units[odd]).cast(pl.String).str.strip_suffix(".0")
            message += " units looks mis-keyed. It moves the stock, but does not count as demand."
            self._outbox.alert("miskeyed_quantity", rows[odd], lines.at[odd], message)
        is_demand = world.ledger.record(lines, lags, ~(odd | lines.markdown))
        self._scoring.outdate(world.bulk.discount(lines, is_demand & ~in_one, *usual))
        # A return is not put back on the shelf; a voided or mis-keyed sale never left it.
        moved = (odd | np.where(lines.void, units < 0, units > 0)).nonzero()[0]
        self._orders.record_sales(rows[moved], lines.at[moved], lines.thousandths[moved])
        world.traffic.record(lines, stores, lags, odd)
        self._scoring.outdate(rows[lags > 0])
        self._drafts.touch(rows)


def sale_lines(batch: Admitted) -> Lines:
    return _lines(
        batch,
        markdown=filled(batch.lines["markdown"], False),
        void=stated(batch.frame["voids_event_id"]).take(batch.events),
        whole_day=filled(batch.frame["day_total"], False).take(batch.events),
    )


def _lines(batch: Admitted, **flags: Array) -> Lines:
    unset = dict.fromkeys(
        ("markdown", "void", "whole_day", "usage"), np.zeros(len(batch.rows), bool)
    )
    return Lines(
        # numpy would convert any other type of index each time.
        row=batch.rows.astype(np.intp),
        receipt=batch.keys.view(np.int64)[batch.events],
        at=batch.at[batch.events],
        local=batch.local[batch.events],
        thousandths=np.rint(batch.units * 1000).astype(np.int64),
        **unset | flags,
    )
