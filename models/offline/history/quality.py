"""Faults in a history that reads without error, by the rules that guard the live feed."""

from collections import Counter
from dataclasses import dataclass
from datetime import date

import polars as pl

from shelfcast.models.core.demand.guards import is_miskeyed
from shelfcast.models.core.state.prices import IMPLAUSIBLE_FACTOR, is_implausible
from shelfcast.models.offline.history.folder import LARGE_TABLES, Parts
from shelfcast.models.offline.history.offers import is_promoted
from shelfcast.models.offline.history.quality_days import gaps_in, judge_days
from shelfcast.models.offline.history.spill import detached
from shelfcast.schemas.history import STORE_DAY, STORE_ITEM, TABLES, History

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


@dataclass(frozen=True)
class Quality:
    """`store_days` has every day of each store from its first, with `units` and `lines`."""

    findings: pl.DataFrame
    store_days: pl.DataFrame
    store_items: int
    # By `date`, the shares of the rows of sales that are `priced` and `promoted`.
    offers: pl.DataFrame
    # By table, how many values each column has.
    values: dict[str, Counter[str]]
    # The sales and lines of the store-items with the latest outlier and the latest odd price.
    examples: History

    def of_kind(self, kind: str) -> pl.DataFrame:
        return self.findings.filter(pl.col("kind") == kind).drop("kind")


def check_history(history: History | Parts, today: date) -> Quality:
    parts = Parts.of(history)
    outline = parts.outline
    # A store's date may be one ahead of this machine's.
    is_future = (pl.col("date") - pl.lit(today)).dt.total_days() > 1
    values = {name: Counter[str]() for name in TABLES}
    outliers, prices, sold, offers, examples = [], [], [], [], []
    for number, part in enumerate(parts):
        lines = _counted_lines(part).filter(~is_future)
        outliers.append(detached(_outliers(lines)))
        prices.append(detached(_prices(part)))
        sold.append(detached(lines.select(STORE_ITEM).unique()))
        shares = {"priced": pl.col("price").count(), "promoted": is_promoted().sum()}
        offers.append(part.sales.group_by("date").agg(pl.len(), **shares))
        latest = [
            each[-1].sort("date", *STORE_ITEM).select(STORE_ITEM)[-1:]
            for each in (outliers, prices)
        ]
        shown = pl.concat(latest)
        examples.append(
            [detached(rows.join(shown, STORE_ITEM, "semi")) for rows in (part.sales, part.lines)]
        )
        for name in LARGE_TABLES if number else TABLES:
            values[name].update(getattr(part, name).count().row(0, named=True))

    # Where a store's day has lines, they count, and otherwise its rows of sales.
    by_lines = pl.col("lines") > 0
    totals = outline.store_days.select(
        *STORE_DAY,
        rows=pl.when(by_lines).then("lines").otherwise("rows"),
        lines=pl.when(by_lines).then("lines_sold").otherwise("rows_sold"),
        units=pl.when(by_lines).then("quantity").otherwise("units"),
    )
    days = judge_days(totals.filter(~is_future).drop("rows"), outline.calendar)
    units = pl.format("{} units, usually {}", _shown("units"), _shown("usual_units"))
    found = {
        "future": totals.filter(is_future).with_columns(detail=pl.format("{} rows", "rows")),
        "gap": gaps_in(days),
        "lumped": days.filter("lumped").with_columns(detail=units),
        "low_traffic": days.filter("thin").with_columns(
            detail=pl.format("{} lines, usually {}", "lines", _shown("usual_lines"))
        ),
        "outlier": pl.concat(outliers),
        "price": pl.concat(prices),
        "mismatch": _mismatches(outline.store_days),
        "catalog": _catalog(outline, pl.concat(sold)),
    }
    findings = pl.concat(
        frame.with_columns(kind=pl.lit(kind))
        .match_to_schema(_FINDING, missing_columns="insert", extra_columns="ignore")
        .sort("date", *STORE_ITEM, "detail")
        for kind, frame in found.items()
    )
    offered = pl.concat(offers).group_by("date").agg(pl.sum("priced", "promoted") / pl.sum("len"))
    sales, lines = (pl.concat(each) for each in zip(*examples, strict=True))
    example = History(sales, lines, whole=outline.store_days)
    return Quality(findings, days, sum(map(len, sold)), offered.sort("date"), values, example)


def _counted_lines(history: History) -> pl.DataFrame:
    whole_day = pl.col("day_total").fill_null(False)
    lines = history.lines.select(
        *STORE_ITEM, date=pl.col("ts").dt.date(), units="quantity", whole_day=whole_day
    )
    totals = history.sales_without_lines().select(*STORE_ITEM, "date", "units", whole_day=True)
    return pl.concat([lines, totals])


def _shown(name: str) -> pl.Expr:
    return pl.col(name).round(2).cast(pl.String).str.strip_suffix(".0")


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


def _mismatches(store_days: pl.DataFrame) -> pl.DataFrame:
    both = store_days.filter(pl.col("rows") > 0, pl.col("lines") > 0)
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
