"""One shopper's bulk purchase moves stock, but says little about tomorrow's demand."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY
from shelfcast.models.core.demand.baseline import Baseline
from shelfcast.models.core.demand.ledger import Ledger, Lines
from shelfcast.models.core.kernels import Flags, Floats, Ints, OutInts, kernel
from shelfcast.models.core.state.columns import Column, Columns
from shelfcast.models.core.state.part import Part

# Judgements. A purchase is bulk above both this many usual lines and this many usual days, and
# then counts as so many usual lines. The usual needs a week of sales behind it.
_BULK_LINES, _BULK_DAYS, _COUNTS_AS_LINES = 8, 2, 2
_LEAST_DAYS = 7
# A second one within these days shows a surge or a regular customer, and both count in full.
_HABIT_DAYS = 15
_CELLS = 1024


class _Purchases(Columns):
    """The lines of recent bulk purchases, and what is still kept out of demand for each."""

    row = Column("row", np.int32)
    receipt = Column("receipt", np.int64)
    local = Column("local", np.int64)
    is_return = Column("is_return", bool)
    excess = Column("excess", np.int64)


@kernel
def _find(
    rows: Ints,
    receipt: Ints,
    thousandths: Ints,
    bought: Flags,
    line_size: Floats,
    level: Floats,
    days_known: Floats,  # of every row
    places: OutInts,
    totals: OutInts,
) -> int:
    """Lists the bulk lines and the size of each one's purchase, and returns their number. A
    receipt's lines stand together, and may repeat an item."""
    # A purchase's lines share a cell, seldom with others, which rules out most without a search.
    cells, count, end = np.zeros(_CELLS, np.int64), 0, 0
    while end < len(rows):
        first = end
        while end < len(rows) and receipt[end] == receipt[first]:
            cells[rows[end] % _CELLS] += abs(thousandths[end]) * bought[end]
            end += 1
        for line in range(first, end):
            row = rows[line]
            usual = np.float32(1000 * _BULK_LINES) * line_size[line]
            limit = np.maximum(usual, np.float32(1000 * _BULK_DAYS) * level[line])
            if bought[line] and cells[row % _CELLS] > limit and days_known[row] >= _LEAST_DAYS:
                total = 0
                for other in range(first, end):
                    total += thousandths[other] * (bought[other] & (rows[other] == row))
                if abs(total) > limit:
                    places[count], totals[count], count = line, abs(total), count + 1
        for line in range(first, end):
            cells[rows[line] % _CELLS] = 0
    return count


class BulkPurchases(Part):
    def __init__(self, ledger: Ledger, baseline: Baseline) -> None:
        self._ledger, self._baseline = ledger, baseline
        self.recent = _Purchases("bulk_purchases")

    def discount(self, lines: Lines, bought: Array, line_size: Array, level: Array) -> Array:
        """Take the excess out of the `bought` lines, which the ledger has just booked as demand.

        `line_size` and `level` are the baseline's, for each line. Returns the rows whose earlier
        purchases now count in full.
        """
        bulk, totals = np.empty((2, len(bought)), np.int64)
        sold, days = (lines.row, lines.receipt, lines.thousandths), self._baseline.usual.days
        if not len(bulk := bulk[: _find(*sold, bought, line_size, level, days, bulk, totals)]):
            return bulk
        lines, recent = lines.where(bulk), self.recent
        kept = _COUNTS_AS_LINES * (1000 * line_size[bulk]) / totals[: len(bulk)]
        excess = np.rint(lines.thousandths * (1 - kept)).astype(np.int64)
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

    def forget_old(self, today: int) -> None:
        self.recent.keep(self.recent.local // DAY >= today - _HABIT_DAYS)
