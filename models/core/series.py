"""Columns of events as arrays. Most optional fields are absent throughout, and then cost nothing.

Each polars expression takes as long as numpy needs for thousands of values.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array


def stated(column: pl.Series) -> Array:
    """Where it is not null."""
    nulls = column.null_count()
    if nulls in (0, len(column)):
        return np.full(len(column), not nulls)
    return column.is_not_null().to_numpy()


def filled(column: pl.Series, absent: float) -> Array:
    """With `absent` for null. It must be of the column's type."""
    nulls = column.null_count()
    if nulls == len(column):
        return np.full(nulls, absent)
    return (column.fill_null(absent) if nulls else column).to_numpy()


@dataclass(frozen=True)
class Members:
    """The records in a column of lists, and each one's place in that column."""

    frame: pl.DataFrame
    places: Array

    def of(self, first: int, end: int) -> "Members":
        """Those of a slice of the column."""
        start, stop = self.places.searchsorted((first, end)).tolist()
        return Members(self.frame.slice(start, stop - start), self.places[start:stop] - first)


def members(lists: pl.Series) -> Members:
    places = np.repeat(np.arange(len(lists)), filled(lists.list.len(), 0))
    return Members(lists.explode(empty_as_null=False, keep_nulls=False).struct.unnest(), places)
