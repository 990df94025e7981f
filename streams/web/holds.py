"""The first page: the orders on hold, those that can still be changed first."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import polars as pl

from shelfcast.models.core.ordering.reasons import HOLDING, Reason
from shelfcast.models.offline.reports.page import Figure
from shelfcast.schemas.wording import counted
from shelfcast.streams.web.feeds import feeds_figure
from shelfcast.streams.web.paging import Paged, Row
from shelfcast.streams.web.promotions import promotions
from shelfcast.streams.web.view import IN_STORE, Scope, View

ORDER_KEY = ["store_id", "item_id", "delivery_date"]
_HOLDING = [reason.value for reason in HOLDING]

# Reasons travel as bits: a chain that has counted nothing has every order on hold.
_HELD = f"""
SELECT store_id, item_id, delivery_date, order_by, final, cases, value,
       arraySum(r -> toUInt64(bitShiftLeft(toUInt64(1), indexOf({{holding:Array(String)}}, r))
                              DIV 2), reasons) AS reason_bits
FROM order_exceptions WHERE {IN_STORE}
ORDER BY order_by, value DESC, units DESC, store_id, item_id
"""
_DECIDED = f"""
SELECT store_id, item_id, delivery_date, max(revision) AS decisions FROM decisions
WHERE outcome != 'refused' AND delivery_date >= {{today:Date}} - 1 AND {IN_STORE}
GROUP BY store_id, item_id, delivery_date
"""
_DRAFTS = f"""
SELECT count() AS store_items, countIf(cases > 0 AND NOT final) AS orders,
       sumIf(cases, NOT final) AS case_count
FROM latest_recommendations WHERE {IN_STORE}
"""
_NAMES = "SELECT item_id, name FROM items WHERE item_id IN {items:Array(String)}"
_ALERTS = """
SELECT kind, at, store_id, item_id, message FROM alerts
WHERE store_id IN {stores:Array(String)} AND (item_id IS NULL OR item_id IN {items:Array(String)})
  AND at >= {today:Date} - 7 AND kind IN {kinds:Array(String)}
ORDER BY at DESC LIMIT 1 BY store_id, item_id, kind
"""
# The alerts that can lie behind each reason for a hold.
_CAUSES = {
    Reason.LATE: ("missed_cutoffs",),
    Reason.STALE_FEED: ("silent_store", "low_traffic", "lumped"),
    Reason.STOCK_NEGATIVE: ("miskeyed_quantity", "overdue_order"),
    Reason.IMPLAUSIBLE: ("miskeyed_quantity", "implausible_price"),
}


@dataclass(frozen=True)
class _Standing:
    drafts: Row
    held: pl.DataFrame


def _standing(scope: Scope) -> _Standing:
    decided = scope.frame(_DECIDED).select(*ORDER_KEY, revision="decisions")
    held = scope.frame(_HELD, holding=_HOLDING)
    held = held.join(decided, ORDER_KEY, "left", maintain_order="left")
    return _Standing(scope.rows(_DRAFTS)[0], held.with_columns(pl.col("revision").fill_null(0)))


def today_page(view: View) -> dict[str, Any]:
    standing, selection = view.summed(_standing), view.selection
    held = _undecided(standing.held, view.scope.frame(_DECIDED)) if view.is_kept else standing.held
    is_open = ~pl.col("final") | (pl.col("order_by") >= view.now)
    held = pl.concat([held.filter(is_open), held.filter(~is_open).reverse()])
    open_count = held.select(is_open.sum()).item()
    soon = held.select((is_open & (pl.col("order_by") <= view.now + timedelta(hours=1))).sum())

    has = {reason: pl.col("reason_bits") & 1 << bit > 0 for bit, reason in enumerate(_HOLDING)}
    counts = held.select(**{reason: test.sum() for reason, test in has.items()}).row(0, named=True)
    paged = Paged.of(held.filter(has.get(selection.reason, not selection.reason)), selection.page)
    for row in paged.rows:
        row["reasons"] = [r for bit, r in enumerate(_HOLDING) if row["reason_bits"] >> bit & 1]
        row["is_late"] = row["final"] and row["order_by"] < view.now
    add_names(view, paged.rows)
    add_alerts(view, paged.rows)

    offers, drafts = view.summed(promotions), standing.drafts
    late = held.height - open_count
    note = f"{soon.item():,} due within the hour" + (
        f", {late:,} more past the cutoff" * bool(late)
    )
    return {
        "figures": [
            Figure("Need a look", f"{open_count:,}", note, "warn" if held.height else "plain"),
            Figure(
                "Draft orders",
                f"{drafts['orders']:,}",
                f"{counted(drafts['case_count'], 'case')}, "
                f"of {counted(drafts['store_items'], 'store-item')}",
            ),
            Figure("Promotions", f"{(offers['stores'] > 0).sum():,}", "items running now"),
            feeds_figure(view),
        ],
        "held": paged,
        "reasons": {reason: count for reason, count in counts.items() if count},
        "promotions": Paged.of(offers, 1, 5),
    }


def _undecided(held: pl.DataFrame, decided: pl.DataFrame) -> pl.DataFrame:
    """`held` may have been kept for a while, and `decided` is of this moment."""
    touched = held.with_row_index().filter(pl.col("item_id").is_in(decided["item_id"].implode()))
    done = touched.join(decided, ORDER_KEY).filter(pl.col("decisions") > pl.col("revision"))
    return held.filter(~pl.int_range(pl.len(), dtype=pl.UInt32).is_in(done["index"].implode()))


def add_names(view: View, rows: list[Row]) -> None:
    found = view.scope.rows(_NAMES, items=[row["item_id"] for row in rows]) if rows else []
    names = {row["item_id"]: row["name"] for row in found}
    for row in rows:
        row["name"] = names.get(row["item_id"]) or row["item_id"]


def add_alerts(view: View, orders: list[Row]) -> None:
    """Gives each order the latest `alerts` that can explain its hold."""
    stores, items = ([order[name] for order in orders] for name in ("store_id", "item_id"))
    kinds = [kind for causes in _CAUSES.values() for kind in causes]
    found = view.scope.rows(_ALERTS, stores=stores, items=items, kinds=kinds) if orders else []
    for order in orders:
        causes = {k for r, kinds in _CAUSES.items() if r.value in order["reasons"] for k in kinds}
        order["alerts"] = [
            alert
            for alert in found
            if alert["kind"] in causes
            and alert["store_id"] == order["store_id"]
            and alert["item_id"] in (None, order["item_id"])
        ]
