"""A store's orders for one delivery day, by department or supplier."""

import io
from dataclasses import dataclass
from datetime import date
from typing import Any

import polars as pl

from shelfcast.models.offline.reports.files import without_formulas
from shelfcast.streams.warehouse.order_files import as_xlsx
from shelfcast.streams.warehouse.purchase_orders import purchase_orders
from shelfcast.streams.web.paging import Paged
from shelfcast.streams.web.standing import standing
from shelfcast.streams.web.view import Elsewhere, View

_ROWS = 50
_IN_STORE = "store_id = {store:String}"
_ON_THE_DAY = f"{_IN_STORE} AND delivery_date = {{day:Date}}"
_DAYS = f"""
SELECT delivery_date AS day FROM orders
WHERE {_IN_STORE} AND delivery_date >= {{today:Date}} - 1 GROUP BY day ORDER BY day
"""
_ORDERS = f"""
SELECT o.order_id AS order_id, o.store_id AS store_id, o.item_id AS item_id,
       coalesce(i.name, o.item_id) AS name, delivery_date, order_by, final, hold, cases, case_size,
       units, unit_cost, on_hand, as_of,
       coalesce(i.department, 'No department') AS department,
       coalesce(nullIf(s.name, ''), o.supplier_id, 'No supplier') AS supplier
FROM orders AS o
LEFT JOIN items AS i ON i.item_id = o.item_id
LEFT JOIN suppliers AS s ON s.supplier_id = o.supplier_id
WHERE {_ON_THE_DAY}
"""
_TOTALS = {
    "lines": (pl.col("order_cases") > 0).sum(),
    "cases": pl.col("order_cases").sum(),
    "value": pl.when(pl.col("value").count() > 0).then(pl.col("value").sum()),
    "waiting": pl.col("is_waiting").sum(),
    "drafts": (~pl.col("final")).sum(),
}


@dataclass(frozen=True)
class Sheet:
    """`lines` are those of the chosen group. `groups` sums up each group, chosen or not."""

    day: date
    days: list[date]
    by: str
    groups: pl.DataFrame
    lines: pl.DataFrame
    zeros: int


def _sheet(view: View) -> Sheet:
    selection, scope = view.selection, view.scope
    days = [row["day"] for row in scope.rows(_DAYS)]
    coming = (day for day in days if day > scope.today)
    day = selection.delivery or next(coming, days[-1] if days else scope.today)
    by = "supplier" if selection.by == "supplier" else "department"
    lines = standing(scope, scope.frame(_ORDERS, day=day), _ON_THE_DAY, day=day)
    lines = lines.with_columns(group=by, value=pl.col("order_units") * pl.col("unit_cost"))
    groups = lines.group_by("group").agg(**_TOTALS).sort("group")
    if selection.group:
        lines = lines.filter(pl.col("group") == selection.group)
    matters = (pl.col("order_cases") > 0) | pl.col("hold") | (pl.col("revision") > 0)
    zeros = lines.select((~matters).sum()).item()
    lines = lines if selection.show == "all" else lines.filter(matters)
    lines = lines.sort("group", pl.col("name").str.to_lowercase().str.normalize("NFKD"), "item_id")
    return Sheet(day, sorted({*days, day}), by, groups, lines, zeros)


def sheet_page(view: View) -> dict[str, Any]:
    selection = view.selection
    if not selection.store:
        if len(view.stores) == 1:
            raise Elsewhere(selection.link(store=next(iter(view.stores))))
        return {"sheet": None, "title": "Order sheet"}
    sheet = _sheet(view)
    is_print = selection.path == "/sheet/print"
    return {
        "title": f"Order sheet, store {selection.store}",
        "sheet": sheet,
        "groups": {row["group"]: row for row in sheet.groups.iter_rows(named=True)},
        "total": sheet.lines.select(**_TOTALS).row(0, named=True),
        "lines": Paged.of(
            sheet.lines, selection.page, sheet.lines.height + 1 if is_print else _ROWS
        ),
        "is_print": is_print,
        "cutoffs": {instant: view.clock(instant) for instant in sheet.lines["order_by"].unique()},
    }


def sheet_file(view: View, suffix: str) -> tuple[str, bytes] | None:
    """A name and a content: the whole sheet as CSV, or the day's purchase orders for Excel."""
    store = view.selection.store
    if suffix not in ("csv", "xlsx") or not store:
        return None
    sheet, file = _sheet(view), io.BytesIO()
    if suffix == "xlsx":
        orders = purchase_orders(view.warehouse, sheet.day, store)
        return f"purchase-orders-{store}-{sheet.day}.xlsx", as_xlsx(orders)
    table = sheet.lines.select(
        "order_id", "store_id", "delivery_date", "department", "supplier", "item_id", "name",
        "status", "case_size", cases="order_cases", units="order_units",
        value=pl.col("value").round(2), decided_by="user",
        order_by=pl.col("order_by").dt.convert_time_zone(view.zone).dt.to_string("%F %R"),
    )  # fmt: skip
    without_formulas(table).write_csv(file, include_bom=True)
    return f"order-sheet-{store}-{sheet.day}.csv", file.getvalue()
