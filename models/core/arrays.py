"""Array idioms that the core uses throughout."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def find_sorted(haystack: Array, needles: Array) -> tuple[Array, Array]:
    """Where each needle is in a sorted array, and whether it is there."""
    if not len(haystack):
        return np.zeros(len(needles), np.intp), np.zeros(len(needles), bool)
    places = np.minimum(np.searchsorted(haystack, needles), len(haystack) - 1)
    return places, haystack[places] == needles


def last_per_group(groups: Array, *order: Array) -> Array:
    """The index of each group's last member by `order` (first key first), then by position."""
    ranked = np.lexsort((*reversed(order), groups))
    last: Array = ranked[np.diff(groups[ranked], append=-1) != 0]
    return last


def expand_ranges(starts: Array, lengths: Array) -> tuple[Array, Array]:
    """Every value of every range, and which range it is from."""
    owners = np.repeat(np.arange(len(starts)), lengths)
    return np.arange(len(owners)) + (starts - np.cumsum(lengths) + lengths)[owners], owners


def matches(left: Array, right: Array) -> tuple[Array, Array]:
    """Every pair of positions at which `left` and `right` hold the same value."""
    order = np.argsort(right, kind="stable")
    first, end = (np.searchsorted(right[order], left, side) for side in ("left", "right"))
    places, owners = expand_ranges(first, end - first)
    return owners, order[places]


def sum_by(groups: Array, values: Array, size: int) -> Array:
    """Totals per group of a vector, or of each column of a matrix."""
    if values.ndim == 1:
        return np.bincount(groups, values, size)
    width = values.shape[1]
    cells = (groups.astype(np.intp)[:, None] * width + np.arange(width)).ravel()
    return np.bincount(cells, values.ravel(), size * width).reshape(size, width)


def rank_in_group(groups: Array) -> Array:
    """How many earlier members each one's group has."""
    order = np.argsort(groups, kind="stable")
    ranks = np.empty(len(groups), np.intp)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks
