"""A comparison of policies as a table and as a page with plots."""

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.offline.reports.charts import Series, bar_chart, line_chart
from shelfcast.models.offline.reports.page import Figure, Page
from shelfcast.models.offline.simulation.comparison import Comparison

FORMATS = {
    "cost": ",.0f",
    "waste_cost": ",.0f",
    "lost_margin": ",.0f",
    "waste_rate": ".1%",
    "fill_rate": ".1%",
}
RIVALS = ("moving_average", "nightly")
_LIVES = {"1 to 3 days": (1, 3), "4 to 6 days": (4, 6), "7 days or more": (7, np.inf)}


def totals(comparison: Comparison) -> pl.DataFrame:
    rows = [{"policy": name} | outcome.summary() for name, outcome in comparison.outcomes.items()]
    return pl.DataFrame(rows).select("policy", *FORMATS)


def describe(comparison: Comparison) -> str:
    market, days = comparison.market, comparison.outcomes["shelfcast"].cost.shape[1]
    return (
        f"{len(market):,} store-items in {market.history.stores.height:,} stores over {days} days, "
        f"{market.promo[:, -days:].mean():.0%} of them on promotion on a given day"
    )


def report(comparison: Comparison) -> Page:
    market, outcomes, table = comparison.market, comparison.outcomes, totals(comparison)
    ours = outcomes["shelfcast"].summary()
    days = outcomes["shelfcast"].cost.shape[1]
    dates = (market.first_day + np.arange(market.days)[-days:]).astype("datetime64[D]")
    promo, life = market.promo[:, -days:], market.shelf_life[:, None]

    def costs(*parts: Array) -> dict[str, list[float]]:
        return {name: [(o.cost * part).sum() for part in parts] for name, o in outcomes.items()}

    page = Page("Ordering in a closed loop", describe(comparison))
    page.figures(
        *(
            Figure(
                f"Cost against {name}", f"{comparison.cost_ratio(name):.2f}", "below 1 is better"
            )
            for name in RIVALS
        ),
        Figure("Fill rate", f"{ours['fill_rate']:.1%}", "of the units wanted"),
        Figure("Waste", f"{ours['waste_rate']:.1%}", "of the units delivered"),
    )
    page.section("Totals", "Cost is waste at its unit cost, plus the margin on lost sales.")
    page.table(table, FORMATS)
    parts = {"waste": table["waste_cost"], "lost margin": table["lost_margin"]}
    page.add(bar_chart(table["policy"].to_list(), parts, "Cost by policy", stacked=True))
    page.section("Where the cost arises")
    daily = [Series(name, outcome.cost.sum(axis=0)) for name, outcome in outcomes.items()]
    page.add(line_chart(dates, daily, "Cost per day"))
    lives = ((life >= shortest) & (life <= longest) for shortest, longest in _LIVES.values())
    return page.add(
        bar_chart(["On promotion", "Other days"], costs(promo, ~promo), "By offer", width=450),
        bar_chart(list(_LIVES), costs(*lives), "By shelf life", width=450),
    )
