"""A comparison of policies as a table and as a page with plots."""

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.offline.reports.charts import Series, bar_chart, line_chart
from shelfcast.models.offline.reports.page import Figure, Page
from shelfcast.models.offline.simulation.comparison import Comparison
from shelfcast.schemas.wording import counted

FORMATS = {
    "cost": ",.0f",
    "waste_cost": ",.0f",
    "lost_margin": ",.0f",
    "waste_rate": ".1%",
    "fill_rate": ".1%",
}
POLICIES = {
    "shelfcast": "The service itself, fed the stores' events. It forecasts afresh at each cutoff, "
    "and all its final orders are placed, held or not.",
    "nightly": "Shelfcast's model and order rule with the stock at the cutoff, but with midnight's "
    "forecast and no online learning.",
    "moving_average": "A nightly moving average that knows weekdays, prices, promotions and "
    "yesterday's surprise. At the cutoff it orders up to demand plus safety stock, less the stock "
    "that will still be in date. It is tuned for least cost on another draw.",
    "own_forecast": "Your forecasts table, as it stood at each cutoff, under the moving average's "
    "order rule, tuned anew. The moving average fills its gaps.",
    "proportional": "Shelfcast, not told the suppliers' limits. Each order is then scaled in "
    "proportion until it keeps them.",
    "oracle": "It knows the future: each day's demand, and the true stock by age. No grocer can "
    "run it. It shows what cases, short trucks and picky shoppers cost by themselves.",
}
_LIVES = {"1 to 3 days": (1, 3), "4 to 6 days": (4, 6), "7 days or more": (7, np.inf)}


def totals(comparison: Comparison) -> pl.DataFrame:
    rows = [{"policy": name} | outcome.summary() for name, outcome in comparison.outcomes.items()]
    return pl.DataFrame(rows).select("policy", *FORMATS)


def describe(comparison: Comparison) -> str:
    market, days = comparison.market, comparison.outcomes["shelfcast"].cost.shape[1]
    return (
        f"{counted(len(market), 'store-item')} "
        f"in {counted(market.history.stores.height, 'store')} over {counted(days, 'day')}, "
        f"{market.promo[:, -days:].mean():.0%} of them on promotion on a given day"
    )


def policies(comparison: Comparison) -> dict[str, str]:
    """What each policy of this comparison is."""
    meanings = {name: POLICIES[name] for name in comparison.outcomes}
    if own := comparison.details.get("own_forecast"):
        meanings["own_forecast"] += f" It covers {own['coverage']:.0%} of the scored days."
    elif comparison.market.history.forecasts.height:
        meanings["own_forecast"] = "Not run: no forecast was made in time for a scored order."
    return meanings


def verdict(comparison: Comparison) -> str:
    """Who wins, among the policies that do not know the future."""
    best = comparison.rivals[0]
    ours, theirs = (comparison.outcomes[name].cost.sum() for name in ("shelfcast", best))
    if ours == theirs:
        return f"shelfcast and {best} tie."
    ratios = (
        f"{ratio:.2f} of {name}'s" if np.isfinite(ratio) else f"above {name}'s 0"
        for name in comparison.rivals
        for ratio in [comparison.cost_ratio(name)]
    )
    text = f"The winner is {'shelfcast' if ours < theirs else best}. "
    text += f"Shelfcast's cost is {' and '.join(ratios)}."
    if "oracle" in comparison.outcomes:
        text += " The oracle knows the future, so it does not compete."
    if checks := comparison.details.get("shelfcast", {}):
        text += f" Shelfcast held {checks['held']:.1%} of its final orders."
    if "supplier_orders" in checks:
        text += (
            f" Of its {checks['supplier_orders']:,} unheld orders to suppliers, "
            f"{checks['broken_orders']:,} broke a constraint."
        )
        if None not in (checks["projection_error"], checks["forecast_error"]):
            text += (
                " Outside promotions, a week's projected chain totals per item were "
                f"{checks['projection_error']:.1%} off the orders then placed, and the forecast "
                f"behind them {checks['forecast_error']:.1%} off the demand."
            )
    return text


def report(comparison: Comparison) -> Page:
    market, outcomes, table = comparison.market, comparison.outcomes, totals(comparison)
    ours = outcomes["shelfcast"].summary()
    days = outcomes["shelfcast"].cost.shape[1]
    dates = (market.first_day + np.arange(market.days)[-days:]).astype("datetime64[D]")
    promo, life = market.promo[:, -days:], market.shelf_life[:, None]

    def costs(*parts: Array) -> dict[str, list[float]]:
        return {name: [(o.cost * part).sum() for part in parts] for name, o in outcomes.items()}

    page = Page("Ordering in a closed loop", describe(comparison))
    page.text(verdict(comparison))
    page.figures(
        *(
            Figure(
                f"Cost against {name}", f"{comparison.cost_ratio(name):.2f}", "below 1 is better"
            )
            for name in comparison.rivals
        ),
        Figure("Fill rate", f"{ours['fill_rate']:.1%}", "of the units wanted"),
        Figure("Waste", f"{ours['waste_rate']:.1%}", "of the units delivered"),
    )
    page.section("Totals", "Cost is waste at its unit cost, plus the margin on lost sales.")
    page.table(table, FORMATS)
    parts = {"waste": table["waste_cost"], "lost margin": table["lost_margin"]}
    page.add(bar_chart(table["policy"].to_list(), parts, "Cost by policy", stacked=True))
    page.section("The policies", f"All meet the same demand and luck. {market.mess.describe()}")
    for name, meaning in policies(comparison).items():
        page.text(f"{name}: {meaning}")
    page.section("Where the cost arises")
    daily = [Series(name, outcome.cost.sum(axis=0)) for name, outcome in outcomes.items()]
    page.add(line_chart(dates, daily, "Cost per day"))
    lives = ((life >= shortest) & (life <= longest) for shortest, longest in _LIVES.values())
    return page.add(
        bar_chart(["On promotion", "Other days"], costs(promo, ~promo), "By offer", width=450),
        bar_chart(list(_LIVES), costs(*lives), "By shelf life", width=450),
    )
