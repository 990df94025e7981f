"""Columns of events as arrays. Most optional fields are absent throughout, and then cost nothing.

Each polars expression takes as long as numpy needs for thousands of values.
"""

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
