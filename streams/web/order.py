"""One order: the steps to it, who decided what, and what can still be done about it."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from shelfcast.streams.warehouse.explanation import Step, UnknownOrder, explain
from shelfcast.streams.web.holds import add_alerts, add_names
from shelfcast.streams.web.item_charts import STORE_ITEM, item_charts
from shelfcast.streams.web.paging import Paged, Row
from shelfcast.streams.web.standing import standing
from shelfcast.streams.web.view import Elsewhere, Nothing, View

_IN_STORES = """
SELECT store_id, delivery_date, order_by, cases, hold FROM latest_recommendations
WHERE item_id = {item:String} ORDER BY store_id
"""
_RECENT = f"{STORE_ITEM} AND delivery_date >= {{last:Date}} - 28"
_ORDERS = f"""
SELECT item_id, delivery_date, as_of, cases, case_size, units, final, hold FROM orders
WHERE {_RECENT} ORDER BY delivery_date
"""
_DECISIONS = f"""
SELECT * FROM decisions WHERE {STORE_ITEM} AND delivery_date = {{last:Date}}
ORDER BY revision, outcome = 'refused', decided_at
"""
_SENT = """
SELECT * FROM decisions WHERE decision_id = {id:String} ORDER BY outcome = 'refused' LIMIT 1
"""
# A draft from before the decision says nothing about it.
_STILL_HELD = f"""
SELECT 1 FROM latest_recommendations
WHERE {STORE_ITEM} AND delivery_date = {{last:Date}} AND hold
  AND version >= {{version:Int64}} AND override_cases = {{cases:Int64}}
"""


@dataclass(frozen=True)
class Bar:
    """A step of the waterfall. `left` and `width` are percentages."""

    step: Step
    left: float
    width: float


def item_page(view: View) -> dict[str, Any]:
    """An item in every store that has it."""
    selection = view.selection
    stores = view.scope.frame(_IN_STORES, item=selection.item)
    if stores.height == 1 or (stores.height and selection.store):
        raise Elsewhere(selection.order_link(selection.store or stores[0, 0], selection.item))
    if not stores.height:
        raise Elsewhere(selection.to("/find", q=selection.item))
    item = {"item_id": selection.item}
    add_names(view, [item])
    return {"title": item["name"], "stores": Paged.of(stores, selection.page)}


def order_page(view: View) -> dict[str, Any]:
    selection = view.selection
    store = selection.at or selection.store
    if not store:
        raise Elsewhere(selection.to("/item", item=selection.item))
    try:
        why = explain(view.warehouse, store, selection.item, selection.delivery)
    except UnknownOrder as error:
        if selection.delivery and not selection.at:
            # The reader may have changed to a store with other delivery days.
            raise Elsewhere(selection.link(delivery=None)) from None
        if not selection.at:
            raise Elsewhere(selection.to("/find", q=selection.item)) from None
        raise Nothing("No such order", str(error)) from None

    day = why.order["delivery_date"]
    scope, key = view.scope_of(store), {"item": selection.item, "last": day}
    orders = standing(scope, scope.frame(_ORDERS, **key), _RECENT, **key)
    order = why.order | next(iter(orders.filter(delivery_date=day).to_dicts()), {})
    order["is_late"] = order["final"] and order["order_by"] < view.now
    order["can_decide"] = order.get("can_decide") and day >= scope.today
    add_alerts(view, [order])
    return {
        "title": why.title,
        "why": why,
        "order": order,
        "others": orders.filter(pl.col("delivery_date") >= scope.today).to_dicts(),
        "decisions": scope.rows(_DECISIONS, **key),
        "bars": waterfall(why.steps()),
        "charts": item_charts(scope, why.order, orders),
    }


def sent_decision(view: View) -> Row | None:
    """The outcome of what was just entered, once there is one."""
    if not (found := view.scope.rows(_SENT, id=view.selection.sent)):
        return None
    add_names(view, found)
    sent = found[0]
    key = {"item": sent["item_id"], "last": sent["delivery_date"]}
    held = sent["outcome"] == "draft_set" and view.scope_of(sent["store_id"]).rows(
        _STILL_HELD, version=sent["version"], cases=sent["cases"], **key
    )
    return sent | {"is_held": bool(held)}


def waterfall(steps: list[Step]) -> list[Bar]:
    shown = [step for step in steps if step.shown != "+0.0"]
    totals = [0.0, *(step.total for step in shown)]
    low, span = min(totals), max(max(totals) - min(totals), 1)
    bars = []
    for step in shown:
        start = 0.0 if step.subtotal else step.total - step.units
        left, width = min(start, step.total) - low, abs(step.total - start)
        bars.append(Bar(step, round(100 * left / span, 1), round(100 * width / span, 1)))
    return bars
