"""One store-item: its sales, forecast, price and orders, and the steps to its next order."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import groupby
from typing import Any

from markupsafe import Markup

from shelfcast.models.core.state.offers import DEAL_RATIO
from shelfcast.models.offline.reports.charts import Series, band, line_chart
from shelfcast.streams.warehouse.client import Warehouse
from shelfcast.streams.warehouse.explanation import Explanation, Step, local_time
from shelfcast.streams.web import queries

Rows = list[dict[str, Any]]

FULL_WIDTH = 960
_SIDE_WIDTH = 300
_DAY = timedelta(days=1)


@dataclass(frozen=True)
class Bar:
    """A step of the waterfall. `left` and `width` are percentages."""

    step: Step
    left: float
    width: float


@dataclass(frozen=True)
class OrderView:
    explanation: Explanation
    units_chart: Markup
    price_chart: Markup
    version_chart: Markup
    bars: list[Bar]


def column(rows: Rows, name: str) -> list[Any]:
    return [row[name] for row in rows]


def order_view(warehouse: Warehouse, explanation: Explanation) -> OrderView:
    order = explanation.order
    key = {"store": order["store_id"], "item": order["item_id"], "last": order["delivery_date"]}
    sales, days = warehouse.rows(queries.ITEM_SALES, key), warehouse.rows(queries.ITEM_DAYS, key)
    orders = warehouse.rows(queries.ITEM_ORDERS, key)
    versions = warehouse.rows(queries.ORDER_VERSIONS, key)[::-1]
    today = local_time(order["as_of"], order["time_zone"]).date()
    # A recommendation does not tell of an unnamed cut, so the last closed day's regular price does.
    regular = days[-1]["regular_price"] if days else None
    is_cut = regular and order["price"] is not None and order["price"] < regular * DEAL_RATIO
    by_day = {row["day"]: row for row in [order | {"day": today, "promo_day": is_cut}, *days]}
    offers = [by_day[day] for day in sorted(by_day)]
    shown = [*by_day, *column(sales, "day"), *column(orders, "delivery_date"), key["last"]]

    covered_days = max((order["next_delivery_date"] - order["delivery_date"]).days, 1)
    to_cover = [order["cover_demand"] / covered_days]
    sold = {row["day"]: row["units"] for row in sales}
    so_far = [] if today in column(days, "day") else [sold.pop(today, 0)]
    series = [
        Series("Sold", list(sold.values()), "columns", "grey", x=list(sold)),
        Series("So far", so_far, "columns", "ink", x=[today] * len(so_far)),
        band("P50 to P80", column(days, "p50"), column(days, "p80")),
        Series("Before correction", column(days, "planned"), "dashed", "orange"),
        Series("Expected", column(days, "expected"), "line", "green"),
        Series("To cover", to_cover, "dots", "green", x=[key["last"]]),
        Series(
            "Ordered", column(orders, "units"), "dots", "blue", x=column(orders, "delivery_date")
        ),
    ]
    units_chart = line_chart(
        column(days, "day"),
        [each for each in series if each.values],
        "Units a day",
        shaded=_promotions(offers),
        width=FULL_WIDTH,
    )
    return OrderView(
        explanation,
        units_chart,
        _price_chart(offers, min(shown), max(shown)),
        _version_chart(versions, order["time_zone"]),
        waterfall(explanation.steps()),
    )


def waterfall(steps: list[Step]) -> list[Bar]:
    shown = [step for step in steps if step.shown != "+0.0"]
    totals = [0.0, *(step.total for step in shown)]
    low, span = min(totals), (max(totals) - min(totals)) or 1
    bars = []
    for step in shown:
        start = 0.0 if step.subtotal else step.total - step.units
        left, width = min(start, step.total) - low, abs(step.total - start)
        bars.append(Bar(step, round(100 * left / span, 1), round(100 * width / span, 1)))
    return bars


def _left_edge(day: date) -> datetime:
    """A day's column is centred on its midnight."""
    return datetime.combine(day, time()) - _DAY / 2


def _promotions(offers: Rows) -> list[tuple[datetime, datetime, str]]:
    spans = []
    for kind, run in groupby(offers, lambda r: r["promo_type"] or (r["promo_day"] and "price cut")):
        days = [row["day"] for row in run]
        if kind:
            spans.append((_left_edge(days[0]), _left_edge(days[-1] + _DAY), kind.replace("_", " ")))
    return spans


def _price_chart(offers: Rows, first: date, last: date) -> Markup:
    """Over the same days as the chart above it."""
    prices, days = column(offers, "price"), column(offers, "day")
    if all(price is None for price in prices):
        return Markup()
    return line_chart(
        [_left_edge(day) for day in (first, *days, days[-1] + _DAY, last + _DAY)],
        [Series("Price", [None, *prices, prices[-1], None], "step", "purple")],
        "Price",
        shaded=[(start, end, "") for start, end, _ in _promotions(offers)],
        y_format="{:,.2f}".format,
        from_zero=False,
        width=FULL_WIDTH,
        height=96,
    )


def _version_chart(versions: Rows, zone: str) -> Markup:
    if len(set(column(versions, "units"))) < 2:
        return Markup()
    return line_chart(
        [local_time(instant, zone) for instant in column(versions, "as_of")],
        [Series("Units", column(versions, "units"), "step", "blue")],
        "How this order moved",
        width=_SIDE_WIDTH,
        height=120,
    )
