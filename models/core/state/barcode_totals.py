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
        self, rows: Array, days: Array, barcodes: Array, at: Array, units: Array, is_whole: bool
    ) -> tuple[Array, Array]:
        """Each statement as one about the whole item: its instant, and the sum of the latest that
        each barcode had stated by then. With `is_whole`, the units are that sum already."""
        table, start = self.stated, len(self.stated)
        table.append(row=rows, day=days, barcode=barcodes, at=at, units=units)
        near = np.flatnonzero(np.isin(table.row, rows, kind="table"))
        groups = table.row[near].astype(np.int64) << 32 | table.day[near]
        mixed = np.isin(groups, groups[table.barcode[near] != _first(groups, table.barcode[near])])
        new = np.flatnonzero(mixed & (near >= start))
        own, other = matches(groups[new], groups)
        own, other = near[new[own]], near[other]
        counts = other <= own
        counts &= (table.day[own] != COUNT) | (abs(table.at[other] - table.at[own]) <= COUNT_SPAN)
        counts &= np.isin(own, own[counts & (table.barcode[other] != table.barcode[own])])
        own, other, at, totals = own[counts] - start, other[counts], at.copy(), units.copy()
        # A moment later for each part, so that a total replaces its parts and the totals before it.
        np.maximum.at(at, own, table.at[other] + np.bincount(own)[own] - 1)
        keys = own.astype(np.int64) << 32 | table.barcode[other]
        latest = last_per_group(keys, table.at[other], other)
        totals[own] = sum_by(own[latest], table.units[other[latest]], len(units))[own]
        if is_whole:
            table.units[start:] -= totals - units
        return at, units if is_whole else totals

    def forget_old(self, today: int) -> None:
        table = self.stated
        table.keep(np.maximum(table.at // DAY, table.day) > today - LATE_STOCK_DAYS - 2)


def _first(groups: Array, values: Array) -> Array:
    """For each member, its group's first value."""
    _, first, which = np.unique(groups, return_index=True, return_inverse=True)
    found: Array = values[first][which]
    return found
