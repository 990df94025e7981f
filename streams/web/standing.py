"""Where orders stand once people's decisions and the order system's word are counted in."""

from typing import Any

import polars as pl

from shelfcast.streams.web.view import Scope

_KEY = ["item_id", "delivery_date"]
_DECISIONS = """
SELECT item_id, delivery_date, outcome, user, revision, version AS decided_in,
       cases AS set_cases, units AS set_units
FROM decisions WHERE outcome != 'refused' AND {condition}
ORDER BY revision DESC LIMIT 1 BY item_id, delivery_date
"""
_STATEMENTS = """
SELECT item_id, delivery_date, occurred_at AS stated_at, version AS stated_in, units AS stated_units
FROM order_events WHERE {condition}
"""


def standing(scope: Scope, orders: pl.DataFrame, condition: str, **more: Any) -> pl.DataFrame:
    """Adds `status`, the cases and units that go out, and the last decision.

    `orders` are one store's, and meet `condition`. `can_decide` only chooses whether to show a
    form: `ordering/settling.py` judges every decision.
    """
    for sql in (_DECISIONS, _STATEMENTS):
        known = scope.frame(sql.format(condition=condition), **more)
        orders = orders.join(known, _KEY, "left", maintain_order="left")
    final, hold, outcome = pl.col("final"), pl.col("hold"), pl.col("outcome")
    is_decided = outcome.is_in(["place", "rejected"]).fill_null(False)
    # Deciding a final is itself a statement, so only a later one is the order system's.
    is_stated = final & (pl.col("stated_at") >= pl.col("as_of")).fill_null(False)
    is_stated &= ~is_decided | (pl.col("stated_in") > pl.col("decided_in"))
    is_placed = outcome.eq_missing("place") | is_stated & (pl.col("stated_units") > 0)
    status = pl.coalesce(
        pl.when(is_stated).then(pl.lit("set by the order system")),
        pl.when(is_decided).then(outcome.replace("place", "approved")),
        pl.concat_str(
            pl.when(final).then(pl.lit("final")).otherwise(pl.lit("draft")),
            pl.when(hold).then(pl.lit(", on hold")),
            ignore_nulls=True,
        ),
    )
    stated_cases = (pl.col("stated_units") / pl.col("case_size") - 1e-6).ceil()

    def going_out(stated: pl.Expr, name: str) -> pl.Expr:
        return pl.when(is_stated).then(stated).when(is_decided).then(f"set_{name}").otherwise(name)

    return orders.with_columns(
        pl.col("revision").fill_null(0),
        status=status,
        order_cases=going_out(stated_cases.cast(pl.Int64, strict=False), "cases"),
        order_units=going_out(pl.col("stated_units"), "units"),
        is_waiting=hold & ~is_decided & ~is_stated,
        can_decide=~final | hold & ~is_placed,
    )
