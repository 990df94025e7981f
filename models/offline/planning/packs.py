"""Sales of pack barcodes, as units of the item that is ordered."""

from collections.abc import Collection

import polars as pl

from shelfcast.models.offline.planning.context import item_field
from shelfcast.schemas.history import STORE_ITEM

_STEPS = 4  # As in the service.


def sold_as(rows: pl.DataFrame, items: pl.DataFrame, planned: Collection[str]) -> pl.DataFrame:
    """Each store-item of `rows` that is a pack, with its `parent` and `factor`.

    A pack that is `planned` in its own right stays apart, so that its units are ordered once.
    """
    packs = rows.select(STORE_ITEM).unique().with_columns(pack="item_id", units=1.0)
    for _ in range(_STEPS):
        parent, factor = (item_field(packs, items, name) for name in ("sells_as", "factor"))
        moves = parent.ne(packs["item_id"]).fill_null(False) & ~packs["item_id"].is_in(planned)
        packs = packs.with_columns(
            item_id=pl.when(moves).then(parent).otherwise("item_id"),
            units=pl.col("units") * pl.when(moves).then(factor.fill_null(1)).otherwise(1),
        )
    packs = packs.filter(pl.col("item_id") != pl.col("pack"))
    return packs.select("store_id", item_id="pack", parent="item_id", factor="units")


def in_single_units(units: pl.DataFrame, packs: pl.DataFrame) -> pl.DataFrame:
    if packs.is_empty():
        return units
    return (
        units.join(packs, on=STORE_ITEM, how="left")
        .group_by("date", "store_id", item_id=pl.coalesce("parent", "item_id"))
        .agg((pl.col("units") * pl.col("factor").fill_null(1)).sum())
    )
