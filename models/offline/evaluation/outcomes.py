"""What came of each forecast window. It is read from the history, never from the core."""

import polars as pl

from shelfcast.models.offline.history.offers import is_promoted
from shelfcast.schemas.history import LOCAL_TIME, STORE_ITEM, History

FIRST_PROMO_DAY, LAST_PROMO_DAY = -2, 10
_DATE = pl.col("as_of").dt.date()


def with_outcomes(windows: pl.DataFrame, history: History) -> pl.DataFrame:
    """Adds `actual`, `category`, `promo_day` and `promo_length`.

    `actual` is null where the window outruns the history, or starts within a day that has only a
    total.
    """
    end = (_DATE + pl.duration(days="days")).cast(LOCAL_TIME)
    totals = history.sales_without_lines()
    whole_days = totals.filter(pl.col("units") != 0).select("store_id", "date").unique()
    sales = pl.concat(
        [
            history.lines.select(*STORE_ITEM, "ts", "quantity"),
            totals.select(*STORE_ITEM, ts=pl.col("date").cast(LOCAL_TIME), quantity="units"),
        ]
    )
    running = sales.sort("ts").with_columns(pl.col("quantity").cum_sum().over(STORE_ITEM))
    windows = windows.with_row_index("window").with_columns(date=_DATE, end=end)

    def sold_before(column: str) -> pl.Series:
        edges = windows.select("window", *STORE_ITEM, ts=column).sort("ts")
        found = edges.join_asof(
            running, on="ts", by=STORE_ITEM, allow_exact_matches=False, check_sortedness=False
        )
        return found.sort("window")["quantity"].fill_null(0)

    splits_a_total = pl.col("whole").is_not_null() & (pl.col("as_of").dt.time() > pl.time(0))
    is_known = (pl.col("end").dt.date() - pl.duration(days=1) <= history.last_day) & ~splits_a_total
    categories = history.items.drop_nulls("category").unique("item_id", keep="first")
    return (
        windows.with_columns(actual=(sold_before("end") - sold_before("as_of")).round(6))
        .join(whole_days.with_columns(whole=True), on=["store_id", "date"], how="left")
        .with_columns(actual=pl.when(is_known).then("actual"))
        .join(categories.select("item_id", "category"), on="item_id", how="left")
        .join(_promotion_days(history), on=[*STORE_ITEM, "date"], how="left")
        .sort("window")
        .drop("window", "date", "end", "whole")
    )


def _promotion_days(history: History) -> pl.DataFrame:
    """Days numbered from the start of a promotion, which is day 1; day 0 is the day before.

    A day belongs to the promotion that is running, else to one about to start, else to the last.
    """
    day = pl.col("date").to_physical()
    promoted = history.sales.filter(is_promoted(), pl.col("promo_type").ne_missing("markdown"))
    spells = (
        promoted.sort(*STORE_ITEM, "date")
        .group_by(*STORE_ITEM, spell=day - pl.int_range(pl.len()))
        .agg(start=pl.col("date").min(), promo_length=pl.len().cast(pl.Int16))
        .filter(pl.col("start") > history.first_day)
    )
    numbers = pl.DataFrame({"promo_day": range(FIRST_PROMO_DAY, LAST_PROMO_DAY + 1)})
    number = pl.col("promo_day")
    return (
        spells.join(numbers.cast(pl.Int8), how="cross")
        .with_columns(date=pl.col("start") + pl.duration(days=number - 1))
        .sort(~number.is_between(1, pl.col("promo_length")), number)
        .unique([*STORE_ITEM, "date"], keep="first")
        .select(*STORE_ITEM, "date", "promo_day", "promo_length")
    )
