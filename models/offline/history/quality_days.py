"""Stores' days that are missing, thin or lumped together."""

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.guards import clear_lasting, is_low_traffic, is_lumped
from shelfcast.schemas.history import STORE_DAY

_USUAL_WEEKS = 9
# A weekday on which a store is empty this often is its closing day.
_CLOSING_DAY_SHARE = 0.7
_HABIT_DAYS = 4


def judge_days(totals: pl.DataFrame, calendar: pl.DataFrame) -> pl.DataFrame:
    last = pl.lit(totals["date"].max(), pl.Date)
    grid = totals.group_by("store_id").agg(pl.col("date").min())
    grid = grid.with_columns(pl.date_ranges("date", last)).explode("date")
    closures = calendar.filter("closed")
    days = (
        grid.join(totals, on=STORE_DAY, how="left")
        .join(closures.select(*STORE_DAY, "closed"), on=STORE_DAY, how="left")
        .with_columns(pl.col("units", "lines").fill_null(0), weekday=pl.col("date").dt.weekday())
        .sort(STORE_DAY)
    )
    everywhere = closures.filter(pl.col("store_id").is_null())["date"].implode()
    same_weekday, empty = ["store_id", "weekday"], pl.col("lines") == 0
    # Counted up to the store's last sale, so that a store that falls silent is not excused.
    trading = pl.col("date") <= pl.col("date").filter(~empty).max().over("store_id")
    days = days.with_columns(trading=trading.fill_null(False))
    closing_day = (empty.filter("trading").mean() > _CLOSING_DAY_SHARE) & (
        pl.col("trading").sum() > 1
    )
    days = days.with_columns(
        closed=pl.col("closed").fill_null(False)
        | pl.col("date").is_in(everywhere)
        | closing_day.over(same_weekday).fill_null(False)
    )
    for name in ("units", "lines"):
        usual = pl.when(~empty).then(name).rolling_median(_USUAL_WEEKS, min_samples=1, center=True)
        usual = pl.when(~pl.col("closed")).then(usual.over(same_weekday))
        days = days.with_columns(usual.fill_null(0).alias(f"usual_{name}"))

    # The guards take [stores, days], newest first, and look at the day before.
    store = days["store_id"].rle_id().to_numpy()
    age = days.select((last - pl.col("date")).dt.total_days()).to_series().to_numpy()

    def matrix(name: str) -> Array:
        values = np.zeros((days["store_id"].n_unique(), age.max(initial=0) + 2))
        values[store, age] = days[name].to_numpy()
        return values

    units, usual_units = matrix("units"), matrix("usual_units")
    lumped = is_lumped((units - usual_units)[:, :-1], units[:, 1:], usual_units[:, 1:])
    lines, usual_lines = matrix("lines"), matrix("usual_lines")
    thin = is_low_traffic(lines, usual_lines)
    for place in np.flatnonzero(thin.any(axis=1)):
        clear_lasting(thin[place], lines[place], usual_lines[place], 0)
    return days.with_columns(lumped=lumped[store, age], thin=thin[store, age])


def gaps_in(days: pl.DataFrame) -> pl.DataFrame:
    runs = days.with_columns(run=pl.struct("store_id", pl.col("lines") == 0).rle_id())
    gaps = (
        runs.filter(pl.col("lines") == 0, ~pl.col("closed"))
        .group_by("store_id", "run")
        .agg(pl.col("date").min(), last=pl.col("date").max(), days=pl.len())
        .with_columns(weekday=pl.col("date").dt.to_string("%A"))
    )
    long = gaps.filter(pl.col("days") > 1)
    # A weekday that keeps coming up is one finding: a closing day for a part of the year.
    count = pl.len().over("store_id", "weekday")
    habit = (count >= _HABIT_DAYS) & (count * 3 > pl.len().over("store_id"))
    single = gaps.filter(pl.col("days") == 1).with_columns(habit=habit)
    habits = (
        single.filter("habit")
        .group_by("store_id", "weekday")
        .agg(pl.col("date").min(), last=pl.col("date").max(), days=pl.len())
    )
    weekly = "{} {}s, to {}: a closing day for a part of the time?"
    return pl.concat(
        [
            long.with_columns(detail=pl.format("{} days, to {}", "days", "last")),
            habits.with_columns(detail=pl.format(weekly, "days", "weekday", "last")),
            single.filter(~pl.col("habit")).with_columns(
                detail=pl.format("1 day, a {}", "weekday")
            ),
        ],
        how="diagonal",
    )
