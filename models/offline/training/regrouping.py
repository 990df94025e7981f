"""One real chain as many smaller ones, so that the starter knows real demand at every size."""

from dataclasses import replace

import numpy as np
import polars as pl

from shelfcast.schemas.history import History

# Stores in each chain, in turn. The stores that are left over stand alone.
_SIZES = (8, 4, 8, 16, 8, 2, 8, 6, 12, 3, 8)
# A store that stands alone sends daily totals, of this share of its purchases.
_SHARES = (1, 0.5, 0.25, 0.12, 0.06)


def regrouped(history: History, pieces_per_unit: int, seed: int) -> History:
    """Sales are counted in whole pieces, and no item is sold by two chains."""
    rng, ids = np.random.default_rng(seed), history.sales["store_id"].unique().sort()
    chains = np.repeat(np.arange(len(_SIZES)), _SIZES)[: len(ids)]
    alone = np.arange(len(ids) - len(chains))
    stores = pl.DataFrame(
        {
            "store_id": ids.shuffle(seed),
            "chain": np.concatenate([chains, len(_SIZES) + alone]),
            "share": np.concatenate([np.ones(len(chains)), np.resize(_SHARES, len(alone))]),
        }
    )
    in_chain = pl.format("{}-{}", "chain", "item_id")

    def renamed(table: pl.DataFrame, units: str) -> pl.DataFrame:
        pieces = (pl.col(units) * pieces_per_unit).round()
        joined = table.join(stores, on="store_id", maintain_order="left")
        return joined.with_columns(pieces, item_id=in_chain)

    sales = renamed(history.sales, "units")
    kept = rng.binomial(sales["units"].cast(int).to_numpy(), sales["share"].to_numpy())
    items = history.items.join(stores.select("chain").unique().sort("chain"), how="cross")
    lines = renamed(history.lines, "quantity").filter(pl.col("chain") < len(_SIZES))
    return replace(
        history,
        sales=sales.with_columns(units=kept).drop("chain", "share"),
        lines=lines.drop("chain", "share"),
        items=items.with_columns(item_id=in_chain).drop("chain"),
    )
