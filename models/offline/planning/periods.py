"""History as the planner sees it: periods (a store-item's days or weeks), and promotions of them.

Days are numbers here: a period or promotion runs from `start` up to, and without, `end`.
"""

from collections.abc import Collection

import numpy as np
import polars as pl

from shelfcast.models.core.state.offers import REFERENCE_DAYS, reference_price
from shelfcast.models.offline.history.offers import is_cut, is_promoted, paid_prices, promotion_type
from shelfcast.models.offline.planning.lost_sales import with_lost_sales
from shelfcast.models.offline.planning.packs import in_single_units, sold_as
from shelfcast.models.offline.planning.recipes import with_ingredients
from shelfcast.schemas.history import STORE_ITEM, History

MECHANISM = ("promo_type", "on_ad", "on_display", "display_capacity")
_CHUNK_ROWS = 100_000
# A day with no row between two promoted days this close was promoted too, and sold nothing.
_BRIDGED_DAYS = 3


def period_days(history: History) -> int:
    return 7 if history.weekly else 1


def read_periods(history: History, planned: Collection[str] = ()) -> pl.DataFrame:
    """Sorted by store-item and time. Markdowns are left out: they are neither kind of demand."""
    key, step = ["date", *STORE_ITEM], period_days(history)
    units = history.daily_units()
    packs = sold_as(units, history.items, planned)
    offers = history.sales.drop("units", "announced_at").join(packs, on=STORE_ITEM, how="anti")
    paid = paid_prices(history.lines).select(*key, paid="price")
    marked_down = offers.filter(promo_type="markdown").select(
        *STORE_ITEM, start=pl.col("date").cast(pl.Int64)
    )
    rows = (
        in_single_units(units, packs)
        .join(offers, on=key, how="full", coalesce=True)
        .join(paid, on=key, how="left")
        .sort(*STORE_ITEM, "date")
        .filter(pl.col("promo_type").ne_missing("markdown"))
        .with_columns(price=pl.coalesce("price", "paid"))
        .with_columns(kind=promotion_type(), promoted=is_promoted())
    )
    unflagged = pl.all_horizontal(pl.col("promo", "promo_type").is_null())
    flagged = (~unflagged).cast(pl.Int8).cum_max().over(STORE_ITEM) > 0
    rows = rows.with_columns(regular_price=_regular_prices(rows, step))
    promoted = pl.col("promoted") | pl.col("on_display") | (~flagged & is_cut())
    start = pl.col("date").cast(pl.Int64)
    periods = rows.select(
        *STORE_ITEM,
        "price",
        "regular_price",
        "on_ad",
        "on_display",
        "display_capacity",
        promo_type="kind",
        promoted=promoted.fill_null(False),
        units=pl.col("units").fill_null(0).clip(0),
        start=start,
        end=start + step,
    )
    periods = with_ingredients(periods, history.items, planned).join(
        marked_down, on=marked_down.columns, how="anti", maintain_order="left"
    )
    return with_lost_sales(periods, history, step)


def _regular_prices(rows: pl.DataFrame, step: int) -> pl.Expr:
    """As stated, else the reference price of the periods before, else a first unnamed price."""
    price = rows.select(pl.col("price").forward_fill().over(STORE_ITEM))["price"].to_numpy()
    age = rows.select(pl.int_range(pl.len()).over(STORE_ITEM)).to_series().to_numpy()
    promoted = rows.select(pl.col("kind").is_not_null() | is_cut()).to_series().to_numpy()
    lags, usual = np.arange(REFERENCE_DAYS // step) + 1, np.full(rows.height, np.nan)
    unstated = np.flatnonzero(rows["regular_price"].is_null())
    for chunk in np.array_split(unstated, len(unstated) // _CHUNK_ROWS + 1):
        earlier = np.maximum(chunk[:, None] - lags, 0)
        recent = np.where(lags <= age[chunk, None], price[earlier], np.nan)
        usual[chunk] = reference_price(recent, promoted[earlier])
    own = pl.when(pl.col("kind").is_null()).then("price")
    return pl.coalesce("regular_price", pl.Series(usual, nan_to_null=True), own)


def past_promotions(periods: pl.DataFrame, longest: int, step: int) -> pl.DataFrame:
    """Each run of promoted periods, in pieces of up to `longest` days, with its `units`."""
    apart = pl.col("start") - pl.col("end").shift() > (_BRIDGED_DAYS if step == 1 else 0)
    other = pl.struct(*STORE_ITEM, "promoted").rle_id().diff() != 0
    runs = periods.with_columns(run=(apart | other).fill_null(True).cum_sum()).filter("promoted")
    piece = (pl.col("start") - pl.col("start").first().over("run")) // longest
    return (
        runs.group_by("run", piece.alias("piece"), maintain_order=True)
        .agg(
            pl.col(*STORE_ITEM, "start", "promo_type").first(),
            pl.col("price", "regular_price", "display_capacity").mean(),
            pl.col("on_ad", "on_display").mean() >= 0.5,
            pl.col("end").last(),
            pl.col("units").sum(),
        )
        .drop("run", "piece")
    )
