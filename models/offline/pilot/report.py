"""A pilot in words, tables and plots."""

from dataclasses import asdict
from typing import Any

import polars as pl

from shelfcast.models.offline.pilot.estimate import INTERVAL, Pilot
from shelfcast.models.offline.reports.charts import Series, line_chart
from shelfcast.models.offline.reports.page import Figure, Page
from shelfcast.schemas.wording import counted

MONEY = dict.fromkeys(("waste_cost", "lost_margin", "cost", "low", "high"), "+,.2f")
FORMATS = MONEY | {"orders": ",", "days": ",", "error": ".1%", "bias": "+.1%"}
FORMATS |= dict.fromkeys(("shelfcast_units", "old_units"), ",.10g")
TOTALS = FORMATS | dict.fromkeys(MONEY, "+,.0f")
COSTS = (
    "Each cost is Shelfcast's less the old system's, so below 0 Shelfcast would have done better. "
    f"From low to high is a {INTERVAL:.0%} interval."
)
FORECASTS = (
    "Midnight's forecast of each store-item's day. The error is the absolute error over the demand."
)
_GAP = pl.col("units") - pl.col("placed")
_GROUPS = {
    "more": _GAP > 0,
    "less": _GAP < 0,
    "the same": _GAP == 0,
    "all": pl.lit(True),
}


def describe(pilot: Pilot) -> str:
    orders = pilot.orders
    first, last = orders["delivery_date"].sort().gather([0, -1])
    return (
        f"{counted(orders.height, 'order')} of "
        f"{counted(orders.n_unique(['store_id', 'item_id']), 'store-item')} in "
        f"{counted(orders['store_id'].n_unique(), 'store')}, for delivery from {first} to {last}"
    )


def verdict(pilot: Pilot) -> str:
    total = pilot.total()
    if not pilot.orders.filter(_GAP != 0).height:
        return "Shelfcast would have placed the same orders."
    if total.high < 0:
        found = f"have saved about {-total.cost:,.0f} ({-total.high:,.0f} to {-total.low:,.0f})"
    elif total.low > 0:
        found = f"have cost about {total.cost:,.0f} more ({total.low:,.0f} to {total.high:,.0f})"
    else:
        return (
            "The pilot cannot yet tell which system orders better: Shelfcast's orders would have "
            f"saved up to {-total.low:,.0f}, or cost up to {total.high:,.0f} more."
        )
    return f"Shelfcast's orders would probably {found} in waste and lost margin."


def notes(pilot: Pilot) -> list[str]:
    found = [
        f"Left out: {counted(n, 'order')}, as {reason}." for reason, n in pilot.left_out.items()
    ]
    if held := pilot.orders["hold"].sum():
        found.append(f"Shelfcast would have held {held:,} of its orders. They count as placed.")
    if pilot.forecast_errors().height == 1:
        found.append("To see the old system's forecast error, send its `forecast` events.")
    return found


def by_direction(pilot: Pilot) -> pl.DataFrame:
    return pl.DataFrame(
        [{"shelfcast_orders": name} | asdict(pilot.total(where)) for name, where in _GROUPS.items()]
    )


def differences(pilot: Pilot) -> pl.DataFrame:
    """The orders that differed, those that mattered most first."""
    differing = pilot.orders.filter(_GAP != 0).with_columns(pl.col(*MONEY).round(2) + 0.0)
    differing = differing.sort(pl.col("cost").abs(), descending=True, maintain_order=True)
    return differing.drop("case_size").rename({"units": "shelfcast_units", "placed": "old_units"})


def summary(pilot: Pilot) -> dict[str, Any]:
    return asdict(pilot.total()) | {
        "by_direction": by_direction(pilot).head(-1).to_dicts(),
        "forecasts": pilot.forecast_errors().to_dicts(),
        "left_out": pilot.left_out,
    }


def report(pilot: Pilot, largest: pl.DataFrame) -> Page:
    total, page = pilot.total(), Page("The pilot", describe(pilot))
    page.text(verdict(pilot)).figures(
        Figure("Cost", f"{total.cost:+,.0f}", f"{total.low:+,.0f} to {total.high:+,.0f}"),
        Figure("Waste", f"{total.waste_cost:+,.0f}", "at unit cost"),
        Figure("Lost margin", f"{total.lost_margin:+,.0f}", "on empty shelves"),
        Figure("Orders that differed", f"{pilot.orders.select((_GAP != 0).mean()).item():.0%}"),
    )
    page.section("Orders", COSTS).table(by_direction(pilot), TOTALS)
    parts = ("waste_cost", "lost_margin", "cost")
    daily = pilot.orders.group_by("delivery_date").agg(pl.col(*parts).sum()).sort("delivery_date")
    running = [Series(name.replace("_", " "), daily[name].cum_sum()) for name in parts]
    page.add(line_chart(daily["delivery_date"], running, "Running total, by day of delivery"))
    page.section("Forecasts", FORECASTS).table(pilot.forecast_errors(), FORMATS)
    page.section("The differences that mattered most").table(largest, FORMATS, max_rows=50)
    for note in notes(pilot):
        page.text(note)
    return page
