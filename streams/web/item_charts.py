"""A store-item's sales, forecast, orders and price by day, and how one order moved."""

from datetime import date, datetime, time, timedelta
from itertools import groupby
from typing import Any

import polars as pl
from markupsafe import Markup

from shelfcast.models.core.state.offers import DEAL_RATIO
from shelfcast.models.offline.reports.charts import Series, band, line_chart
from shelfcast.streams.warehouse.explanation import local_time
from shelfcast.streams.web.paging import Row
from shelfcast.streams.web.view import Scope

STORE_ITEM = "store_id = {store:String} AND item_id = {item:String}"
_SHOWN = f"{STORE_ITEM} AND day BETWEEN {{first:Date}} AND {{end:Date}}"
_SALES = f"SELECT day, units FROM daily_sales WHERE {_SHOWN} ORDER BY day"
_DAYS = f"""
SELECT day, planned, expected, p50, p80, price, regular_price, promo_type, promo_day
FROM closed_days WHERE {_SHOWN} ORDER BY day
"""
_FORECAST = f"SELECT day, mean, p50, p80 FROM daily_forecasts WHERE {_SHOWN} ORDER BY day"
_VERSIONS = f"""
SELECT as_of, units FROM recommendations
WHERE {STORE_ITEM} AND delivery_date = {{last:Date}} ORDER BY version DESC LIMIT 400
"""
_DAY = timedelta(days=1)


def column(rows: list[Row], name: str) -> list[Any]:
    return [row[name] for row in rows]


def item_charts(scope: Scope, order: Row, orders: pl.DataFrame) -> dict[str, Markup]:
    delivery, zone = order["delivery_date"], order["time_zone"]
    first = min(delivery, scope.today) - 28 * _DAY
    key = {"item": order["item_id"], "last": delivery, "first": first, "end": delivery + 21 * _DAY}
    sales, days, versions = (scope.rows(sql, **key) for sql in (_SALES, _DAYS, _VERSIONS))
    ahead = [row for row in scope.rows(_FORECAST, **key) if row["day"] not in column(days, "day")]
    orders = orders.filter(pl.col("delivery_date") <= key["end"], pl.col("order_units") > 0)

    today = local_time(order["as_of"], zone).date()
    # A recommendation does not tell of an unnamed cut, so the last closed day's regular price does.
    regular = days[-1]["regular_price"] if days else None
    is_cut = regular and order["price"] is not None and order["price"] < regular * DEAL_RATIO
    by_day = {row["day"]: row for row in [order | {"day": today, "promo_day": is_cut}, *days]}
    offers = [by_day[day] for day in sorted(by_day)]

    sold = {row["day"]: row["units"] for row in sales}
    so_far = {scope.today: sold.pop(scope.today)} if scope.today in sold else {}
    past, coming, both = column(days, "day"), column(ahead, "day"), days + ahead
    series = [
        Series("Sold", list(sold.values()), "columns", "grey", x=list(sold)),
        Series("So far", list(so_far.values()), "columns", "ink", x=list(so_far)),
        band("P50 to P80", column(both, "p50"), column(both, "p80"), x=past + coming),
        Series("Before correction", column(days, "planned"), "dashed", "orange", x=past),
        Series("Expected", column(days, "expected"), "line", "green", x=past),
        Series("Forecast", column(ahead, "mean"), "dashed", "green", x=coming),
        Series("Ordered", list(orders["order_units"]), "dots", "blue", x=orders["delivery_date"]),
    ]
    # Both charts span the same days.
    span = [*by_day, *sold, *so_far, *coming, *orders["delivery_date"], delivery]
    promoted = _promotions(offers)
    drawn = [each for each in series if any(value is not None for value in each.values)]
    return {
        "units": line_chart(span, drawn, "Units a day", shaded=promoted),
        "price": _price_chart(span, offers, [(start, end, "") for start, end, _ in promoted]),
        "versions": _version_chart(versions[::-1], zone),
    }


def _left_edge(day: date) -> datetime:
    """A day's column is centred on its midnight."""
    return datetime.combine(day, time()) - _DAY / 2


def _promotions(offers: list[Row]) -> list[tuple[datetime, datetime, str]]:
    """A kind is named where it changes, since a phone has no room for a label on each."""
    spans, last = [], None
    for kind, run in groupby(offers, lambda r: r["promo_type"] or (r["promo_day"] and "price cut")):
        days = [row["day"] for row in run]
        if kind:
            label, last = "" if kind == last else kind.replace("_", " "), kind
            spans.append((_left_edge(days[0]), _left_edge(days[-1] + _DAY), label))
    return spans


def _price_chart(span: list[date], offers: list[Row], shaded: list[tuple[Any, Any, str]]) -> Markup:
    prices = column(offers, "price")
    if all(price is None for price in prices):
        return Markup()
    series = [Series("Price", prices, "step", "purple", x=column(offers, "day"))]
    money = "{:,.2f}".format
    return line_chart(
        span, series, "Price", shaded=shaded, y_format=money, from_zero=False, height=96
    )


def _version_chart(versions: list[Row], zone: str) -> Markup:
    if len(set(column(versions, "units"))) < 2:
        return Markup()
    return line_chart(
        [local_time(instant, zone) for instant in column(versions, "as_of")],
        [Series("Units", column(versions, "units"), "step", "blue")],
        "How this order moved",
        height=130,
    )
