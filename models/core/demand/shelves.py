"""The hours in which demand could not show, because the shelf was empty."""

from collections.abc import Callable

import numpy as np

from shelfcast.models.core.arrays import Array, last_per_group
from shelfcast.models.core.clock import DAY, FOREVER, HISTORY_DAYS, NEVER
from shelfcast.models.core.demand.day_shares import FULL, find_visible
from shelfcast.models.core.demand.hours import before, share_before
from shelfcast.models.core.demand.ledger import Ledger
from shelfcast.models.core.state.columns import Column, Columns, Per, shift_days
from shelfcast.models.core.state.part import ClosingRows, Part
from shelfcast.models.core.state.rows import Rows
from shelfcast.models.core.state.stores import Stores


class _Shelf(Columns):
    # Out of FULL: the part of each hour of today that was hidden, and of each day that was seen.
    hidden = Column("hidden", np.uint8, 24)
    seen = Column("seen", np.uint8, HISTORY_DAYS, FULL)
    out_from = Column("out_from", np.int64, fill=NEVER)
    out_until = Column("out_until", np.int64, fill=FOREVER)
    stocked_at = Column("stocked_at", np.int64, fill=NEVER)


class Shelves(Part):
    """Hours are hidden as they close, and closed days when news of an empty shelf comes late."""

    def __init__(self, stores: Stores, rows: Rows, ledger: Ledger) -> None:
        self._stores, self._rows, self._ledger = stores, rows, ledger
        self.shelf = _Shelf("shelves", Per.STORE_ITEM)

    def record_stockouts(self, rows: Array, at: Array, until: Array) -> None:
        latest = last_per_group(rows, at)
        latest = latest[at[latest] >= self.shelf.out_from[rows[latest]]]
        self.shelf.out_from[rows[latest]] = at[latest]
        self.shelf.out_until[rows[latest]] = until[latest]

    def record_stock_seen(self, rows: Array, at: Array) -> None:
        np.maximum.at(self.shelf.stocked_at, rows, at)

    def stock_seen_at(self, rows: Array) -> Array:
        """The last count above zero, or delivery."""
        return self.shelf.stocked_at.take(rows)

    def close_hour(self, rows: Array, shape_of: Callable[[Array], Array]) -> None:
        """Hide what reported stock-outs have covered so far, and forget those that ended."""
        shelf = self.shelf
        out = rows[shelf.out_from[rows] > NEVER]
        if not len(out):
            return
        start, end = shelf.out_from[out], shelf.out_until[out]
        for sighting in (shelf.stocked_at[out], self._ledger.last_sale(out)):
            end = np.where(sighting > start, np.minimum(end, sighting), end)
        stores = self._rows.store[out]
        now = self._stores.as_of[stores]
        if len(old := np.flatnonzero(start < self._stores.midnight(stores))):
            end[old] = self.hide_closed_days(out[old], start[old], end[old], shape_of(out[old]))
        first = self._stores.hour_of(stores, start)
        last = self._stores.hour_of(stores, np.minimum(end, now))
        # Told late, we know only the latest sale, but any hour with a sale ended it.
        sold_after = (self._ledger.by_hour(out) > 0) & (before(first) == 0)
        first_sale = np.where(sold_after.any(axis=1), sold_after.argmax(axis=1) + 0.5, 24)
        self.hide(out, first, np.minimum(last, first_sale))
        shelf.out_from[out[end <= now]] = NEVER

    def hide(
        self, rows: Array, first_hour: Array, last_hour: Array, chance: Array | None = None
    ) -> None:
        """Hours of today; with `chance`, only so much of each."""
        part = np.maximum(before(last_hour) - before(first_hour), 0)
        if chance is not None:
            part = part * chance[:, None]
        self.shelf.hidden[rows] = np.maximum(self.shelf.hidden[rows], np.rint(part * FULL))

    def hide_closed_days(self, rows: Array, start: Array, end: Array, shape: Array) -> Array:
        """Returns `end`, or the start of a later day than the first that had a sale."""
        stores, lags = self._rows.store[rows], np.arange(HISTORY_DAYS)
        today, now = self._stores.today[stores].astype(np.int64), self._stores.as_of[stores]

        def place(at: Array) -> tuple[Array, Array]:
            local = self._stores.to_local(stores, np.clip(at, now - HISTORY_DAYS * DAY, now))
            share = share_before(shape, (local % DAY / DAY * 24).astype(np.float32))
            return (today - local // DAY)[:, None], share[:, None]

        first, share_at_start = place(start)
        sold = (self._ledger.demand(rows) > 0) & (lags > 0) & (lags < first)
        sold_on = self._stores.to_utc(stores, (today - (sold * lags).max(axis=1)) * DAY)
        end = np.where(sold.any(axis=1), np.minimum(end, sold_on), end)
        last, share_at_end = place(end)
        hidden = np.where(lags == last, share_at_end, lags > last)
        hidden = np.clip(hidden - np.where(lags == first, share_at_start, lags > first), 0, 1)
        seen = np.rint((1 - hidden * (lags > 0)) * FULL).astype(np.uint8)
        self.shelf.seen[rows] = np.minimum(self.shelf.seen[rows], seen)
        return end

    def show_days_without_sales(self, rows: Array, days: Array) -> None:
        """The shelf turns out to have had stock today and on so many `days` before."""
        quiet = np.cumsum(self._ledger.demand(rows) > 0, axis=1) == 0
        stocked = quiet & (np.arange(HISTORY_DAYS) <= days[:, None])
        self.shelf.seen[rows] = np.where(stocked, FULL, self.shelf.seen[rows])
        self.shelf.hidden[rows] = 0

    def is_reported_empty(self, rows: Array) -> Array:
        reported: Array = self.shelf.out_from[rows] != NEVER
        return reported

    def visible(self, rows: Array) -> Array:
        """[rows, 24]: the part of each hour of today in which the item could sell."""
        visible = np.empty((len(rows), 24), np.float32)
        find_visible(rows, self.shelf.hidden, self._ledger.sales.demand_by_hour, visible)
        return visible

    def age_rows(self, day: ClosingRows) -> None:
        rows = day.rows
        self.shelf.seen[rows, 0] = np.rint(np.clip(day.exposure, 0, 1) * FULL)
        shift_days(self.shelf.seen, rows, FULL)
        self.shelf.hidden[rows] = 0
