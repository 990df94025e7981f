"""Why an order is what it is: the published terms, as steps that add up to it."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Any
from zoneinfo import ZoneInfo

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.warehouse.client import Warehouse

_ORDER = """
SELECT *,
    (SELECT name FROM items WHERE item_id = {{item:String}}) AS name,
    (SELECT time_zone FROM store_health WHERE store_id = {{store:String}}) AS time_zone
FROM {view}
WHERE store_id = {{store:String}} AND item_id = {{item:String}} AND {condition}
"""
_PLACED = """
SELECT units FROM placed_orders
WHERE store_id = {store:String} AND item_id = {item:String} AND delivery_date = {delivery:Date}
  AND settled
"""
_KNOWN_IDS = """
SELECT DISTINCT {column} AS id FROM latest_recommendations WHERE {condition} ORDER BY id LIMIT 5
"""
_CAUSES = {
    "from_baseline": "Baseline",
    "from_calendar": "Weekday and calendar",
    "from_promotion": "Price and promotion",
    "from_display": "Display",
    "from_own_sales": "Correction from this store's sales",
    "from_chain_sales": "Correction from the chain's sales",
    "from_uplift": "Planner's uplift",
}


class UnknownOrder(ShelfcastError):
    pass


@dataclass(frozen=True)
class Step:
    """`units` moves the running sum to `total`. A subtotal moves nothing and only shows it."""

    label: str
    units: float
    total: float
    subtotal: bool = False

    @property
    def shown(self) -> str:
        """The difference of rounded sums, so that the printed column adds up too."""
        if self.subtotal:
            return f"{round(self.total, 1) + 0:,.1f}"
        return f"{round(self.total, 1) - round(self.total - self.units, 1) + 0:+,.1f}"


@dataclass(frozen=True)
class Explanation:
    """`order` is a row of the recommendations, with the item's name and the store's zone.

    Its `placed_units` are the whole delivery's, where a person or the order system has stated
    them since the order became final. They replace the order.
    """

    order: dict[str, Any]

    @property
    def title(self) -> str:
        name = self.order["name"] or f"Item {self.order['item_id']}"
        return f"{name} in store {self.order['store_id']}"

    @property
    def quantity(self) -> str:
        cases, size = self.order["cases"], self.order["case_size"]
        return f"{cases:,} {'case' if cases == 1 else 'cases'} of {size:g}"

    @property
    def state(self) -> str:
        if (placed := self.order["placed_units"]) is not None:
            units = f"{placed:,.3f}".rstrip("0").rstrip(".")
            outcome = f"{units} {'unit' if placed == 1 else 'units'}" if placed else "nothing"
            return f"final, then settled: {outcome} placed for this delivery"
        state = "final" if self.order["final"] else "draft"
        return f"{state}, on hold" if self.order["hold"] else state

    def facts(self) -> dict[str, str]:
        order = self.order
        on_hand = "unknown" if order["on_hand"] is None else f"{order['on_hand']:,.1f}"
        places = 0 if order["demand_p50"] >= 10 else 1
        demand = " / ".join(f"{order[f'demand_p{level}']:,.{places}f}" for level in (50, 80, 95))
        return {
            "Order by": self.clock(order["order_by"]),
            "Delivery": day_label(order["delivery_date"]),
            **({"Supplier": order["supplier_id"]} if order["supplier_id"] else {}),
            "On hand": on_hand,
            "On order": f"{order['on_order']:,.1f}",
            "Demand P50 / P80 / P95": demand,
            "As of": self.clock(order["as_of"]),
            "Sales through": self.clock(order["sales_through"]),
            "Model": order["model"],
        }

    def steps(self) -> list[Step]:
        order = self.order
        demand = sum(order[column] for column in _CAUSES)
        level = order["service_level"]
        aim = "margin against waste" if level is None else f"{level * 100:g}% service level"
        overridden = order["override_cases"] is not None
        own_adjustment = order["adjustment"] - order["supplier_adjustment"]
        terms = [
            *((label, order[column]) for column, label in _CAUSES.items()),
            (f"Expected demand until {day_label(order['next_delivery_date'])}", None),
            ("Before the delivery, or past its shelf life", order["cover_demand"] - demand),
            (f"Safety stock ({aim})", order["safety_stock"]),
            ("To keep the display full", order["presentation"]),
            ("Stock and open orders left at delivery", -order["usable_stock"]),
            ("Stock beyond the need", order["surplus"]),
            ("Rounding to whole cases", order["rounding"]),
            ("Override" if overridden else "Item's minimum, maximum or range", own_adjustment),
            ("Supplier's minimum or maximum", order["supplier_adjustment"]),
        ]
        steps, total = [], 0.0
        for label, units in terms:
            total += units or 0.0
            steps.append(Step(label, units or 0.0, total, subtotal=units is None))
        return [*steps, Step(f"Order: {self.quantity}", 0.0, order["units"], subtotal=True)]

    def clock(self, instant: datetime | None) -> str:
        return clock_label(instant, self.order["time_zone"])


def day_label(day: date) -> str:
    return f"{day:%a} {day.day} {day:%b}"


def local_time(instant: datetime, zone: str) -> datetime:
    return instant.astimezone(ZoneInfo(zone or "UTC")).replace(tzinfo=None)


def clock_label(instant: datetime | None, zone: str) -> str:
    """On the store's clock."""
    if instant is None:
        return "never"
    local = local_time(instant, zone)
    return f"{day_label(local)} {local:%H:%M}"


def explain(
    warehouse: Warehouse, store: str, item: str, delivery: date | None = None
) -> Explanation:
    """The store-item's latest recommendation, or its order for one delivery."""
    parameters = {"store": store, "item": item, "delivery": delivery}
    if delivery is None:
        sql = _ORDER.format(view="latest_recommendations", condition="true")
    else:
        sql = _ORDER.format(view="orders", condition="delivery_date = {delivery:Date}")
    if not (found := warehouse.rows(sql, parameters)):
        raise UnknownOrder(_what_is_missing(warehouse, store, item, delivery))
    order, key = found[0], parameters | {"delivery": found[0]["delivery_date"]}
    placed = warehouse.rows(_PLACED, key) if order["final"] else []
    return Explanation(order | {"placed_units": placed[0]["units"] if placed else None})


def _what_is_missing(warehouse: Warehouse, store: str, item: str, delivery: date | None) -> str:
    def known(column: str, condition: str) -> str:
        sql = _KNOWN_IDS.format(column=column, condition=condition)
        rows = warehouse.rows(sql, {"store": store, "item": item})
        return ", ".join(repr(row["id"]) for row in rows)

    in_store = "store_id = {store:String}"
    if known("item_id", in_store + " AND item_id = {item:String}"):
        return f"Store {store!r} has no order of item {item!r} for delivery on {delivery}."
    if items := known("item_id", in_store):
        return f"Store {store!r} has no recommendation for item {item!r}. It has, first: {items}."
    if stores := known("store_id", "true"):
        return f"There is no store {store!r}. The first stores are: {stores}."
    return "There are no recommendations yet."
