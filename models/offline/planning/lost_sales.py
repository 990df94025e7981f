"""What would have sold while a shelf was empty, so that a sold-out promotion teaches enough."""

from collections.abc import Callable

import polars as pl

from shelfcast.models.core.clock import DAY, HOUR
from shelfcast.schemas.history import STORE_ITEM, History

# Demand is taken to be even between these hours.
_OPENS, _CLOSES = 7, 21
_RATE_DAYS = 28
# With fewer trading days than this to measure a rate on, nothing is added.
_LEAST_DAYS = 0.25


def with_lost_sales(periods: pl.DataFrame, history: History, step: int) -> pl.DataFrame:
    """An empty shelf's share of a period gets the rate of the same promotion, or of plain days."""
    days = _empty_days(periods, history, step)
    if days.is_empty():
        return periods
    if step == 1:
        periods = _with_unreported_days(periods, days)
    lost = (
        days.sort("day")
        .join_asof(
            periods.select(*STORE_ITEM, "start", "end").sort("start"),
            left_on="day",
            right_on="start",
            by=STORE_ITEM,
            check_sortedness=False,
        )
        .filter(pl.col("day") < pl.col("end"))
        .group_by(*STORE_ITEM, "start")
        .agg(lost=pl.col("lost").sum() / step)
    )
    periods = periods.join(lost, on=[*STORE_ITEM, "start"], how="left", maintain_order="left")
    # A period that sold something was not empty throughout, whatever the record says.
    share = pl.when((pl.col("lost") < 1) | (pl.col("units") == 0)).then("lost").fill_null(0)
    run = pl.struct(*STORE_ITEM, "promoted").rle_id()
    periods = periods.with_columns(lost=share, run=run)

    def rate(total: Callable[[pl.Expr], pl.Expr]) -> pl.Expr:
        # Days with no row sold nothing, and count as open.
        length = pl.col("end").diff().fill_null(1) if step == 1 else pl.col("lost") * 0 + 1
        stocked = total(length - pl.col("lost"))
        return pl.when(stocked * step >= _LEAST_DAYS).then(total(pl.col("units")) / stocked)

    # Only earlier plain days count, so that a backtest sees nothing from past its horizon.
    plain = rate(lambda each: each.rolling_sum(_RATE_DAYS // step, min_samples=1)).over("run")
    usual = pl.when("promoted").then(rate(pl.Expr.sum).over("run")).otherwise(plain)
    added = pl.col("lost") * usual.fill_null(0)
    return periods.with_columns(pl.col("units") + added).drop("lost", "run")


def _empty_days(periods: pl.DataFrame, history: History, step: int) -> pl.DataFrame:
    """Each store-item's `day` with an empty shelf, and the share of it that was `lost`."""
    reported = history.inventory.filter(kind="stockout").select(
        *STORE_ITEM, start="ts", end="until"
    )
    spans = pl.concat([history.stockouts, reported]).select(
        *STORE_ITEM, since=pl.col("start").dt.epoch("ms"), until=pl.col("end").dt.epoch("ms")
    )
    first, last = periods.select(pl.col("start").min(), pl.col("end").max()).row(0)
    if spans.is_empty() or first is None:
        return pl.DataFrame()
    # One with no end lasts until the next period with a sale.
    sold = periods.filter(pl.col("units") > 0).select(*STORE_ITEM, sold=pl.col("start") * DAY)
    spans = spans.sort("since").join_asof(
        sold.sort("sold"),
        left_on="since",
        right_on="sold",
        by=STORE_ITEM,
        strategy="forward",
        check_sortedness=False,
    )
    until = pl.coalesce("until", "sold", last * DAY).clip(upper_bound=last * DAY)
    # Spans that overlap count once.
    since = pl.max_horizontal("since", until.cum_max().shift().over(STORE_ITEM), first * DAY)
    spans = spans.select(*STORE_ITEM, since=since, until=until).filter(
        pl.col("until") > pl.col("since")
    )
    days = spans.with_columns(day=pl.int_ranges(pl.col("since") // DAY, pl.col("until") // DAY + 1))
    opens, closes = (pl.col("day") * DAY + hour * HOUR for hour in (_OPENS, _CLOSES))
    empty = pl.col("until").clip(opens, closes) - pl.col("since").clip(opens, closes)
    return (
        days.explode("day")
        .group_by(*STORE_ITEM, "day")
        .agg(lost=empty.sum() / ((_CLOSES - _OPENS) * HOUR))
        .filter(pl.col("lost") > 0)
    )


def _with_unreported_days(periods: pl.DataFrame, days: pl.DataFrame) -> pl.DataFrame:
    """A day that sold nothing may have no row. It was promoted if both its neighbours were."""
    added = (
        days.select(*STORE_ITEM, start="day", end=pl.col("day") + 1, units=0.0)
        .join(periods, on=[*STORE_ITEM, "start"], how="anti")
        .join(periods.select("store_id", "start").unique(), on=["store_id", "start"], how="semi")
    )
    rows = pl.concat([periods, added], how="diagonal").sort(*STORE_ITEM, "start")
    promoted, known = pl.col("promoted"), pl.col("promoted").is_not_null()
    rows = rows.with_columns(
        inside=(promoted.forward_fill() & promoted.backward_fill())
        .over(STORE_ITEM)
        .fill_null(False),
        source=pl.when(known).then(pl.int_range(pl.len())).forward_fill(),
    )
    offer = pl.exclude(*STORE_ITEM, "start", "end", "units", "promoted", "inside", "source")
    return rows.with_columns(
        pl.when(known | pl.col("inside")).then(offer.gather("source")),
        promoted=promoted.fill_null(pl.col("inside")),
    ).drop("inside", "source")
