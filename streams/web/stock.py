"""What to count today, and what to mark down before it expires."""

from typing import Any

import polars as pl

from shelfcast.streams.web.paging import Paged
from shelfcast.streams.web.view import IN_STORE, Scope, View

_MOST_FIRST = f"WHERE {IN_STORE} ORDER BY value DESC NULLS LAST, store_id, item_id"


def _to_count(scope: Scope) -> pl.DataFrame:
    return scope.frame(f"SELECT * FROM count_list {_MOST_FIRST}")


def _expiring(scope: Scope) -> pl.DataFrame:
    return scope.frame(f"SELECT * FROM expiring_stock {_MOST_FIRST}")


def stock_page(view: View) -> dict[str, Any]:
    is_expiring = view.selection.show == "expiring"
    rows = view.summed(_expiring if is_expiring else _to_count)
    value = rows["value"].sum() if rows["value"].count() else None
    return {"is_expiring": is_expiring, "rows": Paged.of(rows, view.selection.page), "value": value}
