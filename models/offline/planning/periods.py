"""History as the planner sees it: periods (a store-item's days or weeks), and promotions of them.

Days are numbers here: a period or promotion runs from `start` up to, and without, `end`.
"""

import polars as pl

from shelfcast.models.offline.history.offers import paid_prices, promotion_type
from shelfcast.schemas.history import STORE_ITEM, History

MECHANISM = ("promo_type", "on_ad", "on_display", "display_capacity")
# Where history has no promotion flags, a price this far below the regular one is a promotion.
_SMALLEST_DISCOUNT = 0.05
_REGULAR_PRICE_DAYS = 91
# A day with no row between two promoted days this close was promoted too, and sold nothing.
_BRIDGED_DAYS = 3


def period_days(history: History) -> int:
    return 7 if history.weekly else 1


def read_periods(history: History) -> pl.DataFrame:
    """Sorted by store-item and time. Markdowns are left out: they are neither kind of demand."""
    key, step = ["date", *STORE_ITEM], period_days(history)
    offers = history.sales.drop("units", "announced_at")
    paid = paid_prices(history.lines).select(*key, paid="price")
    rows = (
        history.daily_units()
        .join(offers, on=key, how="full", coalesce=True)
        .join(paid, on=key, how="left")
        .sort(*STORE_ITEM, "date")
        .with_columns(price=pl.coalesce("price", "paid"), kind=promotion_type())
    )
    price, kind = pl.col("price"), pl.col("kind")
    unflagged = pl.all_horizontal(pl.col("promo", "promo_type").is_null())
    flagged = (~unflagged).cast(pl.Int8).cum_max().over(STORE_ITEM) > 0
    usual = pl.when(kind.is_null()).then(price).forward_fill()
    usual = usual.rolling_median(_REGULAR_PRICE_DAYS // step, min_samples=1).over(STORE_ITEM)
    rows = rows.with_columns(regular_price=pl.coalesce("regular_price", usual))
    cut = price <= pl.col("regular_price") * (1 - _SMALLEST_DISCOUNT)
    promoted = kind.is_not_null() | pl.col("on_display") | (~flagged & cut)
    start = pl.col("date").cast(pl.Int64)
    return rows.filter(kind.ne_missing("markdown")).select(
        *STORE_ITEM,
        "price",
        "regular_price",
        "on_ad",
        "on_display",
        "display_capacity",
        promo_type=kind,
        promoted=promoted.fill_null(False),
        units=pl.col("units").fill_null(0).clip(0),
        start=start,
        end=start + step,
    )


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
