"""Faults in a history that reads without error, by the rules that guard the live feed."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.guards import is_low_traffic, is_lumped, is_miskeyed
from shelfcast.models.core.state.prices import IMPLAUSIBLE_FACTOR, is_implausible
from shelfcast.models.offline.history.offers import is_promoted
from shelfcast.schemas.history import STORE_ITEM, History

# Each kind of finding: its heading, and what it means for the forecast.
KINDS = {
    "future": ("Future dates", "Sales dated after today are refused. Correct their dates."),
    "gap": (
        "Gaps",
        "A store sold nothing on days when it usually trades. A day with no rows is unknown and "
        "teaches nothing. Export the days again, or mark them closed in the calendar.",
    ),
    "lumped": (
        "Lumped days",
        "A day seems to hold the sales of the empty day before it. Restore the true dates.",
    ),
    "low_traffic": ("Thin days", "Far fewer lines than usual, as when a till was offline."),
    "outlier": ("Outliers", "A quantity far beyond the item's usual one, or its reversal."),
    "price": (
        "Prices",
        f"A price more than {IMPLAUSIBLE_FACTOR} times off the usual one, or a promotion dearer "
        "than the regular price.",
    ),
    "mismatch": (
        "Lines against sales",
        "The two tables differ by more than 5% for a store's day. The units of lines are used.",
    ),
    "catalog": (
        "Catalog",
        "An item with no catalog row is forecast on defaults, and its orders are held. "
        "A store with no time zone is taken to be in UTC.",
    ),
}
_FINDING = {
    "kind": pl.String,
    "store_id": pl.String,
    "item_id": pl.String,
    "date": pl.Date,
    "detail": pl.String,
}
_STORE_DAY = ["store_id", "date"]
_USUAL_WEEKS = 9
# A weekday on which a store is empty this often is its closing day.
_CLOSING_DAY_SHARE = 0.7


@dataclass(frozen=True)
class Quality:
    """`store_days` has every day of each store from its first, with `units` and `lines`."""

    findings: pl.DataFrame
    store_days: pl.DataFrame

    def of_kind(self, kind: str) -> pl.DataFrame:
        return self.findings.filter(pl.col("kind") == kind).drop("kind")


def check_history(history: History, today: date) -> Quality:
    lines = pl.concat(
        [
            history.lines.select(
                *STORE_ITEM, date=pl.col("ts").dt.date(), units="quantity", whole_day=False
            ),
            history.sales_without_lines().select(*STORE_ITEM, "date", "units", whole_day=True),
        ]
    )
    # A store's date may be one ahead of this machine's.
    is_future = (pl.col("date") - pl.lit(today)).dt.total_days() > 1
    future = lines.filter(is_future).group_by(_STORE_DAY).len()
    lines = lines.filter(~is_future)
    days = _store_days(lines, history.calendar)
    units = pl.format("{} units, usually {}", _shown("units"), _shown("usual_units"))
    found = {
        "future": future.with_columns(detail=pl.format("{} rows", "len")),
        "gap": _gaps(days),
        "lumped": days.filter("lumped").with_columns(detail=units),
        "low_traffic": days.filter("thin").with_columns(
            detail=pl.format("{} lines, usually {}", "lines", _shown("usual_lines"))
        ),
        "outlier": _outliers(lines),
        "price": _prices(history),
        "mismatch": _mismatches(history),
        "catalog": _catalog(history, lines.select(STORE_ITEM).unique()),
    }
    findings = pl.concat(
        frame.with_columns(kind=pl.lit(kind))
        .match_to_schema(_FINDING, missing_columns="insert", extra_columns="ignore")
        .sort("date", *STORE_ITEM, "detail")
        for kind, frame in found.items()
    )
    return Quality(findings, days)


def _shown(name: str) -> pl.Expr:
    return pl.col(name).round(2).cast(pl.String).str.strip_suffix(".0")


def _store_days(lines: pl.DataFrame, calendar: pl.DataFrame) -> pl.DataFrame:
    totals = lines.group_by(_STORE_DAY).agg(
        pl.col("units").sum(), lines=(pl.col("units") != 0).sum()
    )
    last = pl.lit(totals["date"].max(), pl.Date)
    grid = totals.group_by("store_id").agg(pl.col("date").min())
    grid = grid.with_columns(pl.date_ranges("date", last)).explode("date")
    closures = calendar.filter("closed")
    days = (
        grid.join(totals, on=_STORE_DAY, how="left")
        .join(closures.select(*_STORE_DAY, "closed"), on=_STORE_DAY, how="left")
        .with_columns(pl.col("units", "lines").fill_null(0), weekday=pl.col("date").dt.weekday())
        .sort(_STORE_DAY)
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

    # The guards take [stores, days], newest first, and look at four days in a row.
    store = days["store_id"].rle_id().to_numpy()
    age = days.select((last - pl.col("date")).dt.total_days()).to_series().to_numpy()

    def matrix(name: str) -> Array:
        values = np.zeros((days["store_id"].n_unique(), age.max(initial=0) + 4))
        values[store, age] = days[name].to_numpy()
        return values

    usual_units = matrix("usual_units")
    return days.with_columns(
        lumped=is_lumped(matrix("units"), usual_units, usual_units)[store, age],
        thin=is_low_traffic(matrix("lines"), matrix("usual_lines"))[store, age],
    )


def _gaps(days: pl.DataFrame) -> pl.DataFrame:
    runs = days.with_columns(run=pl.struct("store_id", pl.col("lines") == 0).rle_id())
    return (
        runs.filter(pl.col("lines") == 0, ~pl.col("closed"))
        .group_by("store_id", "run")
        .agg(pl.col("date").min(), last=pl.col("date").max(), days=pl.len())
        .with_columns(
            detail=pl.when(pl.col("days") > 1)
            .then(pl.format("{} days, to {}", "days", "last"))
            .otherwise(pl.lit("1 day"))
        )
    )


def _outliers(lines: pl.DataFrame) -> pl.DataFrame:
    sold = lines.filter(pl.col("units") > 0)
    sizes = sold.group_by(*STORE_ITEM, "whole_day").agg(size=pl.col("units").median())
    daily = sold.group_by(*STORE_ITEM, "date").agg(pl.col("units").sum())
    levels = daily.group_by(STORE_ITEM).agg(level=pl.col("units").median())
    rows = lines.join(sizes, on=[*STORE_ITEM, "whole_day"], how="left").join(
        levels, STORE_ITEM, "left"
    )
    odd = is_miskeyed(*(rows[name].to_numpy() for name in ("units", "size", "level", "whole_day")))
    usually = _shown("size").fill_null("none")
    return rows.filter(odd).with_columns(
        detail=pl.format("{} units, usually {}", _shown("units"), usually)
    )


def _prices(history: History) -> pl.DataFrame:
    columns = [*STORE_ITEM, "date", "price"]
    paid = history.lines.filter(pl.col("quantity") != 0).with_columns(
        date=pl.col("ts").dt.date(), price=pl.col("amount") / pl.col("quantity")
    )
    prices = pl.concat([history.sales.select(columns), paid.select(columns)]).filter(
        pl.col("price") > 0
    )
    prices = prices.with_columns(usual=pl.col("price").median().over(STORE_ITEM))
    off = prices.filter(is_implausible(prices["price"].to_numpy(), prices["usual"].to_numpy()))
    dearer = history.sales.filter(is_promoted(), pl.col("price") > pl.col("regular_price") * 1.05)
    return pl.concat(
        [
            off.select(
                *columns, detail=pl.format("{}, usually {}", _shown("price"), _shown("usual"))
            ),
            dearer.select(
                *columns,
                detail=pl.format(
                    "promoted at {}, regular {}", _shown("price"), _shown("regular_price")
                ),
            ),
        ]
    ).unique()


def _mismatches(history: History) -> pl.DataFrame:
    by_lines = history.lines.group_by("store_id", date=pl.col("ts").dt.date()).agg(
        pl.col("quantity").sum()
    )
    both = history.sales.group_by(_STORE_DAY).agg(pl.col("units").sum()).join(by_lines, _STORE_DAY)
    apart = (pl.col("quantity") - pl.col("units")).abs() > 0.05 * pl.col("units").abs() + 1
    return both.filter(apart).with_columns(
        detail=pl.format("{} units in lines, {} in sales", _shown("quantity"), _shown("units"))
    )


def _catalog(history: History, sold: pl.DataFrame) -> pl.DataFrame:
    found = []
    for column, listed, lack in (
        ("item_id", history.items, "is missing from items"),
        ("store_id", history.stores.drop_nulls("time_zone"), "lacks a time zone in stores"),
    ):
        if listed.is_empty():
            found.append(pl.DataFrame({"detail": [f"every {column} {lack}"]}))
            continue
        bare = pl.col(column).str.strip_chars_start("0")
        missing = sold.select(column).unique().join(listed, on=column, how="anti")
        near = bare.is_in(listed.select(bare).to_series().implode())
        hint = pl.when(near).then(pl.lit("; its leading zeros differ")).otherwise(pl.lit(""))
        found.append(missing.with_columns(detail=pl.lit(lack) + hint))
    return pl.concat(found, how="diagonal")
