"""Counts and orders that come under several barcodes of one item, added up to the item's own."""

import numpy as np

from shelfcast.models.core.arrays import Array, last_per_group, matches, sum_by
from shelfcast.models.core.clock import DAY, HOUR, LATE_STOCK_DAYS
from shelfcast.models.core.state.columns import Column, Columns
from shelfcast.models.core.state.part import Part

# Singles and packs that are counted this close together are one count.
COUNT_SPAN = 2 * HOUR
COUNT = 0


class _Statements(Columns):
    row = Column("row", np.int32)
    # An order's delivery day, or COUNT.
    day = Column("day", np.int32)
    barcode = Column("barcode", np.int32)
    at = Column("at", np.int64)
    units = Column("units", np.float64)


class BarcodeTotals(Part):
    def __init__(self) -> None:
        self.stated = _Statements("barcode_statements")

    def add_up(
        self, rows: Array, days: Array, barcodes: Array, at: Array, units: Array
    ) -> tuple[Array, Array]:
        """Each statement as one about the whole item: its instant, and its units together with
        the latest that each other barcode had stated by then."""
        table, start = self.stated, len(self.stated)
        table.append(row=rows, day=days, barcode=barcodes, at=at, units=units)
        near = np.flatnonzero(np.isin(table.row, rows, kind="table"))
        groups = table.row[near].astype(np.int64) << 32 | table.day[near]
        mixed = np.isin(groups, groups[table.barcode[near] != _first(groups, table.barcode[near])])
        new = np.flatnonzero(mixed & (near >= start))
        own, other = matches(groups[new], groups)
        own, other = near[new[own]], near[other]
        counts = (other < own) & (table.barcode[other] != table.barcode[own])
        counts &= (table.day[own] != COUNT) | (abs(table.at[other] - table.at[own]) <= COUNT_SPAN)
        own, other = own[counts] - start, other[counts]
        latest = last_per_group(own.astype(np.int64) << 32 | table.barcode[other], table.at[other])
        own, other, at = own[latest], other[latest], at.copy()
        # A moment later, so that the total replaces its parts even where it is the smaller.
        np.maximum.at(at, own, table.at[other] + 1)
        return at, units + sum_by(own, table.units[other], len(units))

    def forget_old(self, today: int) -> None:
        table = self.stated
        table.keep(np.maximum(table.at // DAY, table.day) > today - LATE_STOCK_DAYS - 2)


def _first(groups: Array, values: Array) -> Array:
    """For each member, its group's first value."""
    _, first, which = np.unique(groups, return_index=True, return_inverse=True)
    found: Array = values[first][which]
    return found
