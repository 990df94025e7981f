"""One shopper's bulk purchase moves stock, but says little about tomorrow's demand."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY
from shelfcast.models.core.demand.baseline import Baseline
from shelfcast.models.core.demand.ledger import Ledger, Lines
from shelfcast.models.core.state.columns import Column, Columns
from shelfcast.models.core.state.part import Part

# Judgements. A purchase is bulk above both this many usual lines and this many usual days, and
# then counts as so many usual lines. The usual needs a week of sales behind it.
_BULK_LINES, _BULK_DAYS, _COUNTS_AS_LINES = 8, 2, 2
_LEAST_DAYS = 7
# A second one within these days shows a surge or a regular customer, and both count in full.
_HABIT_DAYS = 15


class _Purchases(Columns):
    """The lines of recent bulk purchases, and what is still kept out of demand for each."""

    row = Column("row", np.int32)
    receipt = Column("receipt", np.int64)
    local = Column("local", np.int64)
    is_return = Column("is_return", bool)
    excess = Column("excess", np.int64)


class BulkPurchases(Part):
    def __init__(self, ledger: Ledger, baseline: Baseline) -> None:
        self._ledger, self._baseline = ledger, baseline
        self.recent = _Purchases("bulk_purchases")

    def discount(self, lines: Lines, bought: Array, line_size: Array, level: Array) -> Array:
        """Take the excess out of the `bought` lines, which the ledger has just booked as demand.

        `line_size` and `level` are the baseline's, for each line. Returns the rows whose earlier
        purchases now count in full.
        """
        bulk, excess = self._find(lines, bought, 1000 * line_size, level)
        if not len(bulk):
            return bulk
        lines, recent = lines.where(bulk), self.recent
        self._ledger.set_demand_aside(lines.row, lines.local, excess)
        recent.append(
            row=lines.row,
            receipt=lines.receipt,
            local=lines.local,
            is_return=excess < 0,
            excess=excess,
        )
        rivals = np.isin(recent.row, lines.row) & ~recent.is_return
        purchases = np.unique([recent.row[rivals], recent.receipt[rivals]], axis=1)
        rows, counts = np.unique(purchases[0], return_counts=True)
        usual = np.isin(recent.row, rows[counts > 1]) & (recent.excess != 0)
        self._ledger.set_demand_aside(recent.row[usual], recent.local[usual], -recent.excess[usual])
        recent.excess[usual] = 0
        restored: Array = recent.row[usual]
        return restored

    def _find(self, lines: Lines, bought: Array, size: Array, level: Array) -> tuple[Array, Array]:
        """The places of the bulk lines, and their excess. A receipt may repeat an item's line."""
        baseline, rows = self._baseline, lines.row
        limit = np.maximum(_BULK_LINES * size, 1000 * _BULK_DAYS * level)
        # A purchase's lines share a cell, seldom with others, which rules out most without a sort.
        cells = (lines.receipt ^ rows) & (1 << len(rows).bit_length()) - 1
        large = np.bincount(cells, np.abs(lines.thousandths))[cells] > limit
        if not len(places := (large & bought).nonzero()[0]):
            return places, places
        receipts = np.cumsum(np.diff(lines.receipt, prepend=lines.receipt[:1]) != 0)
        places = places[baseline.days_known(rows[places]) >= _LEAST_DAYS]
        which = np.unique(receipts[places] << 32 | rows[places], return_inverse=True)[1]
        total = np.abs(np.bincount(which, lines.thousandths[places])[which])
        is_bulk = total > limit[places]
        places, total = places[is_bulk], total[is_bulk]
        excess = lines.thousandths[places] * (1 - _COUNTS_AS_LINES * size[places] / total)
        return places, np.rint(excess).astype(np.int64)

    def forget_old(self, today: int) -> None:
        self.recent.keep(self.recent.local // DAY >= today - _HABIT_DAYS)
