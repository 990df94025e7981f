"""The last four weeks: how good the forecasts were, and what was wasted or lost."""

from typing import Any

import polars as pl

from shelfcast.models.offline.reports.charts import Series, line_chart
from shelfcast.models.offline.reports.page import Figure
from shelfcast.streams.web.view import IN_STORE, Scope, View

_LAST_WEEKS = f"day >= {{today:Date}} - 28 AND {IN_STORE}"
_ACCURACY = f"""
SELECT day, sum(a.store_items) AS days, sum(a.units) AS sold, sum(a.expected) AS forecast,
       sum(a.loss * a.store_items) AS published, sum(a.uncorrected_loss * a.store_items) AS before,
       sum(a.coverage * a.store_items) AS covered
FROM forecast_accuracy AS a WHERE {_LAST_WEEKS} GROUP BY day ORDER BY day
"""
_LOSSES = f"""
SELECT day, sum(waste_units) AS wasted, sum(waste_cost) AS waste,
       sum(lost_units) AS missed, sum(lost_margin) AS lost
FROM waste_and_lost_sales WHERE {_LAST_WEEKS} GROUP BY day ORDER BY day
"""


def _by_day(scope: Scope) -> tuple[pl.DataFrame, pl.DataFrame]:
    return scope.frame(_ACCURACY), scope.frame(_LOSSES)


def results_page(view: View) -> dict[str, Any]:
    accuracy, losses = view.summed(_by_day, "stored_closed_days")
    figures, charts = [], []
    if accuracy.height:
        figures += _accuracy_figures(accuracy.drop("day").sum().row(0, named=True))
        series = [
            Series("Before correction", accuracy["before"] / accuracy["days"], "dashed", "orange"),
            Series("Published", accuracy["published"] / accuracy["days"], "line", "green"),
        ]
        charts.append(line_chart(accuracy["day"], series, "P80 loss, in units a store-item"))
    if losses.height:
        figures += [
            _loss_figure("Waste at cost", losses["waste"], losses["wasted"]),
            _loss_figure("Lost margin", losses["lost"], losses["missed"]),
        ]
    if losses["waste"].count() or losses["lost"].count():
        series = [
            Series("Waste at cost", losses["waste"], "columns", "red"),
            Series("Lost margin", losses["lost"], "dots", "blue"),
        ]
        charts.append(line_chart(losses["day"], series, "Money a day"))
    return {"figures": figures, "charts": charts}


def _accuracy_figures(total: dict[str, float]) -> list[Figure]:
    covered, loss = total["covered"] / total["days"], total["published"] / total["days"]
    return [
        Figure(
            "Sold while in stock",
            f"{total['sold']:,.0f}",
            f"{total['forecast']:,.0f} were forecast",
        ),
        Figure(
            "Within the P80",
            f"{covered:.0%}",
            "of days; the aim is 80% or more",
            "warn" if covered < 0.7 else "plain",
        ),
        Figure(
            "P80 loss", f"{loss:,.2f}", f"{total['before'] / total['days']:,.2f} before correction"
        ),
    ]


def _loss_figure(label: str, money: pl.Series, units: pl.Series) -> Figure:
    return Figure(
        label, f"{money.sum():,.0f}" if money.count() else "unknown", f"{units.sum():,.0f} units"
    )
