"""Sales of pack barcodes, as units of the item that is ordered."""

from collections.abc import Collection

import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.offline.planning.context import item_field, overlapping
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


def apart_from_their_packs(promotions: pl.DataFrame, items: pl.DataFrame) -> tuple[Array, Array]:
    """Per promotion: whether it is a pack's, and whether it is an item's whose packs the list has
    too, but only on other days or in other stores."""
    rows, packs = promotions.with_row_index("place"), sold_as(promotions, items, ())
    of_packs = rows.join(packs, on=STORE_ITEM).with_columns(item_id="parent")
    beside = overlapping(rows, of_packs)["place"]
    apart = rows["item_id"].is_in(packs["parent"].implode()) & ~rows["place"].is_in(
        beside.implode()
    )
    return rows["place"].is_in(of_packs["place"].implode()).to_numpy(), apart.to_numpy()


def in_single_units(units: pl.DataFrame, packs: pl.DataFrame) -> pl.DataFrame:
    if packs.is_empty():
        return units
    return (
        units.join(packs, on=STORE_ITEM, how="left")
        .group_by("date", "store_id", item_id=pl.coalesce("parent", "item_id"))
        .agg((pl.col("units") * pl.col("factor").fill_null(1)).sum())
    )
