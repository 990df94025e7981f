"""The planner's own backtest: plan the promotions that history holds, and compare."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Any

import polars as pl

from shelfcast.models.offline.planning.periods import past_promotions, period_days, read_periods
from shelfcast.models.offline.planning.planner import Plan, plan_promotions
from shelfcast.models.offline.reports.charts import Series, bar_chart, line_chart
from shelfcast.models.offline.reports.page import Figure, Page
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import History
from shelfcast.schemas.wording import counted

_LONGEST_DAILY_PROMOTION = 14
_FEATURES_SHOWN = 20
_CATEGORIES_DRAWN = 20


@dataclass(frozen=True)
class Evaluation:
    """`promotions` has each one's real `units`."""

    promotions: pl.DataFrame
    plan: Plan
    horizon_days: int

    @property
    def rows(self) -> pl.DataFrame:
        return self.promotions.hstack(self.plan.quantities)

    def summary(self) -> dict[str, Any]:
        by_category = self.rows.group_by("category").agg(_scores())
        ranked = sorted(self.plan.importance.items(), key=lambda each: -each[1])
        return self.rows.select(_scores()).row(0, named=True) | {
            "categories": by_category.sort("units", "category", descending=True).to_dicts(),
            "features": {name: round(share, 4) for name, share in ranked[:_FEATURES_SHOWN]},
        }

    def page(self) -> Page:
        summary = self.summary()
        categories = pl.DataFrame(summary["categories"], infer_schema_length=None)
        drawn = categories.head(_CATEGORIES_DRAWN)
        weeks = (
            self.rows.group_by(pl.col("start").dt.truncate("1w"))
            .agg(pl.col("units", "p50", "p80").sum())
            .sort("start")
        )
        page = Page(
            "Promotion planner backtest",
            f"{counted(summary['promotions'], 'promotion')} from "
            f"{self.promotions['start'].min()!s}, each planned "
            f"{counted(self.horizon_days // 7, 'week')} before its start",
        )
        page.figures(
            Figure("Accuracy of P50", f"{summary['accuracy']:.1f}", "weighted by volume"),
            Figure("Base times uplift", f"{summary['rule_accuracy']:.1f}", "the rule alone"),
            Figure("Too much", f"{summary['over']:.1f}%", "of units sold"),
            Figure("Too little", f"{summary['under']:.1f}%", "of units sold"),
            Figure("Within P80", f"{summary['p80_coverage']:.1f}%", "80% is right"),
        )
        sold = Series("sold", weeks["units"], "columns", "grey")
        planned = [
            Series("P50", weeks["p50"], colour="green"),
            Series("P80", weeks["p80"], "dashed", "orange"),
        ]
        page.add(line_chart(weeks["start"], [sold, *planned], "Promoted units, by week of start"))
        page.section(
            "By category", "Accuracy is 100 less the errors, as a percentage of units sold."
        )
        errors = {"too much": drawn["over"], "too little": drawn["under"]}
        page.add(
            bar_chart(drawn["category"].to_list(), errors, "Error, % of units sold", stacked=True)
        )
        page.table(categories)
        page.section("What mattered", "Each feature's share of what the trees add to the rule.")
        features = summary["features"]
        labels = [name.replace("_", " ") for name in features]
        return page.add(
            bar_chart(labels, {"share": features.values()}, value_format="{:.1%}".format)
        )


def _scores() -> list[pl.Expr]:
    units, error = pl.col("units"), pl.col("p50") - pl.col("units")

    def percent(amounts: pl.Expr) -> pl.Expr:
        return pl.when(units.sum() > 0).then(100 * amounts.sum() / units.sum())

    scores = {
        "units": units.sum(),
        "accuracy": 100 - percent(error.abs()),
        "over": percent(error.clip(0)),
        "under": percent((-error).clip(0)),
        "mean_error": error.abs().mean(),
        "p80_coverage": 100 * (units <= pl.col("p80")).mean(),
        "rule_accuracy": 100 - percent((pl.col("rule") - units).abs()),
    }
    return [pl.len().alias("promotions"), *(v.round(2).alias(name) for name, v in scores.items())]


def evaluate(
    history: History,
    first_day: date,
    horizon_days: int,
    on_progress: Callable[[float], None] = lambda _: None,
) -> Evaluation:
    """Weekly history is scored week by week, and daily history by runs of up to two weeks."""
    step = period_days(history)
    later = read_periods(history).filter(pl.col("start").cast(pl.Date) >= first_day)
    promotions = past_promotions(later, 7 if history.weekly else _LONGEST_DAILY_PROMOTION, step)
    if not promotions["units"].sum():
        raise ShelfcastError(
            f"The history has no promoted sales from {first_day}; it ends on {history.last_day}. "
            "Give an earlier --evaluate-from, or add a promo or price column."
        )
    promotions = promotions.with_columns(pl.col("start", "end").cast(pl.Date))
    plan = plan_promotions(history, promotions.drop("units"), horizon_days, on_progress)
    return Evaluation(promotions, plan, horizon_days)
