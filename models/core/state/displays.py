"""Display capacity per store-item: announced, and as it was on past days."""

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HISTORY_DAYS
from shelfcast.models.core.hashing import stable_hashes
from shelfcast.models.core.state.columns import Column, shift_days
from shelfcast.models.core.state.loops import widened
from shelfcast.models.core.state.names import Keyed
from shelfcast.models.core.state.part import ClosingRows
from shelfcast.models.core.state.rows import Rows
from shelfcast.models.core.state.schedule import AMEND_DAYS, Schedule, Spans, span_columns
from shelfcast.models.core.state.stores import Stores

_LARGEST = float(np.finfo(np.float16).max)


class _DisplaySpans(Spans):
    units = Column("units", np.float32)


class _PastDisplays(Keyed):
    """By row, for the few that have had a display."""

    units = Column("units", np.float16, HISTORY_DAYS)


class Displays(Schedule[_DisplaySpans]):
    def __init__(self, stores: Stores, rows: Rows) -> None:
        super().__init__("display", _DisplaySpans, stores, rows)
        self.history = _PastDisplays("display_history")

    def update(self, rows: Array, items: Array, at: Array, events: pl.DataFrame) -> Array:
        """Returns the rows reached."""
        spans = span_columns(events, at)
        names = events["display_id"].fill_null("primary")
        spans |= {
            "layer": stable_hashes(names).astype(np.uint32),
            # Stating a display again from the same instant replaces it, and so can shorten it.
            "identity": stable_hashes(names + pl.Series(spans["start"]).cast(pl.String)).astype(
                np.uint32
            ),
            "units": events["capacity"].to_numpy(),
        }
        return self.add(rows, items, spans)[0]

    def capacity(
        self, rows: Array, days: int, first: int = 0, started_by: Array | None = None
    ) -> Array:
        """[rows, days] from today + `first`."""
        units = np.zeros((len(rows), days), np.float32)
        if len(self.spans):
            spans, owners, _ = self.showing(rows, first, days, started_by)
            np.add.at(units, owners, np.where(spans >= 0, self.spans.units[spans], np.float32(0)))
        return units

    def past(self, rows: Array) -> Array:
        """[rows, HISTORY_DAYS] in lag order. Today's column is for the caller to fill."""
        units, entries = np.zeros((len(rows), HISTORY_DAYS), np.float32), self.history.find(rows)
        units[entries >= 0] = widened(self.history.units, entries[entries >= 0])
        late = np.flatnonzero(self.amendments.days[rows])
        if len(late):
            amended = np.arange(AMEND_DAYS) < self.amendments.days[rows[late], None]
            stated = self.capacity(rows[late], AMEND_DAYS, -AMEND_DAYS)[:, ::-1]
            units[late, 1 : AMEND_DAYS + 1] = np.where(
                amended, stated, units[late, 1 : AMEND_DAYS + 1]
            )
        return units

    def age_rows(self, day: ClosingRows) -> None:
        rows, history = day.rows, self.history
        today = self.capacity(rows, 1)[:, 0]
        kept = (today > 0) | (self.amendments.days[rows] > 0) | (history.find(rows) >= 0)
        if kept.any():
            units = self.past(rows[kept])
            units[:, 0] = today[kept]
            entries = history.add(rows[kept].astype(np.int64))
            history.units[entries] = np.minimum(units, _LARGEST)
            shift_days(history.units, entries)
        super().age_rows(day)

    def forget_old(self, today: int) -> None:
        super().forget_old(today)
        # In the rows' order, so that it does not show which store turned first.
        shown = np.flatnonzero(self.history.units.any(axis=1))
        self.history.keep(shown[np.argsort(self.history.key[shown])])
