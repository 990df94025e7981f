"""Cannibalisation and stockpiling: the other promotions in the same store and category.

They are read from the list of promotions alone, which buyers settle before the horizon.
"""

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.offline.planning.running_sums import RunningSums, ratio
from shelfcast.schemas.history import STORE_ITEM

STOCKPILING_DAYS = (7, 28)
_MEASURES = ["count", "depth", "on_ad", "on_display", "rule"]


def _days_promoted(rows: pl.DataFrame, step: int) -> pl.DataFrame:
    """A row per period of each promotion."""
    days = pl.col("end") - pl.col("start")
    return rows.with_columns(
        pl.col("depth", "on_ad", "on_display").cast(pl.Float64).fill_null(0),
        count=1.0,
        rule=pl.col("rule") / days,
        end=pl.int_ranges(pl.col("start") + step, pl.col("end") + step, step),
    ).explode("end")


def cannibalisation(rows: pl.DataFrame, step: int) -> dict[str, Array]:
    """Averages over each promotion's days. `rows` carry their `rule` and `depth`."""
    periods = _days_promoted(rows, step)
    start, length = rows["start"].to_numpy(), -(-rows["days"].to_numpy() // step) * step
    rows = rows.with_columns(last=start + length)
    own = np.nan_to_num(
        rows.with_columns(count=1.0, rule=pl.col("rule") / pl.col("days"))
        .select(pl.col(_MEASURES).cast(pl.Float64))
        .to_numpy()
        .T
    )

    def during(*by: str) -> Array:
        sums = RunningSums(periods, by, _MEASURES).at(rows, "last").between(start, start + length)
        averages: Array = sums * step / length
        return averages

    found: dict[str, Array] = {}
    for name, by in (("rivals", ["category"]), ("brand_rivals", ["category", "brand"])):
        count, depth, on_ad, on_display, rule = during("store_id", *by) - own
        found |= {
            name: count,
            f"{name}_depth": ratio(depth, count),
            f"{name}_on_ad": on_ad,
            f"{name}_on_display": on_display,
            f"{name}_size": ratio(rule, rule + own[-1]),
        }
    cell = ["store_id", "category", "start"]
    found["rivals_rank"] = rows.select(pl.col("rule").rank(descending=True).over(cell))[
        "rule"
    ].to_numpy()
    return found


def reach(rows: pl.DataFrame) -> dict[str, Array]:
    """How the other stores run the same promotion: a chain-wide push sells more."""
    shown = pl.col("on_ad", "on_display", "depth").cast(pl.Float64).mean().over("item_id", "start")
    stores = pl.len().over("item_id", "start") / pl.col("store_id").n_unique().over("start")
    found = rows.select(shown.name.prefix("chain_"), chain_reach=stores)
    return {column.name: column.to_numpy() for column in found}


def stockpiling(rows: pl.DataFrame, step: int, listed_from: Array) -> dict[str, Array]:
    """Promotions just before each one; NaN where the list does not reach that far back."""
    periods = _days_promoted(rows, step)
    found: dict[str, Array] = {}
    for name, by in (("own", STORE_ITEM), ("category", ["store_id", "category"])):
        past = RunningSums(periods, by, ["count", "depth", "on_ad"]).at(rows, "start")
        for days in STOCKPILING_DAYS:
            known = rows["start"].to_numpy() - days >= listed_from
            sums = np.where(known, past.within(days) * step / days, np.nan)
            labels = (f"earlier_{name}_{each}_{days}_days" for each in ("share", "depth", "ad"))
            found |= dict(zip(labels, sums, strict=True))
    return found
