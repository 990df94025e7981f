"""Sales of what a store makes itself, as units of the ingredients that are ordered."""

from collections.abc import Collection

import polars as pl

from shelfcast.models.core.state.recipes import MAX_RECIPE_DEPTH
from shelfcast.models.offline.planning.context import item_field
from shelfcast.models.offline.planning.packs import sold_as
from shelfcast.schemas.history import STORE_ITEM

_PERIOD = [*STORE_ITEM, "start", "end"]


def ingredients_of(
    rows: pl.DataFrame, items: pl.DataFrame, planned: Collection[str]
) -> pl.DataFrame:
    """Each store-item of `rows` that is made, with every `ingredient` and its `factor`.

    As in the service, a recipe that is too deep, or contains itself, counts for nothing.
    """
    parts = rows.select(STORE_ITEM).unique().with_columns(made="item_id", units=1.0)
    found = []
    for depth in range(MAX_RECIPE_DEPTH + 1):
        singles = _in_singles(parts, items, ())
        singles = singles.with_columns(item_field(singles, items, "ingredients"))
        is_made = (singles["ingredients"].list.len() > 0).fill_null(False)
        found.append(parts.filter(~is_made & (depth > 0)))
        part = pl.col("ingredients").struct
        parts = (
            singles.filter(is_made)
            .explode("ingredients", empty_as_null=False)
            .with_columns(
                item_id=part.field("item_id"), units=pl.col("units") * part.field("factor")
            )
            .group_by(*STORE_ITEM, "made")
            .agg(pl.sum("units"))
        )
    ordered = pl.concat(found).join(parts, on=["store_id", "made"], how="anti")
    return _in_singles(ordered, items, planned).select(
        "store_id", item_id="made", ingredient="item_id", factor="units"
    )


def _in_singles(parts: pl.DataFrame, items: pl.DataFrame, planned: Collection[str]) -> pl.DataFrame:
    packs = sold_as(parts, items, planned)
    return parts.join(packs, on=STORE_ITEM, how="left", maintain_order="left").select(
        "store_id",
        pl.coalesce("parent", "item_id").alias("item_id"),
        "made",
        pl.col("units") * pl.col("factor").fill_null(1),
    )


def with_ingredients(
    periods: pl.DataFrame, items: pl.DataFrame, planned: Collection[str]
) -> pl.DataFrame:
    """A recipe keeps its periods, and its units also count for its ingredients.

    An ingredient that is never sold itself is promoted when most of it goes into promoted recipes.
    """
    if not items["ingredients"].count():
        return periods
    units = pl.col("units") * pl.col("factor")
    used = (
        periods.join(ingredients_of(periods, items, planned), on=STORE_ITEM)
        .with_columns(item_id="ingredient")
        .group_by(_PERIOD)
        .agg(used=units.sum(), in_promotions=2 * (units * pl.col("promoted")).sum() > units.sum())
    )
    is_sold = pl.col("promoted").is_not_null().any().over(STORE_ITEM)
    return (
        periods.join(used, on=_PERIOD, how="full", coalesce=True)
        .with_columns(
            units=pl.sum_horizontal("units", "used"),
            promoted=pl.col("promoted").fill_null(pl.col("in_promotions") & ~is_sold),
        )
        .select(periods.columns)
        .sort(*STORE_ITEM, "start")
    )
