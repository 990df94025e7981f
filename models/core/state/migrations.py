"""The steps that bring a saved state to today's format. Never edit a released one.

A new table, column or field needs none. Renaming, retyping or dropping one does. A step spells out
every name that it uses, so that later changes to the code cannot alter it.
"""

from collections.abc import Callable

import numpy as np

from shelfcast.models.core.arrays import Array

Arrays = dict[str, Array]

_TABLES_OF_1 = {
    "header": "header",
    "drafts": "drafts",
    "expectations": "expectations",
    "world.progress": "progress",
    "world.seen.recent": "seen_today",
    "world.seen.earlier": "seen_earlier",
    "world.stores.ids.saved": "store_ids",
    "world.stores.zones.saved": "time_zones",
    "world.stores.countries.saved": "countries",
    "world.stores.settings": "store_settings",
    "world.stores.clocks": "clocks",
    "world.catalog.ids.saved": "item_ids",
    "world.catalog.labels.saved": "labels",
    "world.catalog.entries": "catalog",
    "world.rows": "store_items",
    "world.calendar.days": "calendar",
    "world.prices.spans": "price_spans",
    "world.prices.chain_wide": "price_chain_spans",
    "world.prices.amendments": "price_amendments",
    "world.prices.history": "price_history",
    "world.displays.spans": "display_spans",
    "world.displays.chain_wide": "display_chain_spans",
    "world.displays.amendments": "display_amendments",
    "world.displays.history": "display_history",
    "world.ledger.sales": "sales",
    "world.ledger.aside": "sales_aside",
    "world.ledger.ahead": "sales_ahead",
    "world.traffic.trade": "traffic",
    "world.shelves.shelf": "shelves",
    "world.baseline.usual": "baseline",
    "world.baseline.hours": "store_hours",
    "world.baseline.of_item": "item_priors",
    "world.baseline.of_category": "category_priors",
    "world.baseline.of_store": "store_priors",
    "world.neighbours": "neighbours",
    "world.evidence.of_row": "evidence",
    "world.evidence.of_store": "store_evidence",
    "world.evidence.of_item": "item_evidence",
    "world.evidence.slots": "evidence_slots",
    "orders.inventory.stock.levels": "stock",
    "orders.inventory.stock.journal": "stock_journal",
    "orders.inventory.lots": "lots",
    "orders.inventory.orders": "order_book",
    "orders.inventory.feeds": "delivery_feeds",
    "orders.inventory.waste": "waste",
    "orders.timetable.finals": "finals",
    "online.frozen": "midnight_forecasts",
    "online.carry_over.residuals": "residuals",
    "online.carry_over.weights": "carry_over",
    "online.calibration.windows": "calibration_windows",
    "online.calibration.factors": "calibration",
    "online.drift.stores": "drift",
}
_FIELDS_OF_1 = {
    "store_settings": "time_zone country",
    "catalog": "name department category like_item_id sells_as listed status factor case_size "
    "min_cases max_cases shelf_life_days lead_time_days order_days order_cutoff unit_cost "
    "service_level",
    "calendar": "holiday closed no_delivery temperature precipitation",
    "item_evidence": "sold baseline stores promoted discount recent_sold recent_baseline",
}
_UNREAD_IN_1 = ("world.evidence.slots.own", "world.evidence.slots.others")
_MOVED_IN_2 = {
    "baseline.shape": "hours.shape",
    "baseline.purchases_by_hour": "hours.purchases",
    "neighbours.promoted_lately": "neighbours.promoted_recently",
}


def _name_tables_and_fields(old: Arrays) -> Arrays:
    """Format 1 keyed arrays by attribute path, and told a table's fields apart by position."""
    new: Arrays = {}
    for path, values in old.items():
        if path in _UNREAD_IN_1:
            continue
        owner, _, column = path.rpartition(".")
        table = _TABLES_OF_1.get(owner, owner)
        if table in _FIELDS_OF_1 and column != "key":
            fields = _FIELDS_OF_1[table].split()
            if table == "item_evidence":
                values = values.reshape(len(values), 10, len(fields))
            new |= {f"{table}.{column}.{name}": values[..., n] for n, name in enumerate(fields)}
        else:
            new[f"{table}.{column}"] = values
    return {_MOVED_IN_2.get(key, key): values for key, values in new.items()}


_REPLACED_IN_3 = (
    "midnight_forecasts",
    "residuals",
    "carry_over",
    "calibration_windows",
    "calibration",
)


def _drop_old_corrections(old: Arrays) -> Arrays:
    """Format 2's online corrections were to the network alone, and mean nothing to the ensemble."""
    return {key: values for key, values in old.items() if key.split(".")[0] not in _REPLACED_IN_3}


def _add_a_sixth_voice(old: Arrays) -> Arrays:
    """It has learnt nothing yet, and was silent in the open windows."""
    new = dict(old)
    for key, values in old.items():
        if key.startswith("voice_odds."):
            new[key] = np.pad(values.reshape(-1, 5), ((0, 0), (0, 1))).ravel()
        elif key == "trust_windows.rivals":
            wider = np.pad(values.reshape(-1, 14), ((0, 0), (0, 2)), constant_values=np.nan)
            new[key] = wider.reshape(-1, 48)
    return new


def _key_display_history(old: Arrays) -> Arrays:
    """Format 4 had one for every store-item, nearly all of them zeros."""
    if (units := old.get("display_history.units")) is None:
        return old
    rows = np.flatnonzero(units.any(axis=1)).astype(np.int64)
    return old | {"display_history.key": rows, "display_history.units": units[rows]}


# By the format that each one reads.
MIGRATIONS: dict[int, Callable[[Arrays], Arrays]] = {
    1: _name_tables_and_fields,
    2: _drop_old_corrections,
    3: _add_a_sixth_voice,
    4: _key_display_history,
}


def migrate(arrays: Arrays, version: int) -> Arrays:
    for reads, step in sorted(MIGRATIONS.items()):
        if reads >= version:
            arrays = step(arrays)
    return arrays
