"""The page that `shelfcast check` writes."""

from datetime import timedelta
from typing import Any

import polars as pl
from markupsafe import Markup

from shelfcast.models.offline.history.quality import KINDS, Quality
from shelfcast.models.offline.reports.charts import WIDTH, Series, line_chart
from shelfcast.models.offline.reports.page import Figure, Page
from shelfcast.schemas.history import STORE_ITEM, TABLES, History

_ROWS_SHOWN = 100
_AROUND = timedelta(days=28)


def quality_page(name: str, history: History, quality: Quality) -> Page:
    days = history.store_days
    units = days.select(pl.when(pl.col("lines") > 0).then("quantity").otherwise("units").sum())
    page = Page(f"History check: {name}", f"{history.first_day} to {history.last_day}")
    count = quality.findings.height
    page.figures(
        Figure("Findings", f"{count:,}", tone="warn" if count else "good"),
        Figure("Days", f"{days['date'].n_unique():,}"),
        Figure("Stores", f"{days['store_id'].n_unique():,}"),
        Figure("Store-items", f"{quality.store_items:,}"),
        Figure("Net units", f"{units.item():,.0f}"),
    )
    page.add(_chain_chart(quality))
    page.add(*_coverage_charts(quality))
    clean = []
    for kind, (heading, meaning) in KINDS.items():
        findings = quality.of_kind(kind)
        if findings.is_empty():
            clean.append(heading.lower())
            continue
        page.section(f"{heading} ({findings.height:,})", meaning)
        if kind not in ("future", "catalog", "mismatch"):
            page.add(_example_chart(kind, findings, quality))
        shown = [column for column in findings if column.count()]
        page.table(pl.DataFrame(shown), max_rows=_ROWS_SHOWN)
    if clean:
        page.section("Nothing found", f"{', '.join(clean).capitalize()}.")
    page.section(
        "What was read", "If a column you exported is absent, map its name in columns.toml."
    )
    return page.table(_contents(quality))


def _chain_chart(quality: Quality) -> Markup:
    days = quality.store_days.group_by("date").agg(pl.col("units").sum()).sort("date")
    flagged = days.join(quality.findings, on="date", how="semi")
    series = [
        Series("units", days["units"]),
        Series("day with a finding", flagged["units"], "dots", x=flagged["date"]),
    ]
    return line_chart(days["date"], series, "Units a day, all stores")


def _coverage_charts(quality: Quality) -> list[Markup]:
    stores = quality.store_days.group_by("date").agg((pl.col("lines") > 0).sum()).sort("date")
    offers = quality.offers
    shares = [Series("with a price", offers["priced"]), Series("promoted", offers["promoted"])]
    size: dict[str, Any] = {"width": WIDTH // 2 if offers.height else WIDTH, "height": 180}
    reporting = [Series("stores", stores["lines"], "step")]
    charts = [line_chart(stores["date"], reporting, "Stores with sales", **size)]
    if offers.height:
        percent = "{:.0%}".format
        charts.append(line_chart(offers["date"], shares, "Rows of sales", y_format=percent, **size))
    return charts


def _example_chart(kind: str, findings: pl.DataFrame, quality: Quality) -> Markup:
    """The weeks around the latest finding."""
    store, item, day, _ = findings.row(-1)
    near = pl.col("date").is_between(day - _AROUND, day + _AROUND) & (pl.col("store_id") == store)
    if item is None:
        rows = quality.store_days.filter(near)
        name = "lines" if kind == "low_traffic" else "units"
        series = [
            Series(name, rows[name], "columns", "grey"),
            Series("usual", rows[f"usual_{name}"], colour="green"),
        ]
        return line_chart(
            rows["date"], series, f"Store {store}", marks=[(day, "found")], height=200
        )
    history = quality.examples
    near &= pl.col("item_id") == item
    if kind == "price":
        paid = history.lines.select(
            *STORE_ITEM, date=pl.col("ts").dt.date(), price=pl.col("amount") / pl.col("quantity")
        )
        rows = (
            pl.concat([history.sales.select(paid.columns), paid])
            .filter(near)
            .unique()
            .sort("date", "price")
        )
        series = [Series("price", rows["price"], "dots")]
    else:
        rows = history.daily_units().filter(near)
        series = [Series("units", rows["units"], "columns", "grey")]
    title = f"Item {item} in store {store}: {series[0].name}"
    return line_chart(rows["date"], series, title, marks=[(day, "found")], height=200)


def _contents(quality: Quality) -> pl.DataFrame:
    rows = []
    for name, table in TABLES.items():
        counts = quality.values[name]
        given = [column for column in table.schema if counts[column]]
        absent = [column for column in table.schema if given and column not in given]
        rows.append(
            {
                "table": name,
                "rows": counts[table.required[0]],
                "columns": ", ".join(given),
                "absent": ", ".join(absent),
            }
        )
    return pl.DataFrame(rows)
