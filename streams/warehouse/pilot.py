"""Reads a pilot's tables."""

from datetime import date

import polars as pl

from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.warehouse.client import Warehouse

MAX_ORDERS = 3_000_000

_IN_STORES = "(empty({stores:Array(String)}) OR has({stores:Array(String)}, store_id))"
_CHOSEN = f"{_IN_STORES} AND ordered_on >= {{start:Date}} AND ordered_on < {{until:Date}}"
_COLUMNS = {
    "shadow_orders": "* EXCEPT (version, order_by, reasons, cases, unit_cost)",
    "order_events": "store_id, item_id, delivery_date, units",
    "closed_days": "store_id, item_id, day, units, exposure, lost_units, expected, "
    "outside_forecast, price, regular_price, unit_cost",
}
_FIRST, _LAST = date(1970, 1, 1), date(2149, 1, 1)


def read_pilot(
    warehouse: Warehouse, start: date | None, until: date | None, stores: list[str]
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The shadow orders that froze from `start` and before `until`, what was placed, and the days
    that closed."""
    start, until = (min(max(day, _FIRST), _LAST) for day in (start or _FIRST, until or _LAST))
    chosen = {"stores": stores, "start": start, "until": until}
    [found] = warehouse.rows(
        "SELECT count() AS orders, min(ordered_on) AS start, max(next_delivery_date) AS until "
        f"FROM shadow_orders WHERE {_CHOSEN}",
        chosen,
    )
    if not found["orders"]:
        raise ShelfcastError(
            "There are no shadow orders for these days and stores. Shelfcast keeps them at each "
            "cutoff under `run --shadow` or `replay --shadow`."
        )
    if found["orders"] > MAX_ORDERS:
        raise ShelfcastError(
            f"These are {found['orders']:,} shadow orders, and one report takes {MAX_ORDERS:,}. "
            "Choose fewer with --store, --from or --until."
        )

    def read(table: str, where: str, parameters: dict[str, object]) -> pl.DataFrame:
        return warehouse.frame(f"SELECT {_COLUMNS[table]} FROM {table} WHERE {where}", parameters)

    def during(day: str) -> str:
        return f"{_IN_STORES} AND {day} >= {{start:Date}} AND {day} < {{until:Date}}"

    span = chosen | {"start": found["start"], "until": found["until"]}
    return (
        read("shadow_orders", _CHOSEN, chosen),
        read("order_events", during("delivery_date"), span),
        read("closed_days", during("day"), span),
    )
