"""A backtest as one HTML page."""

import polars as pl

from shelfcast.models.offline.evaluation.ablations import ABLATIONS
from shelfcast.models.offline.evaluation.backtest import QUANTILES
from shelfcast.models.offline.evaluation.scores import (
    TIME,
    beside_outside,
    coverage,
    quantile_loss,
    summary,
)
from shelfcast.models.offline.reports.charts import Series, bar_chart, line_chart
from shelfcast.models.offline.reports.page import Figure, Page

FORMATS = {
    "windows": ",",
    "units": ",.0f",
    "p80_loss": ".3f",
    **dict.fromkeys(("p80_coverage", "accuracy", "over", "under"), ".1%"),
    **dict.fromkeys(("yours", "ours_without_it", "together"), ".1%"),
}
OUTSIDE_NOTE = "The error of the mean per unit sold, in the windows that your forecast covers."
_MAX_CATEGORIES = 25
_HALF = 450
_percent = "{:.0%}".format
_loss = "{:.3f}".format


def report(windows: pl.DataFrame, model: str) -> Page:
    """`windows` is what `backtest` gave."""
    dates = windows["as_of"].dt.date()
    page = Page("Backtest", f"Model {model}, from {dates.min()!s} to {dates.max()!s}")
    overall = summary(windows, TIME, "days")
    if overall.is_empty():
        return page.text("No window has a known outcome with sales, so there is nothing to score.")
    main = overall.sort("days", "time", descending=[True, False]).row(0, named=True)
    known = windows.drop_nulls("actual").filter(days=main["days"])
    first = known.filter(main["time"] == TIME)
    note = f"{main['days']}-day windows from {main['time']}"
    page.figures(
        Figure("P80 loss", _loss(main["p80_loss"]), note),
        Figure("P80 coverage", f"{main['p80_coverage']:.1%}", "80% is ideal"),
        Figure("Accuracy", f"{main['accuracy']:.1%}", "weighted by volume"),
        Figure("Windows", f"{overall['windows'].sum():,}"),
    )
    page.section(
        "By window",
        "Loss is twice the pinball loss per unit sold. Coverage is the share of windows in which "
        "sales did not pass the quantile. Over and under are the median's errors per unit sold, "
        "and accuracy is what they leave of 100%. Outcomes are sales, so an empty shelf counts as "
        "an over-forecast. Windows with a day that the store did not report are left out.",
    ).table(overall, FORMATS)
    covered = [first.select(coverage(name)).item() for name in QUANTILES]
    levels = {"covered": covered, "ideal": list(QUANTILES.values())}
    names = [name.upper() for name in QUANTILES]
    page.add(bar_chart(names, levels, f"Coverage, {note}", value_format="{:.1%}".format))
    if (compared := beside_outside(windows)).height:
        page.section("Beside your own forecast", OUTSIDE_NOTE).table(compared, FORMATS)
    _through_time(page, known)
    _promotions(page, known, first)
    _groups(page, first, note)
    _ablations(page, windows.drop_nulls("actual"))
    return page


def _lines(table: pl.DataFrame, x: str, y: str) -> list[Series]:
    parts = table.partition_by("time", as_dict=True)
    return [Series(f"from {time}", part[y], x=part[x]) for (time,), part in parts.items()]


def _loss_and_coverage(
    page: Page, table: pl.DataFrame, x: str, x_title: str = "", extra: list[Series] | None = None
) -> None:
    losses = _lines(table, x, "p80_loss") + (extra or [])
    ends = [table[x].min(), table[x].max()]
    covered = [*_lines(table, x, "p80_coverage"), Series("ideal", [0.8, 0.8], "dashed", "grey")]
    page.add(
        line_chart(ends, losses, "P80 loss", x_title=x_title, width=_HALF),
        line_chart(ends, covered, "P80 coverage", x_title=x_title, y_format=_percent, width=_HALF),
    )


def _through_time(page: Page, windows: pl.DataFrame) -> None:
    page.section("Day by day")
    _loss_and_coverage(page, summary(windows, TIME, pl.col("as_of").dt.date()), "as_of")


def _promotions(page: Page, windows: pl.DataFrame, first: pl.DataFrame) -> None:
    page.section("Through a promotion", "Day 1 is its first day, and day 0 the day before.")
    table = summary(windows.drop_nulls("promo_day"), TIME, "promo_day")
    if table.is_empty():
        page.text("No promotion started on or near these days.")
        return
    extra = []
    if (blind := "p80_promotion_blind") in first.columns:
        by_day = first.drop_nulls("promo_day").group_by("promo_day").agg(loss=quantile_loss(blind))
        by_day = by_day.filter(pl.col("loss").is_finite()).sort("promo_day")
        extra = [Series("promotion-blind", by_day["loss"], "dashed", "red", x=by_day["promo_day"])]
    _loss_and_coverage(page, table, "promo_day", "first day of the window", extra)
    page.table(table, FORMATS)


def _groups(page: Page, windows: pl.DataFrame, note: str) -> None:
    page.section("By category", f"The largest categories; {note}.")
    table = summary(windows, pl.col("category").fill_null("no category"))
    table = table.sort("units", descending=True).head(_MAX_CATEGORIES)
    errors = {"over": table["over"], "under": table["under"]}
    title = "Error of the median, per unit sold"
    page.add(bar_chart(list(table["category"]), errors, title, stacked=True, value_format=_percent))
    page.table(table, FORMATS)
    kind = pl.when("holiday").then(pl.lit("with a holiday")).otherwise(pl.lit("ordinary days"))
    page.section("Ordinary days and holidays").table(
        summary(windows, kind.alias("window")), FORMATS
    )


def _ablations(page: Page, windows: pl.DataFrame) -> None:
    labels = {name: each.label for name, each in ABLATIONS.items() if name in windows.columns}
    if not labels:
        return
    losses = {label: quantile_loss(name) for name, label in ({"p80": "Full"} | labels).items()}
    table = windows.group_by(TIME, "days").agg(**losses).sort("time", "days")
    table = table.filter(pl.col("Full").is_finite())
    page.section(
        "Ablations",
        "P80 loss with one source hidden from the same model, which is not trained again.",
    )
    cases = [f"{days}-day, from {time}" for time, days in table.select("time", "days").iter_rows()]
    page.add(bar_chart(cases, {label: table[label] for label in losses}, value_format=_loss))
    page.table(table, dict.fromkeys(losses, ".3f"))
