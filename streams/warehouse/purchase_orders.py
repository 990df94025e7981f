"""A delivery day's final orders, as one purchase order for each store and supplier."""

from dataclasses import dataclass
from datetime import date

import polars as pl

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.warehouse.client import Warehouse

_CHOSEN = """
delivery_date = {day:Date}
AND ({store:String} = '' OR store_id = {store:String})
AND ({supplier:String} = '' OR supplier_id = {supplier:String})
"""
# An `order` event after the freeze settles a final and gives the whole delivery's quantity. The
# line is then the part of it that was not placed before the freeze.
_LINES = f"""
WITH
    arrayLast(event -> event.1 < f.as_of, e.events).2 AS placed_before,
    notEmpty(e.events) AND e.events[-1].1 >= f.as_of AS settled
SELECT
    f.store_id AS store_id,
    f.supplier_id AS supplier_id,
    nullIf(s.name, '') AS supplier_name,
    f.order_id AS order_id,
    f.item_id AS item_id,
    i.name AS name,
    if(settled, toInt64(ceil(units / f.case_size - 1e-6)), f.cases) AS cases,
    f.case_size AS case_size,
    if(settled, round(greatest(e.events[-1].2 - placed_before, 0), 3), f.units) AS units,
    f.unit_cost AS unit_cost,
    round(units * f.unit_cost, 2) AS value,
    toBool(f.hold AND NOT settled) AS hold
FROM (SELECT * FROM final_orders WHERE {_CHOSEN}) AS f
LEFT JOIN
(
    SELECT store_id, item_id,
        arraySort(event -> (event.1, -event.2), groupArray((occurred_at, units))) AS events
    FROM stored_order_events
    WHERE delivery_date = {{day:Date}}
    GROUP BY store_id, item_id
) AS e ON e.store_id = f.store_id AND e.item_id = f.item_id
LEFT JOIN items AS i ON i.item_id = f.item_id
LEFT JOIN suppliers AS s ON s.supplier_id = f.supplier_id
ORDER BY store_id, supplier_id, item_id
"""
_DRAFTS = f"SELECT count() AS n FROM latest_recommendations WHERE NOT final AND {_CHOSEN}"
_LAST_DAYS = "SELECT DISTINCT delivery_date AS day FROM final_orders ORDER BY day DESC LIMIT 5"
HEAD = ("purchase_order_id", "store_id", "supplier_id", "supplier_name", "delivery_date")


@dataclass(frozen=True)
class PurchaseOrders:
    """`lines` are to be placed. `held` finals wait for a person, and `drafts` for their cutoff."""

    lines: pl.DataFrame
    held: int
    drafts: int

    def totals(self) -> pl.DataFrame:
        """One row for each purchase order. Its value is null if that of any line is."""
        value = pl.col("value")
        return self.lines.group_by(HEAD, maintain_order=True).agg(
            line_count=pl.len(),
            cases=pl.sum("cases"),
            value=pl.when(~value.has_nulls()).then(value.sum().round(2)),
        )


def purchase_orders(
    warehouse: Warehouse, day: date, store: str | None = None, supplier: str | None = None
) -> PurchaseOrders:
    parameters = {"day": day, "store": store or "", "supplier": supplier or ""}
    finals, drafts = (
        warehouse.frame(_LINES, parameters),
        warehouse.rows(_DRAFTS, parameters)[0]["n"],
    )
    if finals.is_empty():
        raise ShelfcastError(_why_none(warehouse, day, drafts, bool(store or supplier)))
    finals = finals.filter(pl.col("cases") > 0)
    ids = pl.col("store_id", "supplier_id").fill_null("")
    escaped = ids.str.replace_many([":", "%"], ["%3A", "%25"])
    lines = finals.filter(~pl.col("hold")).with_columns(
        purchase_order_id=pl.concat_str(escaped, pl.lit(str(day)), separator=":"), delivery_date=day
    )
    lines = lines.select(*HEAD, pl.exclude(*HEAD, "hold"))
    return PurchaseOrders(lines, finals.height - lines.height, drafts)


def _why_none(warehouse: Warehouse, day: date, drafts: int, is_narrowed: bool) -> str:
    none = f"There is no final order for delivery on {day}"
    if drafts:
        return (
            f"{none} yet. Its drafts become final at their cutoff, but not in shadow mode or in "
            "the replay of a history folder. The view latest_recommendations has the drafts."
        )
    days = ", ".join(str(row["day"]) for row in warehouse.rows(_LAST_DAYS))
    narrowed = " for that store or supplier" if is_narrowed else ""
    return f"{none}{narrowed}. " + (f"The last days with any: {days}." if days else "None exists.")
