"""Suppliers: their schedules and limits, chain-wide and for each store."""

import json
from typing import Any

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.state.columns import Column
from shelfcast.models.core.state.names import Facts, Names, pair_keys
from shelfcast.models.core.state.part import Part

MAX_SUPPLIERS = 1_000_000
LIMITS = ("min_cases", "min_value", "max_cases")
# A list is held by its number in `Suppliers.lists`.
_LISTS = ("schedule", "exceptions")
_FIELDS = (*_LISTS, *LIMITS)


class _Terms(Facts):
    values = Column("values", np.float64, fill=np.nan, fields=_FIELDS)
    stated_at = Column("stated_at", np.int64, fields=_FIELDS)


class Suppliers(Part):
    def __init__(self) -> None:
        self.ids = Names("supplier_ids", MAX_SUPPLIERS)
        # Each distinct schedule or list of exceptions, as JSON. Thousands of items share a few.
        self.lists = Names("schedules", 2**31 - 1)
        self.terms = _Terms("suppliers")

    def update(self, stores: Array, at: Array, events: pl.DataFrame) -> Array:
        """Returns each event's supplier."""
        suppliers = self.ids.add(events["supplier_id"])
        texts = events.select(pl.concat_list(map(as_text, _LISTS)).explode()).to_series()
        lists = self.lists.add(texts).reshape(-1, len(_LISTS))
        limits = events.select(pl.col(LIMITS).cast(pl.Float64)).to_numpy()
        values = np.hstack([np.where(lists < 0, np.nan, lists), limits])
        known = suppliers >= 0
        self.terms.merge(pair_keys(stores, suppliers)[known], at[known], values[known])
        return suppliers

    def fields(self, stores: Array, suppliers: Array) -> dict[str, Array]:
        """NaN where nothing is stated, and where a supplier is -1."""
        values = np.full((len(stores), len(_FIELDS)), np.nan)
        if self.terms.size and len(known := np.flatnonzero(suppliers >= 0)):
            values[known] = self.terms.for_store(stores[known], suppliers[known])
        return dict(zip(_FIELDS, values.T, strict=True))

    def entries_of(self, number: int) -> list[dict[str, Any]]:
        """The schedule or the exceptions that a number stands for. -1 is an empty list."""
        return json.loads(self.lists.texts[number])["list"] if number >= 0 else []


def as_text(field: str) -> pl.Expr:
    """A field that holds a list, as the text by which it is numbered."""
    text = pl.struct(list=pl.col(field)).struct.json_encode()
    return pl.when(pl.col(field).is_not_null()).then(text).alias(field)
